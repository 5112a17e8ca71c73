import numpy as np
import pytest
from PIL import Image
from scipy.stats import chi2_contingency
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gputex import augment, features, g_statistic
from gputex.experiments import reproduce_oltp
from gputex.experiments.choices import read_choices
from gputex.experiments.claims import Verdict
from gputex.experiments.measurements import Table
from gputex.experiments.methods import one_feature
from gputex.experiments.oltp import labels, tiles, windows
from gputex.experiments.oltp.matching import Matcher, lowest_g
from gputex.experiments.oltp.setting import Setting
from gputex.experiments.plates import ANGLES, Plates
from gputex.experiments.results import Run
from gputex.experiments.samples import Samples
from gputex.patterns.rules import SQUARE
from gputex.synthetic import textures
from gputex.texture.counts import histogram

ONCE = {"steps": {"repeats": 1}}
POOLED, NEAREST = "one per texture", "nearest tile"


def measure(part, *inputs, device="cpu", seed=0, own=None, choices=ONCE):
    eight_bit = np.zeros((1, 1, 1), np.uint8)
    setting = Setting(Run(seed, device), read_choices(choices), own, eight_bit, 64)
    return {table.name: table for table in part(setting, *inputs) if isinstance(table, Table)}


def plates_of(pictures):
    return Samples.of_plates({str(name): picture for name, picture in pictures.items()}, 640)


def gravels(side, count=2):
    """Plates that are hard to tell apart, so that accuracies depend on every detail."""
    return plates_of({seed: textures(side, seed)["gravel"] for seed in range(count)})


def g(*pair):
    counts = np.array(pair)
    return chi2_contingency(counts[:, counts.any(axis=0)], False, "log-likelihood").statistic


def test_table_3_counts_uniform_rings_under_oltps_thresholds():
    image = textures(64)["grain"]
    centre = image[1:-1, 1:-1].astype(int)
    ring = np.array([np.roll(image, (-y, -x), (0, 1))[1:-1, 1:-1] for y, x in SQUARE], int)
    digits = np.sign((20 * ring > 21 * centre) * 1 - (20 * ring < 19 * centre))
    uniform = (digits != np.roll(digits, 1, axis=0)).sum(axis=0) <= 3
    table = measure(labels.shares, {"grain": image[None]})["table3"]
    assert table.runs["grain", "uniform"] == pytest.approx([100 * uniform.mean()])
    assert table.runs["grain", "optimal"] < table.runs["grain", "uniform"]


def test_table_4_equals_copied_windows_and_scipys_g(monkeypatch, device):
    monkeypatch.setattr(windows, "WINDOWS", (10,))
    plates = gravels(16)
    models = histogram(plates.pictures, "oltp")
    table = measure(windows.every_window, {"album": plates}, device=device)["table4_confusion"]
    for name, plate in zip(plates.classes, plates.pictures, strict=True):
        padded = np.pad(plate, (5, 4), "reflect")
        samples = [histogram(padded[y : y + 10, x : x + 10], "oltp") for y, x in np.ndindex(16, 16)]
        chosen = [np.argmin([g(sample, model) for model in models]) for sample in samples]
        found = [table.runs["album", "10", name, model][0] for model in plates.classes]
        assert found == np.bincount(chosen, minlength=2).tolist()


def test_table_5_keeps_textures_and_angles_apart():
    plates = plates_of(dict(list(textures(96).items())[:3]))
    turned = np.repeat(plates.pictures[:, None], len(ANGLES), axis=1)
    turned[0, 2] = plates.pictures[2]
    table = measure(windows.rotation, plates, turned)["table5"]
    weave = [table.runs["LTP", "weave", angle][0] for angle in table.labels("angle")]
    assert weave == pytest.approx([100, 100, 0, 100, 100, 100, 80], abs=3)


@pytest.mark.parametrize("test_all", [False, True])
def test_both_readings_of_the_models_equal_loops_over_scipys_g(test_all):
    plates = gravels(64, 3)
    grid, matcher = tiles.Tiles(plates, 16, test_all), Matcher(one_feature("oltp"), "cpu")
    trial, rows = grid.trial(np.random.default_rng(0)), matcher.describe(grid.cut(plates.pictures))
    corners = [(16 * y, 16 * x) for y, x in np.ndindex(4, 4)]
    counts = histogram(
        [p[y : y + 16, x : x + 16] for p in plates.pictures for y, x in corners], "oltp"
    )
    assert len(trial.tested) == (48 if test_all else 24)

    pooled, by_pool, by_tile = counts.reshape(3, 16, -1).sum(axis=1), [], []
    for tested in trial.tested:
        others = [k for k in range(48) if k != tested and (test_all or k not in trial.tested)]
        by_pool.append(np.argmin([g(counts[tested], model) for model in pooled]))
        by_tile.append(min(others, key=lambda k: g(counts[tested], counts[k])) // 16)
    for reading, named in ((POOLED, by_pool), (NEAREST, by_tile)):
        scores, _ = grid.score(matcher, rows, rows, trial, reading)
        assert 0 < scores.mean() < 100
        assert scores.tolist() == (100 * (named == trial.tested // 16)).tolist()


@pytest.mark.parametrize("seed", range(6))
def test_the_shortlist_never_loses_the_lowest_g(seed):
    rng = np.random.default_rng(seed)
    bins, total = rng.integers(3, 80), rng.integers(20, 4000)
    shares = rng.dirichlet(np.full(bins, rng.choice([0.05, 1, 50])), 300)
    samples, models = np.split(rng.multinomial(total, shares), [100])
    if seed == 0:
        models[::2] *= 9  # the bounds do not hold for unequal totals
    every = g_statistic(samples, models)
    found = np.take_along_axis(every, lowest_g(samples, models, 2, "cpu"), axis=1)
    np.testing.assert_allclose(found, np.sort(every)[:, :2], atol=1e-8)


def test_features_that_are_no_histograms_are_matched_as_scikit_learn_does():
    matcher = Matcher(one_feature("glcm:levels=16"), "cpu")
    plates = gravels(128, 3)
    stack, truth = tiles.Tiles(plates, 16).cut(plates.pictures), np.repeat(range(3), 32)
    train, test = features(stack[::2], "glcm:levels=16"), features(stack[1::2], "glcm:levels=16")
    for models, theirs in (
        (matcher.each_a_model(train, truth), KNeighborsClassifier(1)),
        (matcher.pooled(np.split(train, 3)), NearestCentroid()),
    ):
        expected = make_pipeline(StandardScaler(), theirs).fit(train, truth).predict(test)
        assert matcher.classify(test, models).tolist() == expected.tolist()


def test_only_one_model_for_a_plate_knows_its_test_tiles():
    """Twenty plates of one noise can be told apart only by a model that has seen the answers."""
    plates = np.random.default_rng(0).integers(100, 140, (20, 128, 128), np.uint8)
    table = measure(tiles.equalisation, plates_of(dict(enumerate(plates))), 64)["table6"]
    assert table.runs[POOLED, "LTP", "original"][0] > 50
    assert table.runs[NEAREST, "LTP", "original"][0] < 20


def test_noise_hurts_clean_models_most_and_100_decibels_is_none():
    tables = measure(tiles.noise, plates_of(textures(256)), 64)
    noisy, clean = tables["table7"].runs, tables["table7_clean"].runs
    heavy = ("variance ratio", NEAREST, "LTP", "5")
    assert noisy[heavy][0] > 90 and clean[heavy][0] < 60
    tables = measure(tiles.noise, gravels(128, 4), 16)
    noisy, clean = tables["table7"].runs, tables["table7_clean"].runs
    for snr, are_equal in (("decibels", True), ("variance ratio", False)):
        cells = [cell for cell in noisy if (cell[0], cell[-1]) == (snr, "100")]
        assert all(noisy[cell] == clean[cell] for cell in cells) == are_equal


def test_a_reading_alone_gives_what_it_gives_beside_the_others():
    one = ONCE | {"readings": {"snr": "decibels", "models": NEAREST}}
    alone = measure(tiles.noise, gravels(64), 16, choices=one)["table7"].runs
    every = measure(tiles.noise, gravels(64), 16)["table7"].runs
    assert alone == {
        cell: runs for cell, runs in every.items() if cell[:2] == ("decibels", NEAREST)
    }


def test_an_own_feature_is_treated_as_the_papers_and_changes_no_other_row():
    plain = measure(tiles.equalisation, gravels(96), 32)["table6"]
    added = measure(tiles.equalisation, gravels(96), 32, own="oltp,ulbpm")["table6"]
    assert added.labels("method") == ["LBP", "LTP", "OLTP", "oltp", "ulbpm"]
    assert added.where(method="oltp").runs == plain.where(method="OLTP").runs
    assert plain.runs.items() <= added.runs.items()


def test_the_seed_decides_the_results_and_the_device_does_not(device):
    plates = gravels(96)
    turned = np.repeat(plates.pictures[:, None], len(ANGLES), axis=1)
    for part in (
        (labels.small_noise, plates),
        (windows.rotation, plates, turned),
        (
            tiles.equalisation,
            plates,
            32,
        ),
    ):
        first = measure(*part)
        assert measure(*part, device=device) == first
        assert measure(*part, seed=1) != first


def test_missing_scans_leave_parts_out_or_uncompared(tmp_path, save_scans, caplog):
    pictures = save_scans(tmp_path, "D20.gif", "D12.tif")
    Image.fromarray(np.pad(pictures[0], ((0, 30), (0, 0)))).save(tmp_path / "1.1.11.tiff")
    results = reproduce_oltp(tmp_path, choices=ONCE, device="cpu")
    assert not results.complete
    assert "Left out for lack of scans: Table 4, Fig. 4, Table 5" in caplog.text
    assert {"table4", "fig4", "table5", "fig6"}.isdisjoint(results.tables)
    shares = results.tables["table3"].to_pydict()
    assert shares["paper"] == [62, 60, 44, 42]
    assert shares["measured"][:2] == shares["measured"][2:]  # the black band does not count
    assert "paper" not in results.tables["table6"].column_names
    for claim in results.claims:
        ran = any(part in claim.text for part in ("Table 3", "Fig. 9", "Fig. 10", "§"))
        assert (claim.verdict is Verdict.UNTESTED) != ran


def test_a_set_of_scans_that_is_missing_is_not_tested(tmp_path, save_scans, few_samples):
    save_scans(tmp_path, "D20.gif", "1.1.12.tiff", "1.1.08.tiff", "1.1.09.tiff")
    results = reproduce_oltp(tmp_path, choices=ONCE, device="cpu")
    assert results.measurements["table4"].paper["SIPI", "OLTP", "average", "10"] == 97.62
    for claim in results.claims:
        if "Table 4" in claim.text:
            album, sipi = claim.outcomes
            assert album.verdict is Verdict.UNTESTED is not sipi.verdict


def test_the_public_scans_are_all_found_and_give_the_recorded_tables(data):
    plates = Plates(data)
    album, _, rotated = map(plates.load, ("plates", "table3", "rotated"))
    assert (plates.missing, len(album)) == ({}, 20)
    with Image.open(data / "rotated/wood.030.tiff") as scan:
        np.testing.assert_array_equal(rotated["wood"][1], scan)
    four = {
        name: augment.resize(album[name][0], 256) for name in ("canvas", "brick", "water", "wood")
    }
    table = measure(windows.every_window, {"album": plates_of(four)})["table4"]
    averages = [table.runs["album", "OLTP", "average", side][0] for side in ("10", "20", "30")]
    assert averages == pytest.approx([67.9, 83.4, 87.3], abs=0.1)

    whole = plates_of({name: image for name, (image,) in album.items()})
    table = measure(tiles.equalisation, whole, 64)["table6"]
    original = [table.runs[reading, "OLTP", "original"][0] for reading in (POOLED, NEAREST)]
    assert original == pytest.approx([84.4, 97.8], abs=1.5)
