"""DataArrays keep their no-data, their coordinates and their laziness."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gputex
from gputex.pipeline.maps import write_map
from tests import needs
from tests.samples import assert_close

xr, rioxarray = needs.package("xarray"), needs.package("rioxarray")
pytestmark = pytest.mark.filterwarnings("ignore:Use `@` matmul:PendingDeprecationWarning")
FUNCTIONS = {
    "features": (["riu2,glcm:levels=8"], ("feature",)),
    "encode": (["lbp"], ("y", "x")),
    "histogram": (["riu2"], ("label",)),
    "cooccurrence": (["riu2"], ("offset", "label", "partner")),
    "haralick": (["riu2"], ("offset", "feature")),
    "filtered": (["none,mean:size=3"], ("filter", "y", "x")),
    "feature_map": (["riu2,glcm:levels=8:range=tile"], ("y", "x", "feature")),
}


def raster(bands=3, nodata=0):
    """Return bands with a corner of no data, and with single pixels of 0 in one band alone."""
    pixels = np.random.default_rng(0).integers(0, 40, (bands, 30, 41), np.uint8) * 6
    pixels[:, :12, :14] = nodata
    coords = {"band": range(bands), "y": 900.0 - 30 * np.arange(30), "x": 30.0 * np.arange(41)}
    array = xr.DataArray(pixels, coords, attrs={"_FillValue": nodata, "units": "DN"})
    return array.rio.write_crs(32618).rio.write_transform()


def masked(array):
    return np.ma.masked_equal(array.values, 0)


def never(*_, **__):
    raise AssertionError("a lazy array was computed")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_leaves_no_data_out_and_labels_its_result(name, device):
    function, (arguments, dims), bands = getattr(gputex, name), FUNCTIONS[name], raster()
    found = function(bands, *arguments, device=device)
    assert (found.dims, found.rio.crs, found.name) == (("band", *dims), bands.rio.crs, None)
    assert "units" not in found.attrs
    assert_array_equal(found, function(masked(bands), *arguments, device=device))
    assert not np.array_equal(found, function(bands.values, *arguments), equal_nan=True)


@pytest.mark.parametrize("channel_axis", [None, "band"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_chunked_one_stays_lazy(name, channel_axis):
    import dask

    function, (arguments, _), bands = getattr(gputex, name), FUNCTIONS[name], raster()
    chunked, mask = bands.chunk(band=1, y=16, x=23), (bands.x < 1000).chunk()
    for options in ({}, {"mask": mask}):
        with dask.config.set(scheduler=never):
            lazy = function(chunked, *arguments, channel_axis=channel_axis, **options)
        eager = function(bands, *arguments, channel_axis=channel_axis, **options)
        assert lazy.chunks
        assert lazy.dtype == eager.dtype
        xr.testing.assert_allclose(lazy.compute(), eager, rtol=1e-9)


@pytest.mark.parametrize("way", ["_FillValue", "missing_value", "nodata", "set_nodata"])
@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_each_way_to_declare_no_data(way, dtype):
    band, value = raster()[0].astype(dtype).drop_attrs(), -9999 if dtype == "i2" else -3.4e38
    band.values[:12] = value
    if way == "set_nodata":
        band.rio.set_nodata(value, inplace=True)
    else:
        band.attrs[way] = value
    assert_array_equal(gputex.histogram(band, "riu2"), gputex.histogram(band.values[12:], "riu2"))
    assert gputex.gray_range(band) == gputex.gray_range(band.values[12:])


@pytest.mark.parametrize("step", [1, 2, 5])
@pytest.mark.parametrize("channel", [None, 1])
def test_a_map_is_the_commands_and_lies_where_that_does(step, channel, tmp_path):
    raster().rio.to_raster(tmp_path / "scene.tif", photometric="RGB")
    options = {"features": "riu2", "window": 7, "step": step}
    write_map(tmp_path / "scene.tif", tmp_path / "theirs.tif", channel=channel, **options)
    with rioxarray.open_rasterio(tmp_path / "scene.tif") as scene:
        if channel is None:
            found = gputex.feature_map(scene, channel_axis="band", **options)
        else:
            found = gputex.feature_map(scene[channel], **options)
    assert found.feature.values.tolist() == gputex.feature_names("riu2")
    found.transpose("feature", ...).rio.to_raster(tmp_path / "ours.tif")
    with (
        rioxarray.open_rasterio(tmp_path / "ours.tif") as ours,
        rioxarray.open_rasterio(tmp_path / "theirs.tif", masked=True) as theirs,
    ):
        # The command also blanks a position whose own pixel has no data.
        has_data = raster().values[:, ::step, ::step] > 0
        has_data = has_data.any(0) if channel is None else has_data[channel]
        assert_allclose(ours.where(has_data), theirs, atol=1e-6)
        assert (ours.rio.crs, ours.rio.transform()) == (theirs.rio.crs, theirs.rio.transform())
        assert_array_equal(found.x, theirs.x)
        assert np.isnan(ours.rio.nodata)


def test_a_turned_raster_keeps_its_place():
    from affine import Affine

    turned = Affine(20, 5, 1000, 4, -20, 9000)
    band = raster()[0].drop_vars(["x", "y"]).rio.write_transform(turned)
    coarse = gputex.feature_map(band, "riu2", step=4).rio.transform()
    assert_allclose(coarse * (2.5, 3.5), turned * (8.5, 12.5))
    labels = gputex.encode(band, "riu2:radius=2")
    assert_allclose(labels.rio.transform() * (0, 0), turned * (2, 2))
    assert (labels.rio.nodata, band.rio.transform(), labels[0, 0]) == (10, turned, 10)
    assert band.spatial_ref.GeoTransform.split()[:2] == ["1000.0", "20.0"]


def test_masks_and_regions_are_matched_by_their_coordinates():
    band = raster()[0]
    regions = ((band.y > 400) + 2 * (band.x > 600)).transpose("x", "y").assign_attrs(_FillValue=3)
    ids, values = gputex.region_features(band, regions, "riu2")
    expected = gputex.region_features(masked(band), regions.values.T % 3, "riu2")
    assert (values.dims, ids.values.tolist()) == (("object", "feature"), [1, 2])
    assert_array_equal(values, expected.values)
    assert_close(gputex.features(band, "riu2", mask=regions == 2).values, expected.values[1])
    with pytest.raises(ValueError, match="differ in their coordinate 'y'"):
        gputex.features(band, mask=regions.sortby("y"))


def test_bands_and_the_order_of_dimensions():
    bands = raster(5)
    last = bands.transpose("y", "x", "band")
    xr.testing.assert_identical(gputex.features(last, channel_axis=-1), gputex.features(bands))
    with pytest.raises(ValueError, match=r"transpose\(\.\.\., 'y', 'x'\)"):
        gputex.features(last)
    with pytest.raises(ValueError, match="'time' names no dimension"):
        gputex.features(bands, channel_axis="time")
    tiles = bands[0].coarsen(y=10, x=10, boundary="trim").construct(y=("y", "v"), x=("x", "u"))
    assert gputex.features(tiles.transpose("y", "x", ...)).dims == ("y", "x", "feature")
    assert gputex.features(bands, "glcm", ndim=3).dims == ("feature",)


def test_lists_and_estimators_leave_no_data_out():
    bands = raster()
    expected = gputex.features(masked(bands))
    for images in (bands, bands.chunk(), list(bands), list(masked(bands))):
        assert_array_equal(gputex.features(images), expected)
        assert_array_equal(gputex.TextureFeatures().fit_transform(images), expected)


def test_a_grey_range_leaves_no_data_out():
    bands = raster()
    expected = gputex.gray_range(masked(bands))
    assert expected[0] > 0
    for images in (bands, bands.chunk(), [bands[0], bands[1:]]):
        assert gputex.gray_range(images) == expected


def test_xarray_is_not_imported_for_other_arrays():
    code = "import gputex, sys; gputex.feature_map([[0] * 20] * 20); print('xarray' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_landsat(data):
    with rioxarray.open_rasterio(data / "rasters/RGB.byte.tif") as scene:
        found = gputex.feature_map(scene[1], "glcm:levels=8:only=contrast,gray:levels=2", window=7)
        is_empty = ndimage.maximum_filter(scene.values[1], 7, mode="mirror") == 0
    assert_array_equal(found.sel(feature="gray_00").isnull(), is_empty)
    assert found.sel(feature="glcm_contrast").isnull().sum() == 176_183
    assert found.rio.crs.to_epsg() == 32618


def test_the_manuals_example_writes_named_bands(data, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/maps.md").read_text("utf-8")
    shutil.copy(data / "rasters/RGB.byte.tif", tmp_path / "landsat.tif")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```py\n(.*?)```", manual, re.DOTALL)[1], {})
    with rioxarray.open_rasterio("texture.tif") as written:
        assert list(written.long_name) == gputex.feature_names("glcm")
        assert (written.rio.crs.to_epsg(), round(written.rio.resolution()[0])) == (32618, 600)
