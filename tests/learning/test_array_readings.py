"""Every way to read a file holds for an array too, whichever library the array is from."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image

from gputex.files.read import Reading
from gputex.learning.prediction import predict
from gputex.learning.segmentation import segment
from tests import needs
from tests.learning.scenes import mosaic
from tests.learning.test_frames import assert_as_the_command, coloured, samples, trained

da, xr = needs.package("dask.array"), needs.package("xarray")

pytestmark = [
    pytest.mark.usefixtures("no_workers", "few_patches"),
    pytest.mark.filterwarnings("ignore::gputex.core.errors.ReportWarning"),
]

# gldzm tells a dropped value from one that has no data, and firstorder sees every value.
FEATURES = "firstorder:width=25,gldzm:width=25"


def bands_first(image):
    return coloured(image).transpose(2, 0, 1)


def volume(image):
    return np.stack([np.roll(image[:16, :18], k, 0) // (1 + k % 3) for k in range(6)])


def on_glass(image):
    return np.pad(image // 2, 6, constant_values=250)[:-12]


def with_nan(image):
    return np.where(image % 17 == 0, np.nan, image)


VOLUME = {"volume": True, "axes": "ZYX"}
RESAMPLED = VOLUME | {"spacing": "x=1,y=1", "pixel_size": 700}
CASES = {
    "axes": [
        (bands_first, {"axes": "CYX", "channel": (2, 0)}),
        (lambda image: volume(image).T, {"axes": "XYZ", "volume": True}),
    ],
    "nodata": [(lambda image: np.maximum(image, 70), {"nodata": 70})],
    "max_pixels": [(np.asarray, {"max_pixels": 100_000})],
    "level": [(np.asarray, {"level": 0})],
    "mpp": [(np.asarray, {"mpp": 1.5, "pixel_size": 1})],
    "tissue": [(on_glass, {"tissue": True})],
    "volume": [(volume, VOLUME)],
    "spacing": [(volume, RESAMPLED | {"outliers": 2})],
    "interpolation": [(volume, RESAMPLED | {"interpolation": "cubic"})],
    "normalize": [
        (np.asarray, {"normalize": 100, "keep": (-300, 200), "tile": 20}),
        (coloured, {"normalize": 100, "channel": "red,hematoxylin"}),
        (volume, VOLUME | {"normalize": 100}),
        (volume, {"axes": "ZYX", "normalize": 100}),
    ],
    "keep": [(np.asarray, {"keep": (60, 175)}), (volume, VOLUME | {"keep": (30, 175)})],
    "outliers": [
        (np.asarray, {"outliers": 1.5, "keep": (40, 200), "tile": 20}),
        (with_nan, {"outliers": 1.5, "filter": "mean:size=3"}),
        (volume, VOLUME | {"outliers": 1.5}),
    ],
    "pixel_size": [(np.asarray, {"pixel_size": 2})],
}


def hesitant(folder, change, **options):
    """A model whose probabilities are never 0, 1 or even, so that they show every feature."""
    model = trained(folder, *samples(change, range(2)), FEATURES, classifier="lda", **options)
    return replace(model, classifier=replace(model.classifier, sharpness=0.01))


@pytest.mark.parametrize("name", Reading._fields)
def test_each_reading_option_gives_an_array_what_it_gives_a_file(tmp_path, name):
    for number, (change, options) in enumerate(CASES[name]):
        assert name in options
        model = hesitant(tmp_path / str(number), change, **options)
        frames = samples(change, [7])[0]
        paths = [tmp_path / f"{k}.npy" for k in range(len(frames))]
        for path, frame in zip(paths, frames, strict=True):
            np.save(path, frame)
        assert 0.3334 < model.predict_proba(frames[1]).max() < 0.9999
        assert_as_the_command(model, frames[1], paths[1])
        if "Z" not in options.get("axes", "") or model.has_volumes:
            assert_as_the_command(model, list(frames), paths)
        if "Z" not in options.get("axes", ""):
            assert_as_the_command(model, frames, paths)
            np.save(tmp_path / "scene.npy", scene := change(mosaic()[0][:96, :96]))
            segment(model, tmp_path / "scene.npy", tmp_path / f"{number}.png")
            with Image.open(tmp_path / f"{number}.png") as written:
                np.testing.assert_array_equal(model.segment(scene), written)


def test_options_that_a_file_would_be_refused_for_refuse_an_array(model):
    frame = samples(seeds=[9])[0][0]
    with pytest.raises(ValueError, match="past the limit of 100"):
        model.predict(frame, max_pixels=100)
    with pytest.raises(ValueError, match="`outliers=` judges each"):
        model.segment(frame, outliers=2)
    of_volumes = replace(model, reading={"volume": True})
    with pytest.raises(ValueError, match="takes only files"):
        of_volumes.predict(volume(frame), spacing=2)
    with pytest.raises(ValueError, match="give `pixel_size=`"):
        of_volumes.predict(volume(frame), spacing="x=1")


def test_outliers_do_not_change_how_a_model_segments(tmp_path):
    plain = trained(tmp_path / "plain", *samples())
    other, scene = trained(tmp_path / "other", *samples(), outliers=2), mosaic()[0]
    np.testing.assert_array_equal(other.segment(scene), plain.segment(scene))


@pytest.mark.parametrize("channel", [None, (2, 0)])
def test_a_raster_of_xarray_or_dask_is_one_image_with_its_no_data(tmp_path, channel):
    model = hesitant(tmp_path / "known", coloured, channel=channel)
    bands, path = bands_first(mosaic()[0][:96, :96]).copy(), tmp_path / "a.tif"
    bands[:, :20], bands[0, :, :30] = 0, 0
    tifffile.imwrite(path, bands, photometric="rgb", extratags=[(42113, "s", 0, "0")])
    segment(model, path, tmp_path / "classes.png")
    raster = xr.DataArray(bands, dims=("band", "y", "x"), attrs={"_FillValue": 0})
    for given, axis in [(raster, 0), (raster.chunk(y=40), "band"), (raster, -3)]:
        assert model.predict_proba(given, channel_axis=axis).shape == (3,)
        assert_as_the_command(model, given, path, axis)
        assert_as_the_command(model, [given], path, axis, tile=48)
        assert_as_the_command(model, given, path, axis, nodata="none")
        with Image.open(tmp_path / "classes.png") as written:
            np.testing.assert_array_equal(model.segment(given, channel_axis=axis), written)
    assert_as_the_command(model, raster.transpose("y", "x", "band"), path)
    assert_as_the_command(model, da.from_array(bands, 40), path, 0, nodata=0)
    assert predict(model, path, nodata="none", workers=1)[0] != predict(model, path, workers=1)[0]


def test_a_grey_data_array_is_one_image_and_a_turned_stack_is_refused(model):
    frames, labels = samples(seeds=[9, 10], size=64)
    stack = xr.DataArray(frames, dims=("time", "y", "x"))
    assert model.predict(stack[0]) == model.predict(da.from_array(frames[0])) == labels[0]
    assert model.predict(stack).tolist() == labels
    with pytest.raises(ValueError, match="the image's axes come last"):
        model.predict(stack.transpose("y", "time", "x"))
