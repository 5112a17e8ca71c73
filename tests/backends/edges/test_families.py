"""The kernels of the IBSI families."""

import numpy as np
import pytest

import gputex
from gputex.backends.cuda.plans import families as plan
from tests import samples
from tests.backends.edges.compare import compare
from tests.samples import assert_close


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_families(dtype, cupy):
    for shape in [(1, 1, 1, 1), (3, 1, 7, 1), (2, 5, 9, 33), (1, 2, 3, 700)]:
        stack, mask = samples.tiles(shape, dtype), samples.mask(shape, holes=0.1)
        stack[:, :, : shape[2] // 2] = stack.flat[0]  # long runs and large zones, which are listed
        spec = "ibsi:width=" + ("9" if dtype == "uint8" else "2000")
        compare(cupy, gputex.features, stack[:, None], spec, 1, ndim=3, mask=mask[:, None])
        compare(cupy, gputex.features, stack[:, :1], f"{spec}:merge=true", keep=(0, 200))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "float32", "float64"])
def test_the_statistics_of_tiles_that_several_blocks_share(dtype, cupy):
    shape = 3, 91, 93
    stack, mask = samples.tiles(shape, dtype), samples.mask(shape, holes=0.3)
    mask[1] = False
    mask[2, 2:] = False  # so that most of its blocks have nothing to count
    compare(cupy, gputex.features, stack, "firstorder:range=tile", 1, mask=mask)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 11, 21])
def test_percentiles_that_lie_between_the_same_values(count, cupy):
    stack = np.random.default_rng(count).normal(size=(4, 1, count)).astype(np.float32)
    compare(cupy, gputex.features, stack, "firstorder:range=tile")


@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("shape", [(2, 23, 70), (1, 9, 8, 37)])
def test_flat_regions_at_several_distances(shape, merge, cupy):
    stack = samples.tiles(shape)
    stack[..., 3:20], stack[..., 1:-1, 22:] = 40, 200
    spec = f"glcm:levels=8:distances=2+1:merge={merge},ngldm:levels=8,glrlm:levels=8:merge={merge}"
    compare(cupy, gputex.features, stack, spec, ndim=len(shape) - 1)


@pytest.mark.parametrize("most_sorted", [8, 2048])
def test_lists_are_sorted_in_shared_memory_or_in_place(most_sorted, cupy, monkeypatch):
    monkeypatch.setattr(plan, "_MOST_SORTED", most_sorted)
    lengths = np.random.default_rng(0).integers(40, 60, 300)
    row = np.repeat(np.arange(300) % 3, lengths).astype(np.uint8)[None, None]
    compare(cupy, gputex.features, row, "glrlm:levels=256,glszm:levels=256")


def test_a_large_object_among_small_ones(cupy):
    image, regions = samples.tiles((97, 99), "uint16"), np.full((97, 99), 2)
    regions[3:9, 5:38], regions[50:53, 90:] = 1, 3
    found = gputex.region_features(cupy.asarray(image), regions, "ibsi:range=tile").values
    expected = gputex.region_features(image, regions, "ibsi:range=tile", device="cpu").values
    assert_close(found.get(), expected)
