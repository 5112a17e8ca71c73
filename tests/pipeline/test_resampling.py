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


def cubic_axes(shape, new):
    return [Axis.of(length, old, new, True) for length, old in zip(shape, OLD, strict=True)]


@pytest.mark.parametrize("new", [0.7, 2, 5])
def test_cubic_is_scipys_spline_with_the_edge_repeated(new):
    values = noise().astype(float)
    found = whole(values, cubic_axes(values.shape, new)).values
    steps = new / np.array(OLD)
    offset = (np.subtract(values.shape, 1) - np.subtract(found.shape, 1) * steps) / 2
    wanted = ndimage.affine_transform(
        values, np.diag(steps), offset, found.shape, order=3, mode="nearest"
    )
    np.testing.assert_allclose(found, wanted, atol=1e-8)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_cubic_values_are_the_same_to_the_bit_in_every_box(has_gaps):
    rng, values = np.random.default_rng(0), noise((70, 75, 80)) / 7
    values[5, 6, 7] = np.nan if has_gaps else 0
    axes = cubic_axes(values.shape, 2)
    scan = whole(values, axes).filled()
    for _ in range(10):
        starts = [rng.integers(len(axis.positions)) for axis in axes]
        box = tuple(slice(start, start + 4) for start in starts)
        own = whole(values, list(map(Axis.part, axes, box))).filled()
        np.testing.assert_array_equal(own, scan[box])


def test_a_spline_neither_wraps_round_nor_takes_in_no_data():
    step = np.zeros((4, 4, 8), np.uint8)
    step[..., 4:] = 255
    finer = whole(step, [Axis.of(n, 2, 1, True) for n in step.shape], True).values
    assert (finer[..., :8] < 128).all() and (finer[..., 8:] > 128).all()
    flat = np.full((6, 6, 6), 50.0)
    flat[2, 2, 2], flat[4, 4, 4] = -9999, np.inf
    found = whole(flat, [Axis.of(6, 2, 1, True)] * 3, valid=flat > 0)
    assert np.count_nonzero(~found.valid) == 2 * 4**3
    np.testing.assert_allclose(found.counted(), 50)
