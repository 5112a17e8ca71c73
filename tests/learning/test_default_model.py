"""What the default recipe is right about with no flags: direction, colour and its own doubts."""

import numpy as np
import pytest
from scipy import ndimage

import gputex
from gputex import TextureClassifier, augment
from gputex.descriptors.columns import Columns
from gputex.learning.classify.copies import RowBlock
from gputex.learning.classify.recipe import Recipe
from gputex.learning.classify.splits import Origins
from gputex.learning.classify.training_set import TrainingSet
from gputex.learning.evaluation import evaluate
from gputex.learning.prediction import predict
from gputex.synthetic import textures
from tests.learning.scenes import CLASSES, save

pytestmark = pytest.mark.usefixtures("no_workers", "few_patches")

PAINTS = np.array([[1, 0.7, 0.7], [0.7, 1, 0.7], [0.7, 0.7, 1]])


def scans(seeds, size=48, names=CLASSES):
    made = [textures(size, seed) for seed in seeds]
    return np.array([each[name] for each in made for name in names]), list(names) * len(made)


def painted(images, paints):
    """Grey images in these paints, at exposures that vary."""
    exposures = np.random.default_rng(0).uniform(0.7, 1, (len(images), 1))
    return np.rint(images[..., None] * (paints * exposures)[:, None, None]).astype(np.uint8)


def one_texture_in_three_paints(seeds):
    labels = np.arange(3 * len(seeds)) % 3
    images, _ = scans([3 * seed + k for seed in seeds for k in range(3)], names=["cells"])
    return painted(images, PAINTS[labels]), labels


def fibres(labels, size, seed):
    """Upright streaks, whose classes differ in their length."""
    noise = np.random.default_rng(seed).normal(size=(len(labels), size, size))
    made = [
        ndimage.gaussian_filter(n, (1.5 * 2**k, 0.6)) for n, k in zip(noise, labels, strict=True)
    ]
    return np.array([128 + 30 * each / each.std() for each in made]).astype(np.uint8)


def test_directional_textures_are_known_at_oblique_angles():
    labels = np.arange(30) % 3
    tests = augment.rotate(fibres(labels, 92, 1), np.arange(30) * 2 + 15, size=64)
    upright = fibres(labels, 64, 0)
    assert TextureClassifier().fit(upright, labels).score(tests, labels) > 0.9
    plain = TextureClassifier(str(Recipe.of(None).features)).fit(upright, labels)
    assert plain.score(tests, labels) < 0.7


def test_classes_that_differ_only_by_an_oblique_turn_are_told_apart():
    labels = np.arange(32) % 2
    images = augment.rotate(fibres([1] * 32, 70, 0), 35 * labels, size=48)
    assert TextureClassifier().fit(images[:12], labels[:12]).score(images[12:], labels[12:]) == 1


def test_confidence_falls_for_what_is_unlike_every_class():
    model = TextureClassifier().fit(*scans(range(4)))
    assert model.predict_proba(scans([9])[0]).max(axis=1).min() > 0.8
    noise = np.random.default_rng(0).integers(256, size=(4, 48, 48), dtype=np.uint8)
    assert model.predict_proba(noise).max() < 0.6


def test_colour_is_used_if_nothing_else_tells_the_classes_apart():
    model = TextureClassifier(channel_axis=-1).fit(*one_texture_in_three_paints(range(6)))
    images, labels = one_texture_in_three_paints([10, 11])
    assert model.score(images, labels) == 1
    assert model.score(images.astype(np.uint16) * 100, labels) == 1
    assert model.score(list(images // 2), labels) == 1


def test_a_paint_that_only_goes_with_a_texture_is_not_relied_on():
    images, names = scans(range(5))
    paints = np.tile(PAINTS, (5, 1))
    model = TextureClassifier(channel_axis=-1).fit(painted(images, paints), names)
    images, names = scans([9])
    assert model.predict(painted(images, np.roll(PAINTS, 1, axis=0))).tolist() == names
    assert model.predict(images).tolist() == names


def test_gpu_images_in_colour_get_the_verdicts_of_host_ones(cupy):
    images, labels = one_texture_in_three_paints(range(3))
    images = images[:, :12, :12]
    host = TextureClassifier(channel_axis=-1, device="cpu").fit(images, labels)
    card = TextureClassifier(channel_axis=-1).fit(cupy.asarray(images), labels)
    found = card.predict_proba(cupy.asarray(images))
    np.testing.assert_allclose(found, host.predict_proba(images), atol=1e-3)


def test_files_in_colour_train_evaluate_and_predict(tmp_path):
    for folder, seeds in (("known", range(6)), ("new", [10])):
        for k, (image, label) in enumerate(zip(*one_texture_in_three_paints(seeds), strict=True)):
            save(tmp_path / f"{folder}/{label}/{k}.png", image)
    assert evaluate(tmp_path / "known", classifiers=["kernel"], folds=2).trials[0].accuracy == 1
    gputex.train(tmp_path / "known", augment="rotate")[0].save(tmp_path / "model")
    save(tmp_path / "new/grey.png", textures(48)["cells"])
    table, report = predict(tmp_path / "model", tmp_path / "new")
    assert table["predicted"].to_pylist()[:3] == ["0", "1", "2"]
    assert report.warnings == [
        "The model uses colour. These images show none, so their classes may be wrong: grey.png."
    ]


def test_a_model_that_needs_no_colour_computes_none(tmp_path):
    for k, (image, name) in enumerate(zip(*scans(range(4)), strict=True)):
        save(tmp_path / f"{name}/{k}.png", np.dstack([image] * 3))
    assert gputex.train(tmp_path)[0].columns.channels == (None,)


@pytest.mark.parametrize("sources", [[0, 1, 2, 3], [7, 7, 4]])
def test_a_copy_is_held_out_with_its_source(sources):
    recipe, rows = Recipe.of("ulbpm"), np.arange(8)
    values = np.random.default_rng(0).normal(size=(8, 13))
    copies = [RowBlock(values[[k]] + 100, [k], [1]) for k in sources]
    origins = Origins(rows % 2, rows, np.zeros((8, 2)))
    learnt = TrainingSet(
        recipe, Columns.of([None], recipe.features, False), values, origins, copies
    )
    np.testing.assert_array_equal(learnt[np.array([8, 2])], [values[sources[0]] + 100, values[2]])
    [model] = learnt.fit(["nearest"], samples=rows[:4])
    assert len(model.prototypes) == 4 + sum(k < 4 for k in sources)
