"""Seeded random jobs: whatever path a size takes, the counts are those of the labels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputex
from gputex.backends.cpu import loops
from gputex.core.pixels import may_end_in_channels
from gputex.descriptors.formulas import FULL
from gputex.patterns import parse_pattern
from tests import reference, samples
from tests.samples import assert_close

PATTERNS = ["lbp", "ulbp", "riu2", "oltp", "ltp:threshold=2", "ulbp:radius=1.5", "clbp:points=4"]
PATTERNS += [
    "gray",
    "gray:levels=2",
    "gray:levels=62",
    "gray:levels=63",
    "gray:levels=64",
    "gray:levels=129",
]


def check_random_job(seed, device):
    rng = np.random.default_rng(seed)
    pattern = parse_pattern(rng.choice(PATTERNS))
    height, width = 2 * pattern.reach + (2 ** rng.uniform(0, 8.7, 2)).astype(int)
    width += 2 * (width in (3, 4))  # that would look like colour
    shape = int(rng.integers(1, 2 + min(40, 10**5 // (height * width)))), height, width
    shape = (1, height, width) if may_end_in_channels(shape) else shape
    stack = samples.tiles(shape, rng.choice(["uint8", "uint8", "uint16", "float32"]), seed)
    pattern = pattern.with_range(None) if pattern.lacks_range(stack.dtype) else pattern
    offsets = [tuple(step) for step in rng.integers(-4, 5, (rng.integers(1, 7), 2)) ** 3 // 4]
    options = {"mask": samples.mask(shape, seed) if seed % 3 == 0 else None, "device": device}
    pairs = {"offsets": offsets, "symmetric": bool(seed % 4), **options}

    labels = gputex.encode(stack, pattern, **options)
    assert_array_equal(labels[-1], gputex.encode(stack, pattern, **options | {"device": "cpu"})[-1])
    slots = pattern.size + 1
    counts = [np.bincount(each.ravel(), minlength=slots)[:-1] for each in labels]
    assert_array_equal(gputex.histogram(stack, pattern, **options), counts, strict=True)

    matrices, last = gputex.cooccurrence(stack, pattern, **pairs), labels[-1].astype(int)
    y, x = np.indices(last.shape)
    for matrix, (dy, dx) in zip(matrices[-1], offsets, strict=True):
        partner = np.pad(last, 16, constant_values=slots - 1)[y + 16 + dy, x + 16 + dx]
        expected = np.bincount((last * slots + partner).ravel(), minlength=slots**2)
        expected = expected.reshape(slots, slots)[:-1, :-1]
        assert_array_equal(matrix, expected + expected.T if pairs["symmetric"] else expected)
    features = [reference.haralick(matrix, FULL) for matrix in matrices[-1]]
    assert_close(gputex.haralick(stack, pattern, full=True, **pairs)[-1], features)


@pytest.mark.parametrize("seed", range(40))
def test_random_jobs(seed, device, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(loops, "_compiled", lambda: None)
    check_random_job(seed, device)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("pattern", ["gray:levels=32", "gray", "ulbp"])
def test_a_lone_small_tile_has_the_matrices_that_it_has_in_a_stack(pattern, symmetric):
    tiles = np.random.default_rng(0).integers(0, 256, (2, 11, 14), np.uint8)
    offsets = [(0, 0), (0, 1), (-1, 1), (3, -5), (-8, -11), (0, -14), (11, 2), (-50, 3)]
    options = {"offsets": offsets, "symmetric": symmetric, "device": "cpu"}
    expected = gputex.cooccurrence(tiles, pattern, **options)[0]
    assert_array_equal(gputex.cooccurrence(tiles[0], pattern, **options), expected)


def test_a_large_tiles_only_matrix_has_the_features_that_it_has_in_a_stack():
    tiles = np.random.default_rng(0).integers(0, 256, (2, 400, 400), np.uint8)
    options = {"offsets": [(0, 1)], "device": "cpu"}
    expected = gputex.haralick(tiles, "gray", **options)
    assert_array_equal([gputex.haralick(tile, "gray", **options) for tile in tiles], expected)
