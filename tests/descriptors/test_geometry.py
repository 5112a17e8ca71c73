import numpy as np
import pytest
from scipy.spatial.distance import pdist
from skimage.measure import regionprops

from gputex.descriptors.geometry import COLUMNS, measure


def named(mask, spacing):
    return dict(zip(COLUMNS[mask.ndim], measure(mask, spacing), strict=True))


def test_an_ellipsoid_in_voxels_that_are_not_cubes():
    z, y, x = np.ogrid[-12:13, -25:26, -45:46]
    found = named(
        (z * 1.0 / 10) ** 2 + (y * 0.7 / 15) ** 2 + (x * 0.5 / 20) ** 2 < 1, (1, 0.7, 0.5)
    )
    volume, axis = 4 / 3 * np.pi * 10 * 15 * 20, 4 / 5**0.5
    expected = {"mesh_volume": volume, "voxel_volume": volume, "maximum_diameter": 40}
    expected |= {"major_axis_length": 20 * axis, "least_axis_length": 10 * axis}
    expected |= {"elongation": 0.75, "flatness": 0.5}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.015)


def test_one_voxel_is_an_octahedron_and_one_pixel_a_diamond():
    area = 3**0.5 * 4
    roundness = (36 * np.pi * (4 / 3) ** 2) ** (1 / 3) / area
    np.testing.assert_allclose(
        measure(np.ones((1, 1, 1), bool), (2, 2, 2)),
        [4 / 3, 8, area, area * 3 / 4, roundness, 2, 0, 0, 0, np.nan, np.nan],
    )
    side = 2**0.5
    np.testing.assert_allclose(
        measure(np.ones((1, 1), bool), (2, 2)),
        [2, 4, 4 * side, 2 * side, np.pi**0.5 / 2, 2, 0, 0, np.nan],
    )


def test_a_hole_takes_area_away_and_adds_perimeter():
    frame = np.ones((10, 20), bool)
    frame[3:7, 5:11] = False
    found = named(frame, (1, 1))
    assert (found["mesh_area"], found["pixel_area"]) == (199.5 - 23.5, 200 - 24)
    assert found["perimeter"] == pytest.approx(60 + 20 - 8 * (1 - 0.5**0.5))


def test_a_flat_object_has_no_thickness_and_an_empty_one_no_shape():
    oblique = np.broadcast_to(np.eye(7, dtype=bool), (5, 7, 7))
    assert named(oblique, (3, 0.977, 0.8))["flatness"] == 0
    assert np.isnan(measure(np.zeros((3, 3), bool), (1, 1))).all()


@pytest.mark.parametrize("shape", [(14, 17), (6, 7, 8)])
@pytest.mark.parametrize("seed", range(3))
def test_random_masks(shape, seed):
    rng, ndim = np.random.default_rng(seed), len(shape)
    mask, spacing = rng.random(shape) > 0.6, rng.uniform(0.5, 3, ndim)
    found = named(mask, spacing)
    turned = np.pad(mask, (3, 0)).T[::-1]
    assert named(turned, spacing[::-1]) == pytest.approx(found, rel=1e-12)
    faces = np.argwhere(mask)[:, None] + np.vstack([np.eye(ndim), -np.eye(ndim)]) / 2
    assert found["maximum_diameter"] == pytest.approx(
        pdist(faces.reshape(-1, ndim) * spacing).max()
    )
    [theirs], count = regionprops(mask.astype(int), spacing=spacing), mask.sum()
    # scikit-image's variance is over n, and in 3-D its axis is √20 deviations long.
    factor = (count / (count - 1) * (1 if ndim == 2 else 16 / 20)) ** 0.5
    assert found["major_axis_length"] == pytest.approx(theirs.axis_major_length * factor)
