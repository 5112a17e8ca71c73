import numpy as np
import pytest
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from gputex.experiments import reproduce_ulbpm, sweeps, ulbpm
from gputex.experiments.claims import Verdict, judge
from gputex.experiments.measurements import Table
from gputex.experiments.methods import one_feature
from gputex.experiments.plates import Plates
from gputex.experiments.ulbpm.experiment import Experiment, with_directions
from gputex.experiments.ulbpm.paper import CLAIMS, RATE, TEXTURES
from gputex.synthetic import textures
from gputex.texture.counts import haralick


@pytest.fixture
def sizes(monkeypatch, few_samples):
    """Records each fit's shapes, in place of the slow classifiers."""
    seen = set()

    def guess(name, train, labels, test, seed):
        seen.add((len(train), *test.shape))
        return np.full((len(test), labels.max() + 1), 1 / (labels.max() + 1))

    monkeypatch.setattr(ulbpm, "stand_in_probabilities", guess)
    monkeypatch.setattr(sweeps, "SWEEPS", sweeps.SWEEPS[1:2])
    return seen


def test_ibk_on_the_public_scans_equals_scikit_learns_cross_validation(data, few_samples):
    results = reproduce_ulbpm(data, device="cpu")
    assert results.complete and Verdict.UNTESTED not in {c.verdict for c in results.claims}

    turning = next(claim for claim in results.claims if "rotation" in claim.text)
    assert [each.verdict for each in turning.outcomes] == [Verdict.FAILS] * 2
    assert not any("Weka" in claim.text for claim in results.claims)
    assert "50 of the 96 printed values" in results.summary()

    places = [(y, x) for y in range(0, 512, 64) for x in range(0, 512, 64)]
    plates = Plates(data).load("plates", TEXTURES).values()
    tiles = np.array([plate[y : y + 64, x : x + 64] for (plate,) in plates for y, x in places])
    truth, quadrants = np.repeat(range(6), 64), [y // 256 * 2 + x // 256 for y, x in places] * 6
    model = make_pipeline(MinMaxScaler(), KNeighborsClassifier(1))
    right = [
        cross_val_predict(model, rows, truth, groups=quadrants, cv=LeaveOneGroupOut()) == truth
        for rows in haralick(tiles, "ulbp").swapaxes(0, 1)
    ]
    rates = np.reshape(right, (4, 6, 64)).mean(axis=(0, 2))
    table = results.measurements["table1"]
    for texture, rate in zip(TEXTURES, rates, strict=True):
        assert np.mean(table.runs[texture, "IBk", RATE]) == pytest.approx(100 * rate)
        assert np.mean(table.runs[texture, "IBk", "MAE"]) == pytest.approx((1 - rate) / 3)


def test_four_images_a_class_train_on_three_and_test_on_the_fourth(tmp_path, save_scans, sizes):
    save_scans(tmp_path, *(f"{name}/{n}.png" for name in ("cork", "D16") for n in range(4)))
    results = reproduce_ulbpm(tmp_path, device="cpu")
    assert sizes == {(2 * 192, 2 * 64, width) for width in (8, 13, 52)}
    assert "four images" in results.facts["Repeats"]
    assert not results.complete and "paper" not in results.tables["table1"].column_names


def test_one_image_of_any_class_means_quadrants_for_all(tmp_path, save_scans, sizes):
    save_scans(tmp_path, "D9.gif", *(f"cork/{n}.png" for n in range(4)))
    results = reproduce_ulbpm(tmp_path, device="cpu")
    assert sizes == {(2 * 48, 2 * 16, width) for width in (8, 13, 52)}
    assert results.files == {"plates": {"cork": ["cork/0.png"], "grass": ["D9.gif"]}}
    assert "only the first is used of: cork" in results.notes[0]


def test_directions_are_kept_apart_whatever_the_distances():
    tiles = np.array(list(textures(24).values()))
    own = {"two": with_directions(one_feature("ulbpm:distances=1+2")), "lbp": one_feature("lbp")}
    experiment = Experiment(None, [], None, own, "cpu")
    for place, (dy, dx) in enumerate([(0, 1), (-1, 1), (-1, 0), (-1, -1)]):
        expected = haralick(tiles, "ulbp", offsets=[(dy, dx), (2 * dy, 2 * dx)]).reshape(6, -1)
        np.testing.assert_allclose(experiment.rows("two", tiles)[:, place], expected)
    assert experiment.rows("lbp", tiles).shape == (6, 1, 256)


@pytest.mark.parametrize(("turned", "verdict"), [(89, Verdict.HOLDS), (70, Verdict.FAILS)])
def test_rotation_invariance_is_judged_by_the_loss(turned, verdict):
    table = Table("rotation", "", "", ("method", "angle"))
    for fold in range(4):
        table.add(np.add([90, 90, turned], fold), ["ULBPM"], [0, 45, 90])
    assert judge(CLAIMS, {"rotation": table})[0].verdict is verdict
