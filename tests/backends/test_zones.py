"""Zones against SciPy's, many times over.

All of a card's threads join the zones' trees at once, in global memory, where NVIDIA's racecheck
does not look. A lost join would split a zone, and only now and then. The emulator runs one thread
at a time, so it gets small scenes, which check the joins that are chosen.
"""

import numpy as np
import pytest
from scipy import ndimage

import gputex
from tests.reference_families import size_features
from tests.samples import assert_close

SPEC = "glszm:levels=16:low=0:high=16,gldzm:levels=16:low=0:high=16"


def noise(shape):
    """Return levels that each cover just enough to form sprawling zones, held by single joins."""
    levels = 10 if len(shape) == 3 else 2
    return np.random.default_rng(0).integers(1, levels + 1, shape)


def blobs(shape):
    """Return smooth levels, with holes, whose zones are thin shells."""
    smooth = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=shape), 2)
    return np.clip(np.rint(3 + 2 * smooth / smooth.std()), 0, 8).astype(int)


def flat(shape):
    """Return one zone, for whose root all threads contend."""
    return np.ones(shape, int)


def checkers(shape):
    """Return two zones that have no runs along x, so that every voxel must be joined."""
    return 1 + np.indices(shape).sum(0) % 2


def snake(shape):
    """Return a zone that winds up and down the columns, so that its parts meet late."""
    levels = np.ones(shape, int)
    levels[..., :-1, 1::4] = 2
    levels[..., 1:, 3::4] = 3
    return levels


def zone_features(levels):
    """Return the features of zones by size and by distance. Level 0 is outside the mask."""
    inside = np.pad(levels > 0, 1)
    depths = ndimage.distance_transform_cdt(inside, "taxicab")[(slice(1, -1),) * levels.ndim]
    by_size, by_distance = [], []
    for level in np.unique(levels[levels > 0]).tolist():
        zones, count = ndimage.label(levels == level, np.ones((3,) * levels.ndim))
        own = zones[zones > 0] - 1
        least = np.full(count, depths.max())
        np.minimum.at(least, own, depths[zones > 0])
        by_size += [(level, size) for size in np.bincount(own).tolist()]
        by_distance += [(level, distance) for distance in least.tolist()]
    pixels = np.count_nonzero(levels)
    return [*size_features(by_size, pixels)[:16], *size_features(by_distance, pixels)[:16]]


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("scene", [noise, blobs, flat, checkers, snake])
def test_zones_are_scipys_on_every_run(scene, ndim, cupy, request):
    if request.node.callspec.params["cupy"] == "emulator":
        shape, runs = {2: (61, 75), 3: (11, 13, 37)}[ndim], 2
    else:  # more voxels than the largest cards have threads
        shape, runs = {2: (701, 751), 3: (75, 81, 87)}[ndim], 20
    levels = scene(shape)
    pixels, mask = cupy.asarray(np.uint8((levels - 1).clip(0))), cupy.asarray(levels > 0)
    first = gputex.features(pixels, SPEC, mask=mask, ndim=ndim).get()
    assert_close(first, zone_features(levels))
    for _ in range(runs - 1):
        again = gputex.features(pixels, SPEC, mask=mask, ndim=ndim).get()
        assert again.tolist() == first.tolist()
