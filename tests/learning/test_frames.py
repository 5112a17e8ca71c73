"""A model on arrays must give what the commands give on files of the same pixels."""

import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import gputex
from gputex import TextureClassifier
from gputex.core.errors import ReportWarning
from gputex.learning.prediction import predict
from gputex.learning.segmentation import segment
from gputex.synthetic import textures
from tests.learning.scenes import CLASSES, QUICK, mosaic, save

pytestmark = pytest.mark.usefixtures("no_workers", "few_patches")

STORED = Path(__file__).with_name("stored")


def samples(change=np.asarray, seeds=range(3), size=40):
    pairs = [(name, change(textures(size, seed)[name])) for name in CLASSES for seed in seeds]
    return np.stack([image for _, image in pairs]), [name for name, _ in pairs]


def coloured(image):
    return np.dstack([image, image[::-1] // 2 + 40, 255 - image.T])


def five_channels(image):
    return np.dstack([np.roll(image, 3 * k, 0).astype(np.uint16) * (k + 2) for k in range(5)])


def trained(folder, images, labels, features=QUICK, **options):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        np.save(folder / label / f"{number}.npy", image)
    gputex.train(folder, features, workers=1, **options)[0].save(folder / "model")
    return gputex.load_model(folder / "model")


def assert_as_the_command(model, frames, path, channel_axis=None, **options):
    table, _ = predict(model, path, workers=1, **options)
    given = options | {"channel_axis": channel_axis}
    assert np.ravel(model.predict(frames, **given)).tolist() == table["predicted"].to_pylist()
    chances = model.predict_proba(frames, **given).max(axis=-1).ravel()
    np.testing.assert_allclose(chances, table["confidence"].to_numpy(), rtol=1e-9)


@pytest.mark.filterwarnings("ignore::gputex.core.errors.ReportWarning")
@pytest.mark.parametrize(
    ("change", "features", "options"),
    [
        (np.asarray, QUICK, {"tile": 20}),
        (coloured, QUICK, {"channel": "hematoxylin"}),
        (coloured, "glcm:levels=8", {"channel": "blue,red"}),
        (five_channels, "glcm:levels=8", {"channel": (4, 1), "axes": "YXC"}),
        (lambda image: image * 4.0 - 1000, "oltp,gray:levels=8", {"keep": (-900, -200)}),
        (lambda image: np.maximum(image, 70), QUICK, {"nodata": 70}),
    ],
)
def test_arrays_get_the_classes_of_their_files(tmp_path, change, features, options):
    model = trained(tmp_path / "known", *samples(change), features, **options)
    frames, axis = samples(change, [7], 50)[0], -1 if change is five_channels else None
    for number, frame in enumerate(frames):
        np.save(tmp_path / f"{number}.npy", frame)
    paths = sorted(tmp_path.glob("*.npy"))
    assert_as_the_command(model, frames, paths, axis)
    assert_as_the_command(model, list(frames), paths, axis, tile=24, stride=13)
    assert_as_the_command(model, frames[1], paths[1], axis)
    np.save(tmp_path / "scene.npy", scene := change(mosaic()[0][:128, :128]))
    segment(model, tmp_path / "scene.npy", tmp_path / "classes.png")
    found = model.segment(scene, channel_axis=axis)
    with Image.open(tmp_path / "classes.png") as written:
        np.testing.assert_array_equal(found, written)


def test_stored_models_of_colour_and_of_volumes_take_arrays():
    model, picture = gputex.load_model(STORED / "format-2.gputex"), STORED / "colours.png"
    with Image.open(picture) as opened:
        colours = np.asarray(opened)
        for frame, axis in [(colours, None), (colours.transpose(2, 0, 1), 0), (opened, None)]:
            assert_as_the_command(model, frame, picture, axis, tile=32, stride=16)
    with pytest.warns(ReportWarning, match=r"show none.*: image 1.$"):
        model.predict([colours, colours[..., 0]])
    model, volume = gputex.load_model(STORED / "format-2-volume.gputex"), STORED / "volume.npy"
    assert_as_the_command(model, np.load(volume), volume)
    assert_as_the_command(model, [np.load(volume)], volume)
    with pytest.raises(ValueError, match="resampled volumes, so it takes only files"):
        replace(model, reading={"volume": True, "spacing": 2}).predict(np.load(volume))


def test_the_shape_of_the_result_follows_that_of_the_frames(model, device):
    frames, labels = samples(seeds=[9], size=64)
    assert model.predict(frames[1], device=device) == "grain"
    assert model.predict(frames, device=device).tolist() == labels
    assert model.predict([frames[0], frames[1, :50], frames[2]]).tolist() == labels
    assert model.predict_proba(frames[0]).shape == (3,)
    assert model.predict_proba(frames[:, :40], tile=20).shape == (3, 2, 3, 3)
    assert model.predict_proba(frames[:0]).shape == model.predict_proba([]).shape == (0, 3)
    assert model.segment(frames).shape == frames.shape


def test_frames_on_a_card_get_the_same_classes(model, cupy):
    frames = samples(seeds=[9])[0]
    for options in ({}, {"tile": 20}):
        found = model.predict_proba(cupy.asarray(frames), **options)
        np.testing.assert_allclose(found, model.predict_proba(frames, **options), rtol=1e-9)


def test_what_has_no_data_gets_no_class(model):
    frames = samples(seeds=[9], size=64)[0]
    hidden = np.ma.array(frames, mask=False)
    hidden[0], hidden[1, :20] = np.ma.masked, np.ma.masked
    for given in (hidden, list(hidden), hidden.astype(float).filled(np.nan)):
        assert model.predict(given).tolist() == [None, "grain", "weave"]
        assert model.predict(given[0]) is None
        np.testing.assert_array_equal(model.segment(given[1]) == 255, hidden.mask[1])


def test_a_model_of_one_magnification_needs_the_size_of_an_arrays_pixels(model, tmp_path):
    model, frame = replace(model, reading={"mpp": 1.0}), textures(100, 9)["grain"]
    with pytest.raises(ValueError, match=r"the array: does not say how large.*`pixel_size=`"):
        model.predict(frame)
    assert_as_the_command(model, frame, save(tmp_path / "a.png", frame), pixel_size=0.6)


def test_frames_unlike_those_trained_on_are_refused_or_named(tmp_path):
    frames, labels = samples(lambda image: image // 2)
    model = trained(tmp_path, frames, labels, "glcm:levels=8,gray:levels=8")
    with pytest.raises(ValueError, match=r"has float pixels.*of uint8 ones"):
        model.predict(frames / 255)
    with pytest.warns(ReportWarning, match=r"wrong: image 1 \(100%\).$"):
        model.predict([frames[0], frames[1] + 128])


@pytest.mark.parametrize(
    ("change", "shape", "options", "message"),
    [
        ({}, (64,), {}, "is no image"),
        ({}, (2, 3, 64, 64), {}, "channel_axis"),
        ({}, (64, 64, 6), {}, "channel_axis=-1"),
        ({}, (64, 64, 6), {"channel_axis": -1}, "has 6 channels"),
        ({}, (64, 64), {"tile": 65}, "smaller than the tile"),
        ({}, (2, 2), {}, "too small"),
        ({"channel": "DAPI"}, (64, 64, 3), {}, "no channel 'DAPI'; choose with `channel=`"),
        ({"reading": {"level": 2}}, (64, 64), {}, "has no level 2"),
        ({"has_objects": True}, (64, 64), {}, "objects of masks, so it takes only files"),
        ({"classifier": None}, (64, 64), {}, "classifies pixels"),
    ],
)
def test_what_an_array_cannot_say_is_refused(model, change, shape, options, message):
    with pytest.raises(ValueError, match=message):
        replace(model, **change).predict(np.zeros(shape, np.uint8), **options)


def test_loading_and_predicting_need_no_scikit_learn():
    code = (
        f"import sys, gputex; model = gputex.load_model({str(STORED / 'format-1.gputex')!r})\n"
        "model.predict(gputex.synthetic.textures(128)['weave'], device='cpu')\n"
        "sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.filterwarnings("ignore::gputex.core.errors.ReportWarning")
@pytest.mark.parametrize(
    ("change", "features", "axis"),
    [(coloured, None, -1), (lambda image: image * 4.0 - 1000, "oltp,glcm:levels=8", None)],
)
def test_an_estimator_saves_the_model_that_train_learns(tmp_path, change, features, axis):
    images, labels = samples(change)
    fitted = TextureClassifier(features, channel_axis=axis).fit(images, labels)
    fitted.save(tmp_path / "model")
    ours, theirs = (
        gputex.load_model(tmp_path / "model"),
        trained(tmp_path / "known", images, labels, features),
    )
    for name in ("classes", "features", "extra", "pixel_type", "value_ranges"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.ranges.ends == theirs.ranges.ends
    assert [*filter(None, ours.ranges.zeros)] == [*filter(None, theirs.ranges.zeros)]
    frames, scene = samples(change, [7])[0], change(mosaic()[0][:128, :128])
    np.testing.assert_array_equal(ours.predict_proba(frames), fitted.predict_proba(frames))
    np.testing.assert_allclose(ours.predict_proba(frames), theirs.predict_proba(frames), atol=0.02)
    np.testing.assert_array_equal(fitted.segment(scene), theirs.segment(scene))


def test_an_estimator_of_filters_saves_a_model_that_the_command_takes(tmp_path):
    images, labels = samples()
    fitted = TextureClassifier("glcm:levels=8", filter="log:sigma=1+2").fit(images, labels)
    fitted.save(tmp_path / "model")
    model = gputex.load_model(tmp_path / "model")
    np.testing.assert_array_equal(model.predict_proba(images), fitted.predict_proba(images))
    tifffile.imwrite(tmp_path / "a.tif", images[0])
    assert_as_the_command(model, images[0], tmp_path / "a.tif")


def test_numbers_as_labels_and_named_rows_are_saved_too(tmp_path):
    images, labels = samples()[0], np.repeat([10, 2, 7], 3)
    rows = gputex.features(images, QUICK)
    TextureClassifier(QUICK, precomputed=True).fit(rows, labels).save(tmp_path / "model")
    model = gputex.load_model(tmp_path / "model")
    assert (model.classes, model.predict(images).tolist()) == (["2", "7", "10"], labels.tolist())
    with pytest.raises(ValueError, match="plain numbers"):
        TextureClassifier(precomputed=True).fit(rows, labels).save(tmp_path / "model")


def test_a_pickle_holds_a_segmenter_and_no_training_pixels():
    images, labels = samples(size=64)
    stored = pickle.dumps(TextureClassifier(QUICK).fit(images, labels))
    assert images[0, 32, 28:36].tobytes() not in stored
    scene, truth = mosaic()
    assert np.mean(pickle.loads(stored).segment(scene) == truth) > 0.9


def test_estimators_that_version_0_2_pickled_predict_and_save(tmp_path):
    """The file holds estimators, frames and their probabilities. Never make it again."""
    for fitted, frames, chances in pickle.loads((STORED / "estimators-0.2.pickle").read_bytes()):
        np.testing.assert_allclose(fitted.predict_proba(frames), chances, atol=1e-6)
        fitted.save(tmp_path / "model")
        found = gputex.load_model(tmp_path / "model").predict_proba(frames)
        np.testing.assert_allclose(found, chances, atol=1e-6)
