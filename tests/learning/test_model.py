import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import gputex
from gputex.learning.classify.recipe import RECIPE
from gputex.learning.model import load_model
from gputex.learning.prediction import predict
from gputex.learning.segmentation import segment
from gputex.learning.training import train
from gputex.synthetic import textures
from tests.learning.scenes import CLASSES, QUICK, class_folders, mosaic, save
from tests.samples import read_labels

pytestmark = pytest.mark.usefixtures("no_workers", "few_patches")

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, arrays=(), **settings):
    with np.load(path) as archive:
        content = dict(archive)
    header = json.loads(content["gputex-model"].tobytes()) | settings
    content["gputex-model"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, **content | dict(arrays))


def test_a_saved_model_predicts_as_before(model, saved, tmp_path):
    fresh = class_folders(tmp_path / "fresh", 2, 80, first_seed=10)
    np.save(fresh / "blank.npy", np.full((40, 40), np.nan))
    table, _ = predict(load_model(saved), fresh, workers=1)
    assert table == predict(model, fresh, workers=1)[0]
    assert table["predicted"] == table["label"]
    assert table["confidence"][0].as_py() is None
    assert 0.8 < min(table["confidence"].to_pylist()[1:]) < 1


def test_a_model_of_format_1_still_gives_its_results(tmp_path):
    """The stored files come from the first release, and are never to be made again."""
    model = load_model(STORED / "format-1.gputex")
    table, _ = predict(model, STORED / "mosaic.png", workers=1)
    expected = json.loads((STORED / "format-1.json").read_text())
    assert table["predicted"].to_pylist() == expected["predicted"]
    assert table["confidence"].to_pylist() == pytest.approx(expected["confidence"], abs=1e-6)
    segment(model, STORED / "mosaic.png", tmp_path / "classes.png")
    agree = read_labels(tmp_path / "classes.png") == read_labels(STORED / "format-1.png")
    assert agree.mean() > 0.999


def test_a_model_of_format_1_still_bins_each_deep_tile_by_its_own_range(tmp_path):
    np.save(tmp_path / "a.npy", read_labels(STORED / "mosaic.png").astype(np.uint16) * 10)
    expected = json.loads((STORED / "format-1-deep.json").read_text())
    load_model(STORED / "format-1-deep.gputex").save(tmp_path / "again")
    for model in (STORED / "format-1-deep.gputex", tmp_path / "again"):
        table, _ = predict(model, tmp_path / "a.npy", workers=1)
        assert table["predicted"].to_pylist() == expected["predicted"]
        assert table["confidence"].to_pylist() == pytest.approx(expected["confidence"], abs=1e-6)


def test_models_of_format_2_still_give_their_results(tmp_path):
    """One uses colour and one takes volumes. These too are never to be made again."""
    expected = json.loads((STORED / "format-2.json").read_text())
    for model, image, options in [
        ("format-2.gputex", STORED / "colours.png", {"tile": 32, "stride": 16}),
        ("format-2-volume.gputex", STORED / "volume.npy", {}),
    ]:
        table, _ = predict(STORED / model, image, workers=1, **options)
        predicted, confidence = expected[image.stem].values()
        assert table["predicted"].to_pylist() == predicted
        assert table["confidence"].to_pylist() == pytest.approx(confidence, abs=1e-6)
    segment(STORED / "format-2.gputex", STORED / "colours.png", tmp_path / "classes.png")
    agree = read_labels(tmp_path / "classes.png") == read_labels(STORED / "format-2.png")
    assert agree.mean() > 0.99


def test_a_model_of_format_3_still_gives_its_results(tmp_path):
    """It learnt from pixels that go negative, and stores their zero. Never make it again."""
    np.save(tmp_path / "a.npy", read_labels(STORED / "mosaic.png").astype(np.int16) * 4 - 1000)
    expected = json.loads((STORED / "format-3.json").read_text())
    model = load_model(STORED / "format-3.gputex")
    assert list(model.ranges.zeros) == expected["zeros"]
    table, _ = predict(model, tmp_path / "a.npy", workers=1)
    assert table["predicted"].to_pylist() == expected["predicted"]
    assert table["confidence"].to_pylist() == pytest.approx(expected["confidence"], abs=1e-6)
    segment(model, tmp_path / "a.npy", tmp_path / "classes.png")
    agree = read_labels(tmp_path / "classes.png") == read_labels(STORED / "format-3.png")
    assert agree.mean() > 0.99


def test_a_model_keeps_the_zero_of_its_training_images(tmp_path):
    """New images have another low end, which must not change what the features mean."""
    for seed in range(4):
        for name in ("grain", "weave"):
            (tmp_path / "in" / name).mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / f"in/{name}/{seed}.npy", textures(32, seed)[name] * 4.0 - 1000)
    model, data = train(tmp_path / "in", "oltp", workers=1)
    model.save(tmp_path / "model")
    [zero] = load_model(tmp_path / "model").ranges.zeros
    new = textures(32, 9)["grain"] * 2.0 - 300
    np.save(tmp_path / "new.npy", new)
    table, _ = predict(tmp_path / "model", tmp_path / "new.npy", workers=1)
    chances = model.classifier.probabilities(gputex.features(new[None], f"oltp:zero={zero}"))
    assert (zero < -500, data.ranges.zeros) == (True, (zero,))
    assert table["confidence"].to_pylist() == pytest.approx(chances.max(axis=1))


def test_augment_may_be_true_and_a_model_may_be_its_file(photos, tmp_path):
    model, _ = train(photos, "riu2", classifier="nearest", augment=True, workers=1)
    assert len(model.classifier.prototypes) == 12 * 5
    model.save(tmp_path / "model.gputex")
    found = segment(str(tmp_path / "model.gputex"), photos / "grain/0.png", tmp_path / "c.png")
    assert found.shares[1] > 0.9


def test_features_that_a_user_names_all_count_even_if_they_are_the_default(photos):
    chosen, named = (train(photos, text, workers=1)[0] for text in (None, RECIPE))
    assert "oltp" not in chosen.features
    assert "oltp" in named.features
    assert named.classifier.scale.all()


def test_damage_anywhere_is_reported_or_harmless(model, saved):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    for length in (0, 3, len(whole) // 2, len(whole) - 100):
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged or is not a gputex model"):
            load_model(saved)
    for place in rng.integers(len(whole), size=150):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            loaded = load_model(saved)
        except ValueError as error:
            assert "damaged" in str(error)
        else:
            np.testing.assert_equal(vars(loaded.classifier), vars(model.classifier))
            np.testing.assert_equal(vars(loaded.segmenter), vars(model.segmenter))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 4, "novelty": 1}, "newer gputex.*upgrade"),
        ({"version": "9.0", "features": "gabor"}, "newer gputex.*upgrade"),
        ({"features": "oltp"}, "damaged"),
        ({"classes": ["a", "b"]}, "damaged"),
        ({"tile": "64"}, "damaged"),
        ({"arrays": {"segmenter.bias": np.full(3, np.nan)}}, "damaged"),
    ],
)
def test_newer_and_inconsistent_files_are_refused(saved, change, message):
    rewrite(saved, **change)
    with pytest.raises(ValueError, match=message):
        load_model(saved)


def test_loading_runs_no_code(saved, tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    rewrite(saved, {"segmenter.bias": np.array([Toucher()])})
    (tmp_path / "pickled").write_bytes(pickle.dumps(Toucher()))
    for path in (saved, tmp_path / "pickled"):
        with pytest.raises(ValueError, match="not a gputex model"):
            load_model(path)
    assert not (tmp_path / "touched").exists()


def test_rotating_teaches_oriented_features_other_angles(tmp_path):
    for seed in range(6):
        pictures = textures(64, seed)
        for name in ("grain", "ripples", "gravel"):
            save(tmp_path / f"upright/{name}/{seed}.png", pictures[name])
            save(tmp_path / f"turned/{name}/{seed}.png", np.rot90(pictures[name]))
    right = []
    for changes in ((), "rotate,scale,noise,equalize"):
        model, _ = train(tmp_path / "upright", "ulbp:radius=2", augment=changes, workers=1)
        table, _ = predict(model, tmp_path / "turned", workers=1)
        right.append(np.mean(table["predicted"].to_numpy() == table["label"].to_numpy()))
    assert right[0] < 0.7 < 0.9 < right[1]
    with pytest.raises(ValueError, match="unknown augmentation 'flip'"):
        train(tmp_path / "upright", augment="flip")


def test_one_large_image_a_class_is_tiled_and_judged_whole(tmp_path, device):
    folder = class_folders(tmp_path / "one", images=1, size=128)
    model, data = train(folder, QUICK, workers=1, device=device)
    assert (len(data), model.tile) == (12, None)
    save(tmp_path / "deep.png", textures(100, 5)["grain"].astype(np.uint16) * 257)
    table, _ = predict(model, tmp_path / "deep.png", workers=1)
    assert table["predicted"].to_pylist() == ["grain"]
    image, truth = mosaic()
    segment(model, save(tmp_path / "mosaic.png", image), tmp_path / "out.png", device=device)
    assert np.mean(read_labels(tmp_path / "out.png") == truth) > 0.96
    assert model.classes == list(CLASSES)


@pytest.mark.parametrize(
    ("features", "suits"),
    [("glcm", False), ("ltp", False), ("ltp:threshold=5", False), (QUICK, True)],
)
def test_grey_levels_are_not_judged_at_another_depth(photos, tmp_path, features, suits):
    train(photos, features, workers=1)[0].save(tmp_path / "model")
    model, picture = load_model(tmp_path / "model"), textures(64, 9)["grain"]
    save(tmp_path / "new/8.png", picture)
    deep = save(tmp_path / "new/16.png", picture.astype(np.uint16) * 257)
    table, report = predict(model, tmp_path / "new", workers=1)
    assert table["predicted"].to_pylist() == ["grain"] * (1 + suits)
    assert [name for name, _ in report.failures] == ["16.png"] * (not suits)
    assert segment(model, deep, tmp_path / "out.png").shares[1] > 0.9


def test_the_default_features_fit_small_images(tmp_path):
    model, data = train(class_folders(tmp_path / "small", 8, size=20), workers=1)
    assert (len(data), data.report.failures) == (24, [])
    table, _ = predict(model, class_folders(tmp_path / "new", 4, 20, first_seed=20), workers=1)
    assert np.mean(table["predicted"].to_numpy() == table["label"].to_numpy()) > 0.8


def test_an_image_too_small_to_turn_is_learnt_as_it_is(photos):
    save(photos / "grain/small.png", textures(26)["grain"])
    model, data = train(photos, "mrelbp", classifier="nearest", augment="rotate", workers=1)
    assert (len(data), len(model.classifier.prototypes)) == (13, 13 + 2 * 12)
