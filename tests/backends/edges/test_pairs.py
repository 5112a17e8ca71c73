"""The kernels of co-occurrence matrices and sliding windows."""

import numpy as np
import pytest

import gputex
from gputex.backends import select, sums
from gputex.backends.cells import layout
from tests import samples
from tests.backends.edges.compare import compare


@pytest.mark.parametrize("levels", [2, 3, 30, 32, 62, 63, 64, 65, 66, 67, 129, 130])
def test_both_layouts_of_a_fused_matrix(levels, cupy):
    stack = np.random.default_rng(levels).integers(0, 256, (2, 50, 45), np.uint8)
    compare(cupy, gputex.haralick, stack, f"gray:levels={levels}", full=True)


@pytest.mark.parametrize("spec", ["ulbp", "gray:levels=8", "gray:levels=100"])
@pytest.mark.parametrize("count", [1, 3, 6, 9])
def test_offsets_that_are_reduced_in_several_turns(spec, count, cupy):
    offsets = [(k % 3, k + 1) for k in range(count)]
    compare(cupy, gputex.haralick, samples.tiles((2, 21, 35)), spec, offsets=offsets, full=True)


@pytest.mark.parametrize("side", [4, 37, 255])
def test_flat_and_nearly_flat_tiles(side, cupy):
    stack = np.full((2, side, side), 250, np.uint8)
    stack[1, 1, 2] = 240
    compare(cupy, gputex.features, stack, "glcm:levels=32:full=true,ulbpm")


def test_counts_past_32_bits_are_reduced(cupy):
    cells = layout(5, False)
    counts = np.random.default_rng(0).integers(0, 2**34, (3, cells.count))
    counts[0] = 2**32 - 1
    wanted = [*sums.KERNEL_SUMS[:3], "s_logs", "d_logs", "x_logs", "y_logs", "x2", "y2", "d2"]
    found = select("cuda").counting.matrix_sums(cupy.asarray(counts), cells, wanted)
    expected = sums.of_counts(counts, cells, wanted)
    for name in wanted:
        samples.assert_close(found[name].get()[:, 0], expected[name])


@pytest.mark.parametrize("spec", ["oltp", "gray"])
def test_far_offsets(spec, cupy):
    offsets = [(0, 1), (-3, 2), (5, -140), (-150, 0), (0, -200), (-900, 900)]
    for function in (gputex.cooccurrence, gputex.haralick):
        compare(cupy, function, samples.tiles((1, 160, 150)), spec, offsets=offsets)


@pytest.mark.parametrize(
    ("spec", "window", "step"),
    [
        ("glcm:levels=8", 5, 1),
        ("glcm", 18, 3),
        ("ulbpm", 7, 2),
        ("glcm:levels=8", 17, 1),
        ("glcm:levels=8:only=entropy", 11, 1),
        ("glcm:levels=8:only=contrast+inverse_difference:distances=5", 6, 2),
        ("riu2", 20, 1),
        ("riu2", 5, 4),
        ("glcm:levels=9:distances=2+6:only=inverse_variance+information_correlation_1+idm", 6, 1),
    ],
)
def test_sliding(spec, window, step, cupy):
    compare(cupy, gputex.feature_map, samples.tiles((70, 41)), spec, window=window, step=step)
