import math

import numpy as np
import pytest
from scipy import ndimage

from gputex.core.pixels import Pixels
from gputex.pipeline.resampling import Axis, resample, resample_mask
from tests.scans import noise

OLD = (3, 0.977, 1.5)


def axes_of(shape, new):
    return [Axis.of(length, old, new) for length, old in zip(shape, OLD, strict=True)]


def whole(values, axes, is_whole=False, valid=None):
    return resample(Pixels(values, valid).at(tuple(axis.span for axis in axes)), axes, is_whole)


@pytest.mark.parametrize("new", [0.7, 2, 5])
def test_it_is_trilinear_with_the_centres_aligned(new):
    values = noise().astype(float)
    counts = [math.ceil(n * old / new) for n, old in zip(values.shape, OLD, strict=True)]
    steps = new / np.array(OLD)
    offset = (np.subtract(values.shape, 1) - np.subtract(counts, 1) * steps) / 2
    wanted = ndimage.affine_transform(
        values, np.diag(steps), offset, counts, order=1, mode="nearest"
    )
    np.testing.assert_allclose(whole(values, axes_of(values.shape, new)).values, wanted, atol=1e-8)


@pytest.mark.parametrize("new", [0.7, 2, 5])
def test_a_box_gets_the_voxels_that_the_whole_scan_would(new):
    rng, values = np.random.default_rng(0), noise()
    axes = axes_of(values.shape, new)
    scan = whole(values, axes, True).values
    for _ in range(30):
        corner = rng.integers(values.shape)
        size = 1 + rng.integers(values.shape - corner)
        mask = np.zeros(values.shape, bool)
        mask[tuple(map(slice, corner, corner + size))] = rng.random(size) < 0.8
        inside = resample_mask(mask[tuple(axis.span for axis in axes)], axes)
        near = list(map(Axis.near, axes, corner, size))
        own = resample_mask(mask[tuple(axis.span for axis in near)], near)
        assert whole(values, near, True).values[own].tolist() == scan[inside].tolist()


def test_halves_do_not_depend_on_the_sense_of_the_axes():
    values, axes = noise(), axes_of((8, 14, 16), 2)
    assert (
        np.flip(whole(np.flip(values), axes, True).values) == whole(values, axes, True)[0]
    ).all()


def test_no_data_spreads_only_to_the_voxels_that_it_touches():
    values = np.ones((4, 4, 4))
    values[1, 1, 1] = np.nan
    same = whole(values, [Axis.of(4, 1, 1)] * 3)
    assert (same.valid == ~np.isnan(values)).all()
    finer = whole(values, [Axis.of(4, 2, 1)] * 3)
    assert np.count_nonzero(~finer.valid) == 4**3
    assert (finer.counted() == 1).all()
