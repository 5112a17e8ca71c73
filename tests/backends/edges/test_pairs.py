"""The kernels of co-occurrence matrices and sliding windows."""

import numpy as np
import pytest

import gputex
from tests import samples
from tests.backends.edges.compare import compare


@pytest.mark.parametrize("levels", [2, 3, 32, 62, 63, 64, 65, 66, 129])
def test_both_layouts_of_a_fused_matrix(levels, cupy):
    stack = np.random.default_rng(levels).integers(0, 256, (2, 50, 45), np.uint8)
    compare(cupy, gputex.haralick, stack, f"gray:levels={levels}", full=True)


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
        ("riu2", 20, 1),
        ("riu2", 5, 4),
        ("glcm:levels=9:distances=2+6:only=inverse_variance+information_correlation_1+idm", 6, 1),
    ],
)
def test_sliding(spec, window, step, cupy):
    compare(cupy, gputex.feature_map, samples.tiles((70, 41)), spec, window=window, step=step)
