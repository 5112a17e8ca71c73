"""Learning from class masks, and each class's score against one."""

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import jaccard_score, recall_score

import gputex
from gputex.core.errors import ReportWarning
from gputex.learning.segmentation import segment
from gputex.synthetic import textures
from tests.learning.scenes import mosaic, save

COLOURS = np.array([[0, 0, 0], [255, 0, 0], [128, 128, 128]], np.uint8)


@pytest.fixture(autouse=True)
def few_examples(monkeypatch):
    monkeypatch.setattr("gputex.learning.data.truth.SAMPLES", 1500)


def part(seed, flaw=1):
    """Weave, with a disc of cells (1) or of grain (2) or with no flaw (0), and its mask."""
    pictures, (y, x) = textures(96, seed), np.mgrid[:96, :96]
    centre = np.random.default_rng(seed).integers(30, 66, 2)
    mask = flaw * (np.hypot(y - centre[0], x - centre[1]) < 20).astype(np.uint8)
    return np.choose(mask, [pictures[name] for name in ("weave", "cells", "grain")]), mask


def pairs(folder, paint=np.asarray, flaws=(0, 1, 2, 1, 2)):
    for seed, flaw in enumerate(flaws):
        image, mask = part(seed, flaw)
        save(folder / f"images/{seed}.png", image)
        save(folder / f"masks/{seed}.png", paint(mask))
    return folder / "images", folder / "masks"


@pytest.mark.parametrize(
    ("paint", "classes", "values"),
    [
        (np.array([0, 255, 7], np.uint8).take, ["0", "7", "255"], [0, 255, 7]),
        (lambda mask: COLOURS[mask], ["#000000", "#808080", "#ff0000"], [0, 2, 1]),
    ],
)
def test_each_value_of_the_masks_is_a_class(tmp_path, paint, classes, values):
    images, masks = pairs(tmp_path, paint)
    model, report = gputex.train(images, truth=masks, workers=1)
    model.save(tmp_path / "model")
    assert (model.classes, report.failures) == (classes, [])
    for flaw in (0, 1, 2):
        image, mask = part(20, flaw)
        found = gputex.load_model(tmp_path / "model").segment(image)
        assert np.mean(found == np.take(values, mask)) > 0.96
        new, truth = save(tmp_path / "new.png", image), save(tmp_path / "truth.png", paint(mask))
        score = segment(model, new, tmp_path / "out.png", truth=truth).score
        assert (score.pairs, score.accuracy) == (None, np.mean(found == np.take(values, mask)))


def test_pairs_that_cannot_be_used_are_named_and_left_out(tmp_path):
    images, masks = pairs(tmp_path, flaws=(1, 1, 1, 1))
    (masks / "0.png").unlink()
    save(masks / "1.png", np.zeros((50, 96), np.uint8))
    with Image.fromarray(part(2)[1] * 255) as hard:
        hard.resize((48, 48)).resize((96, 96)).save(masks / "2.png")
    with pytest.warns(ReportWarning):
        model, report = gputex.train(images, truth=masks, workers=1)
    assert (model.classes, len(report.failures)) == (["0", "1"], 3)
    for (_, reason), cause in zip(report.failures, ("no mask", "96×50", "soft edges"), strict=True):
        assert cause in reason


def test_what_cannot_be_learnt_from_masks_is_refused(tmp_path):
    images, masks = pairs(tmp_path, flaws=(0, 0))
    with pytest.raises(ValueError, match="only one value"):
        gputex.train(images, truth=masks, workers=1)
    with pytest.raises(ValueError, match="leave them out with `truth=`"):
        gputex.train(images, "oltp", truth=masks)
    save(images / "1.png", part(1)[0].astype(np.uint16))
    with pytest.raises(ValueError, match="uint16 and uint8 pixels"):
        gputex.train(images, truth=masks, workers=1)


def test_a_rare_class_is_sampled_from_every_band_and_only_where_there_is_data(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("gputex.learning.data.truth.BAND_PIXELS", 96 * 10)
    image, mask = part(1)
    image, mask[:8] = image.astype(np.float32), 9
    image[:8] = np.nan
    model, _ = gputex.train(save(tmp_path / "a.tif", image), truth=save(tmp_path / "m.png", mask))
    assert model.classes == ["0", "1"]
    assert np.mean(model.segment(image)[8:] == mask[8:]) > 0.96


def test_recall_and_iou_agree_with_scikit_learn(model, tmp_path):
    image, truth = mosaic()
    truth[:20, :30] = 3  # a flaw that the model does not know
    known = save(tmp_path / "truth.png", truth)
    score = segment(model, save(tmp_path / "a.png", image), tmp_path / "b.png", truth=known).score
    found = model.segment(image).ravel()
    names, values, pixels, recall, iou = zip(*score.classes, strict=True)
    assert (names, values) == (("cells", "grain", "weave", None), tuple("0123"))
    assert list(pixels) == np.bincount(truth.ravel()).tolist()
    np.testing.assert_allclose(recall, recall_score(truth.ravel(), found, average=None))
    np.testing.assert_allclose(iou, jaccard_score(truth.ravel(), found, average=None))
