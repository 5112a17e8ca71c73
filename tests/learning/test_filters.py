"""Models of the responses of filters, from folders and from tables."""

import numpy as np
import pytest
from PIL import Image

import gputex
from gputex.learning.evaluation import evaluate
from gputex.learning.prediction import predict
from gputex.pipeline import collect, extract_to
from tests.samples import assert_close
from tests.scans import noise, scan, write_scan

BANK = "none,gabor:wavelength=4:angle=0+90"
FEATURES = "glcm:levels=8,shape"
ONE = {"workers": 1}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for seed in range(4):
        for name, image in list(gputex.synthetic.textures(40, seed).items())[:3]:
            (folder / name).mkdir(exist_ok=True)
            Image.fromarray(image).save(folder / name / f"{seed}.png")
    return folder


@pytest.fixture(scope="module")
def trained(photos):
    return gputex.train(photos, FEATURES, filter=BANK, **ONE)


def test_a_saved_model_applies_its_filters_and_their_ranges(photos, trained, tmp_path):
    model, data = trained
    model.save(tmp_path / "m")
    loaded = gputex.load_model(tmp_path / "m")
    assert loaded.columns.names == gputex.feature_names(FEATURES, filter=BANK)
    assert list(loaded.ranges.responses[0]) == gputex.filter_names(BANK)[1:]
    table, _ = predict(loaded, photos / data.names[5], **ONE)
    expected = model.classifier.probabilities(data.values[5:6]).max()
    assert table["confidence"].to_pylist() == pytest.approx([expected])
    with pytest.raises(ValueError, match="leave out `filter=`"):
        predict(loaded, photos, filter="none")


@pytest.mark.parametrize("wide", [False, True])
def test_a_table_of_responses_gives_the_same_samples(photos, trained, wide, tmp_path):
    extract_to(tmp_path / "t.csv", photos, FEATURES, filter=BANK, wide=wide, **ONE)
    model, data = gputex.train(tmp_path / "t.csv", **ONE)
    assert_close(data.values, trained[1].values)
    assert (model.filter, model.ranges) == (trained[0].filter, trained[0].ranges)
    found = evaluate(tmp_path / "t.csv", classifiers="lda", folds=2, **ONE)
    widths = {trial.features: trial.recipe.features.width for trial in found.trials}
    assert widths == {FEATURES: 3 * 13 + 9, "glcm:levels=8": 3 * 13, "shape": 9}


def test_the_default_is_firstorder_and_copies_are_filtered_too(photos):
    found = evaluate(photos, classifiers="lda", folds=2, filter=BANK, **ONE)
    assert (found.baseline.features, found.baseline.accuracy) == ("firstorder", 1)
    model, _ = gputex.train(photos, filter="log:sigma=1+2", augment="rotate", **ONE)
    table, _ = predict(model, photos, **ONE)
    assert np.array_equal(table["predicted"], table["label"])
    with pytest.raises(ValueError, match="leave out `augment=`"):
        gputex.train(photos, FEATURES, augment="rotate", **ONE)


def test_a_model_refuses_images_whose_lengths_are_in_another_unit(tmp_path):
    volumes = {f"{'ab'[k % 2]}/{k}": noise((8, 12, 12), k) // (1 + k % 2) for k in range(6)}
    for name, volume in volumes.items():
        write_scan(str(tmp_path / f"scans/{name}.nrrd"), scan(volume, (1, 1, 1.2)))
        (tmp_path / "stacks" / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / f"stacks/{name}.npy", volume)
    options = {"volume": True, "axes": "ZYX", "filter": "log:sigma=1", **ONE}
    models = {kind: gputex.train(tmp_path / kind, **options)[0] for kind in ("scans", "stacks")}
    for kind, other, unit in (("scans", "stacks", "millimetres"), ("stacks", "scans", "pixels")):
        assert len(predict(models[kind], tmp_path / kind, **ONE)[0]) == 6
        table, report = predict(models[kind], tmp_path / other, **ONE)
        assert (len(table), f"learnt lengths in {unit}" in report.failures[0][1]) == (0, True)
    assert models["stacks"].predict(volumes["b/1"]) == "b"
    with pytest.raises(ValueError, match="scans in millimetres, so it takes only files"):
        models["scans"].predict(volumes["b/1"])
    [warning] = collect(tmp_path, "shape", volume=True, axes="ZYX", **ONE)[1].warnings
    assert "pixels where there is no voxel size: 6 images: stacks/a/0.npy" in warning


def test_an_estimator_keeps_the_spacing_of_shape(tmp_path):
    sides = np.array([3, 4, 5, 9, 10, 11])[:, None, None]
    images = np.ma.array(np.zeros((6, 12, 12)), mask=np.maximum(*np.indices((12, 12))) >= sides)
    fitted = gputex.TextureClassifier("shape", spacing=0.1).fit(images, [0, 0, 0, 1, 1, 1])
    fitted.save(tmp_path / "m")
    model = gputex.load_model(tmp_path / "m")
    assert (model.filter_spacing, model.predict(images).tolist()) == ([0.1, 0.1], [0] * 3 + [1] * 3)
