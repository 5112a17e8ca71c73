"""``cellprofiler`` against cp_measure, and against mahotas as CellProfiler calls it."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gputex
from gputex.pipeline import collect
from tests import needs

mahotas = needs.package("mahotas")


def measured(image, labels, **options):
    """Return cp_measure's names, and its ``(objects, columns)`` values."""
    from cp_measure.core.measuretexture import get_texture

    found = get_texture(labels, image, **options)
    return list(found), np.column_stack(list(found.values()))


def assert_same(ours, theirs):
    # InfoMeas2 is a root, which turns a rounding of 1e-16 into 1e-8.
    assert_allclose(ours, theirs, rtol=1e-9, atol=1e-7)
    variances = np.s_[..., 9::13]  # these are small
    assert_allclose(ours[variances], theirs[variances], rtol=1e-9, atol=1e-15)


def cells(seed, side=48):
    """Return intensities from 0 to 1 with many zeros, and cells of which some are too thin."""
    random = np.random.default_rng(seed)
    labels = np.zeros((side, side), int)
    labels.flat[random.choice(labels.size, 9, replace=False)] = range(1, 10)
    far, nearest = ndimage.distance_transform_edt(labels == 0, return_indices=True)
    labels = labels[tuple(nearest)]
    labels *= far <= labels + 1
    return (random.random((side, side)) * 1.2 - 0.2).clip(0) * random.random(10)[labels], labels


def as_type(intensities, dtype):
    if np.dtype(dtype).kind in "fb":
        return intensities.astype(dtype)
    limits = np.iinfo(dtype)
    return (intensities * (limits.max - limits.min) + limits.min).astype(dtype)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i2", "u4", "i4", "f4", "f8", "?"])
def test_objects_have_cp_measures_values_and_names(dtype, device):
    intensities, labels = cells(0)
    image = as_type(intensities, dtype)
    names, theirs = measured(image, labels)
    assert 0 < np.isnan(theirs[:, 0]).sum() < 5
    assert gputex.feature_names("cellprofiler") == [f"cellprofiler_{name}" for name in names]
    assert_same(gputex.region_features(image, labels, "cellprofiler", device=device)[1], theirs)


@pytest.mark.parametrize(("seed", "levels"), list(enumerate([2, 8, 52, 86, 255])))
def test_at_several_scales_and_fewer_levels(seed, levels, device):
    intensities, labels = cells(seed)
    image, scales = as_type(intensities**0.3, "u2"), [1, 5, 100]
    theirs = [measured(image, labels, scale=k, gray_levels=levels)[1] for k in scales]
    feature = gputex.CellProfiler(scales, levels)
    assert_same(gputex.region_features(image, labels, feature, device=device)[1], np.hstack(theirs))


def test_volumes_have_13_directions(device):
    random, labels = np.random.default_rng(0), np.ones((7, 9, 16), int)
    labels[:, :, 7:], labels[:2, :, 7:] = 2, 3  # the last is too thin
    image = random.integers(0, 4000, labels.shape, np.uint16)
    names, theirs = measured(image, labels, scale=2, gray_levels=64)
    feature = "cellprofiler:scales=2:levels=64"
    assert gputex.feature_names(feature, ndim=3) == [f"cellprofiler_{name}" for name in names]
    assert_same(gputex.region_features(image, labels, feature, ndim=3, device=device)[1], theirs)
    with pytest.raises(ValueError, match="leave its ndim out"):
        gputex.features(image, "cellprofiler:ndim=3")


def test_every_16_bit_value_gets_cellprofilers_level():
    from skimage.util import img_as_ubyte

    values = np.arange(2**16, dtype=np.uint16)
    tiles = np.broadcast_to(values.reshape(256, 256, 1), (256, 256, 2)).reshape(256, 16, 32)
    theirs = img_as_ubyte(tiles.astype(np.float32) / 65535)
    feature = "cellprofiler:scales=1:zeros=true"
    assert_array_equal(gputex.features(tiles, feature), gputex.features(theirs, feature))


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("shape", [(3, 20, 31), (1, 370, 370)])
def test_tiles_have_the_values_of_mahotas(shape, zeros, device):
    tiles = np.random.default_rng(0).poisson(2, shape).astype(np.uint8) * 9
    theirs = [mahotas.features.haralick(t, distance=3, ignore_zeros=not zeros) for t in tiles]
    ours = gputex.features(tiles, gputex.CellProfiler(zeros=zeros), device=device)
    assert_same(ours, np.reshape(theirs, (len(tiles), -1)))


def test_high_is_the_full_intensity_and_nan_does_not_count(device):
    intensities, labels = cells(1)
    image = np.rint(intensities * 4095)
    _, theirs = measured((image / 3000).clip(0, 1).astype("f4"), labels)
    for pixels in (image.astype(np.uint16), image.astype(int), np.where(image, image, np.nan)):
        ours = gputex.region_features(pixels, labels, "cellprofiler:high=3000", device=device)
        assert_same(ours.values, theirs)


def test_pixels_whose_full_intensity_is_unknown_are_refused(device):
    image = np.full((8, 8), 0.5)
    image[0, 0] = 12.5
    with pytest.raises(ValueError, match=r"reach 12\.5 or more;.* cellprofiler:high=VALUE"):
        gputex.features(image, "cellprofiler", device=device)
    assert gputex.features(image, "cellprofiler", mask=image < 1, device=device)[0] == 1
    with pytest.raises(ValueError, match=r"int64.*high=255"):
        gputex.features(image.astype(np.int64), "cellprofiler", device=device)


def test_a_folder_of_16_bit_cells_gets_no_range_of_its_own(tmp_path):
    theirs = []
    for seed in range(2):
        intensities, labels = cells(seed)
        image = as_type(intensities / 8, "u2")
        tifffile.imwrite(tmp_path / f"{seed}.tif", image)
        tifffile.imwrite(tmp_path / f"{seed}_mask.tif", labels.astype(np.uint16))
        theirs.append(measured(image, labels)[1])
    table, _ = collect(tmp_path, "cellprofiler", masks=tmp_path)
    ours = np.column_stack([table[name] for name in gputex.feature_names("cellprofiler")])
    assert_same(ours, np.vstack(theirs))


def test_real_cells(data):
    image = tifffile.imread(data / "cells/E34_imc.tiff")[0]
    labels = tifffile.imread(data / "cells/E34_mask.tiff")
    numbered = np.searchsorted(np.union1d([0], labels), labels)
    _, theirs = measured(image / np.float32(2000), numbered)
    assert_same(gputex.region_features(image, labels, "cellprofiler:high=2000").values, theirs)
