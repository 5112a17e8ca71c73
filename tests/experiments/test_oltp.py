import numpy as np
import pytest
from PIL import Image
from scipy.stats import chi2_contingency

from gputex import augment
from gputex.experiments import reproduce_oltp
from gputex.experiments.claims import Verdict
from gputex.experiments.measurements import Table
from gputex.experiments.oltp import labels, tiles, windows
from gputex.experiments.oltp.setting import Setting
from gputex.experiments.plates import ANGLES, Plates, read_choices
from gputex.experiments.results import Run
from gputex.patterns.rules import SQUARE
from gputex.synthetic import textures
from gputex.texture.counts import histogram

ONCE = {"steps": {"repeats": 1}}


def measure(part, images, device="cpu", seed=0):
    setting = Setting(Run(seed, device), read_choices(ONCE)["steps"])
    return {table.name: table for table in part(setting, images) if isinstance(table, Table)}


def pictures(side, count=3):
    return {name: [image] for name, image in list(textures(side).items())[:count]}


def test_table_3_counts_uniform_rings_under_oltps_thresholds_without_the_black_band():
    image = textures(64)["grain"]
    centre = image[1:-1, 1:-1].astype(int)
    ring = np.array([np.roll(image, (-y, -x), (0, 1))[1:-1, 1:-1] for y, x in SQUARE], int)
    digits = np.sign((20 * ring > 21 * centre) * 1 - (20 * ring < 19 * centre))
    uniform = (digits != np.roll(digits, 1, axis=0)).sum(axis=0) <= 3
    table = measure(labels.shares, {"grain": [np.pad(image, ((0, 9), (0, 0)))]})["table3"]
    assert table.runs["grain", "uniform"] == pytest.approx([100 * uniform.mean()])
    assert table.runs["grain", "optimal"] < table.runs["grain", "uniform"]


def test_table_4_equals_copied_windows_and_scipys_g(monkeypatch, device):
    monkeypatch.setattr(windows, "RESIZED", 16)
    monkeypatch.setattr(windows, "WINDOWS", (10,))
    images = {name: [textures(32, seed)["gravel"]] for seed, name in enumerate("ab")}
    plates = [augment.resize(image, 16) for (image,) in images.values()]
    models = histogram(np.array(plates), "oltp")
    table = measure(windows.every_window, images, device)["table4_confusion"]

    def g(*pair):
        counts = np.array(pair)
        return chi2_contingency(counts[:, counts.any(axis=0)], False, "log-likelihood").statistic

    for name, plate in zip(images, plates, strict=True):
        padded = np.pad(plate, (5, 4), "reflect")
        samples = [histogram(padded[y : y + 10, x : x + 10], "oltp") for y, x in np.ndindex(16, 16)]
        chosen = [np.argmin([g(sample, model) for model in models]) for sample in samples]
        found = [table.runs[name, "10", model][0] for model in images]
        assert found == np.bincount(chosen, minlength=2).tolist()


def test_table_5_keeps_textures_and_angles_apart():
    images = {name: own * len(ANGLES) for name, own in pictures(96).items()}
    images["weave"][2] = images["cells"][0]
    table = measure(windows.rotation, images)["table5"]
    weave = [table.runs["LTP", "weave", angle][0] for angle in table.labels("angle")]
    assert weave == pytest.approx([100, 100, 0, 100, 100, 100, 80], abs=3)


def test_held_out_models_share_no_pixel_with_rotated_test_tiles():
    rng = np.random.default_rng(0)
    tested, angles = tiles._half(rng, 2, 16), rng.uniform(0, 360, (2, 16))
    unseen = tiles._unseen(256, tested, angles)
    assert 0.3 < unseen.mean() < 0.95

    # Poison each pixel that a test tile could touch, found by an independent route.
    plates = np.zeros((2, 256, 256))
    for plate, tile in np.argwhere(tested):
        turn = np.exp(-1j * np.radians(angles[plate, tile]))
        y, x = np.indices((64, 64)) - 31.5
        source = (x + 1j * y) / turn + (tiles._corners(256)[tile] + 45.5) @ (1j, 1)
        for down in (np.floor, np.ceil):
            for across in (np.floor, np.ceil):
                plates[plate, down(source.imag).astype(int), across(source.real).astype(int)] = 1
    turned = augment.rotate(tiles._surrounds(plates), angles, size=64)
    np.testing.assert_allclose(turned[tested], 1)
    assert not tiles._pick(turned, ~tested)[unseen].any()


def test_only_whole_plate_models_know_their_test_tiles():
    """Twenty plates of one noise can be told apart only by a model that has seen the answers."""
    plates = np.random.default_rng(0).integers(100, 140, (20, 1, 128, 128), np.uint8)
    table = measure(tiles.equalisation, dict(enumerate(plates)))["table6"]
    assert table.runs["whole plate", "LTP", "original"][0] > 50
    assert table.runs["other tiles", "LTP", "original"][0] < 20


def test_noise_hurts_clean_models_most():
    table = measure(tiles.noise, pictures(256, 6))["table7"]
    noisy, clean = (
        table.runs[f"{kind}, other tiles", "LTP", "5"][0] for kind in ("noisy", "clean")
    )
    assert noisy > 90 and clean < 60


@pytest.mark.parametrize("part", [labels.small_noise, windows.rotation, tiles.equalisation])
def test_the_seed_decides_the_results_and_the_device_does_not(part, device):
    turns = len(ANGLES) if part is windows.rotation else 1
    images = {name: [textures(128, seed)["gravel"]] * turns for seed, name in enumerate("ab")}
    first = measure(part, images)
    assert measure(part, images, device) == first
    assert measure(part, images, seed=1) != first


def test_missing_scans_leave_parts_out_or_uncompared(tmp_path, save_scans, caplog):
    save_scans(tmp_path, "D20.gif", "D12.tif", "1.1.12.tiff")
    results = reproduce_oltp(tmp_path, choices=ONCE, device="cpu")
    assert not results.complete
    assert "Left out for lack of scans: Table 4, Fig. 4, Table 5" in caplog.text
    assert set(results.tables) == {"fig3", "table3", "table6", "table7", "fig8", "fig9", "fig10"}
    assert results.tables["table3"]["paper"].to_pylist() == [62, 60, 52, 51]
    assert "paper" not in results.tables["table6"].column_names
    for claim in results.claims:
        ran = any(part in claim.text for part in ("Table 3", "Fig. 9", "Fig. 10"))
        assert (claim.verdict is Verdict.UNTESTED) != ran


def test_the_public_scans_are_all_found_and_give_the_recorded_table_4(data):
    plates = Plates(data)
    album, _, rotated = map(plates.load, ("plates", "table3", "rotated"))
    assert (plates.missing, len(album)) == ({}, 20)
    with Image.open(data / "rotated/wood.030.tiff") as scan:
        np.testing.assert_array_equal(rotated["wood"][1], scan)
    four = {name: album[name] for name in ("canvas", "brick", "water", "wood")}
    table = measure(windows.every_window, four)["table4"]
    averages = [table.runs["average", side][0] for side in ("10", "20", "30")]
    assert averages == pytest.approx([67.9, 83.4, 87.3], abs=0.1)
