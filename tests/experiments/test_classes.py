"""The papers' experiments on a user's own classes and features."""

import numpy as np
import pytest
from PIL import Image

from gputex.cli import main
from gputex.experiments import reproduce_oltp, reproduce_ulbpm, robustness, ulbpm
from gputex.experiments.folder import open_classes
from gputex.experiments.ulbpm.stand_ins import stand_in_probabilities
from gputex.synthetic import textures
from tests.learning.quick import no_workers  # noqa: F401

pytestmark = pytest.mark.usefixtures("no_workers", "few_samples")
TWICE = {"steps": {"repeats": 2}}
PLUGIN = """
import numpy as np
from gputex.patterns import Pattern, rules, tables

class Rank(Pattern, name="rank"):
    def _rule(self, dtype):
        return rules.Binary(size=9, reach=1, table=tables.rings(2).sum(1).astype(np.uint8))
"""


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """One quick classifier in the place of all four."""

    def nearest(name, *problem, seed):
        return stand_in_probabilities("IBk", *problem)

    monkeypatch.setattr(ulbpm, "stand_in_probabilities", nearest)


def save(folder, images):
    for name, pixels in images.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, pixels) if path.suffix == ".npy" else Image.fromarray(pixels).save(path)
    return folder


def photos(sides, kinds=("weave", "cells")):
    return {
        f"{kind}/{seed}.png": textures(max(shape), seed)[kind][: shape[0], : shape[1]]
        for seed, shape in enumerate(sides)
        for kind in kinds
    }


def squares(folder, side, most=100, **options):
    with open_classes(folder, 0, options) as opened:
        return opened.squares(side, most)


def test_a_plugin_gets_a_row_and_a_test_against_every_baseline(tmp_path, capsys):
    save(tmp_path / "in", photos([(40, 40), (34, 80), (90, 50), (36, 36)]))
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "quick.toml").write_text("steps.repeats = 2")
    words = "--plugin {0}/mine.py reproduce oltp --features rank,riu2:radius=6 --classes {0}/in "
    words += "-o {0}/out --choices {0}/quick.toml --device cpu"
    with pytest.raises(SystemExit) as stop:
        main([word.format(tmp_path) for word in words.split()])
    out, error = capsys.readouterr()
    assert stop.value.code == 0 and "beyond the noise" in out
    assert (
        "The tiles are 24×24" in error and "riu2:radius=6 does not fit in samples of 10×10" in out
    )

    page = (tmp_path / "out/oltp_report.html").read_text("utf-8")
    assert 'class="paper"' not in page and "Which claims" not in page and "from 8 of the 8" in page
    for name in [
        "table4",
        "fig4",
        "table5",
        "fig6",
        "table6",
        "table7",
        "fig8",
        "fig9",
        "fig10",
        "speed",
    ]:
        assert '"rank"' in (tmp_path / f"out/oltp_{name}.csv").read_text("utf-8")
    leads = (tmp_path / "out/oltp_leads.csv").read_text("utf-8")
    assert all(f'"rank","{name}"' in leads for name in ("TS", "LBP", "LTP", "OLTP"))


def test_classes_that_only_a_leak_could_tell_apart_stay_at_chance(tmp_path):
    """Each image repeats a pattern of its own, which has nothing to do with its class."""
    rng = np.random.default_rng(0)
    patterns = rng.integers(0, 256, (40, 4, 4), np.uint8)
    save(tmp_path, {f"{k % 2}/{k}.png": np.tile(own, (12, 12)) for k, own in enumerate(patterns)})
    oltp = reproduce_oltp(classes=tmp_path, tile=16, choices=TWICE, device="cpu").measurements
    for table in ("table4", "fig6", "table6", "table7", "fig8"):
        assert np.mean(list(oltp[table].runs.values())) == pytest.approx(50, abs=12)
    found = reproduce_ulbpm(classes=tmp_path, tile=24, device="cpu").measurements["averages"]
    rates = found.where(measure="rate (%)").runs
    assert np.mean(list(rates.values())) == pytest.approx(50, abs=15)


@pytest.mark.parametrize("seed", range(3))
def test_no_image_copy_or_group_is_on_both_sides(tmp_path, seed):
    """Each image's lowest grey level names its patient, and two images a class are copies."""
    rng, images = np.random.default_rng(seed), {}
    for patient, shot in np.ndindex(8, 2):
        pixels = rng.integers(50, 256, (16 * rng.integers(1, 4), 32), np.uint8)
        pixels[::16, ::16] = patient
        images[f"{patient % 2}/p{patient}_{shot}.png"] = pixels
    grouped = squares(save(tmp_path / "groups", images), 16, match=r"p(?P<group>\d)")
    copies = {f"{name[:5]}{copy}.png": each for name, each in images.items() for copy in "ab"}
    for samples in grouped, squares(save(tmp_path / "copies", copies), 16):
        patients = samples.pictures[:, 0, 0]
        for train, test in [samples.halves(rng), *samples.folds(4, seed)]:
            assert set(patients[train]).isdisjoint(patients[test])
            assert set(samples.labels[train]) == set(samples.labels[test]) == {0, 1}
        assert len(set(samples.units(np.arange(len(patients))))) == 8


def test_squares_are_spread_over_the_images_and_hold_only_data(tmp_path):
    rng, images = np.random.default_rng(0), {}
    for label, number in np.ndindex(2, 5):
        pixels = number + rng.random((64 if number else 256,) * 2)
        pixels[:3] = np.nan
        images[f"{label}/{number}.npy"] = pixels
    samples = squares(save(tmp_path, images), 16, most=20)
    assert np.isfinite(samples.pictures).all() and np.bincount(samples.labels).tolist() == [20, 20]
    assert np.bincount(samples.pictures[:, 0, 0].astype(int)).max() <= 12


def test_an_own_feature_is_treated_as_the_papers_are(tmp_path):
    save(tmp_path, photos([(48, 48)] * 3, ("grain", "gravel", "cells")))
    results = reproduce_ulbpm(classes=tmp_path, features="ulbpm,lbpv", tile=12, device="cpu")
    tables = results.measurements
    assert results.facts["Repeats"].startswith("3 folds") and not results.claims
    assert tables["feature1"].runs == tables["table1"].runs
    for name in ("averages", "rotation", "noise"):
        leads = tables[f"{name}_leads"].where(method="ulbpm", baseline="ULBPM")
        assert {(*each.lead, each.outcome) for each in leads.comparisons.values()} == {
            (0, 0, 0, 1, "within noise")
        }
    assert tables["leads"].labels("method") == ["ulbpm", "lbpv"]


def test_deeper_pixels_get_a_threshold_and_a_range_to_match(tmp_path):
    images = photos([(40, 40)] * 2)
    for pixels in images.values():
        pixels[0], pixels[1] = 0, 255
    deep = {name: pixels.astype(np.uint16) * 256 for name, pixels in images.items()}
    options = {"features": "glcm", "choices": TWICE, "device": "cpu"}
    found = reproduce_oltp(classes=save(tmp_path, deep), **options)
    assert "ltp:threshold=1280" in found.facts["Methods"]
    assert "glcm is glcm:low=0:high=65280" in found.facts["Methods"]
    with pytest.raises(ValueError, match="8-bit and others deeper"):
        reproduce_oltp(classes=save(tmp_path, {"weave/shallow.png": images["weave/0.png"]}))


def test_odd_files_are_named_and_the_rest_are_used(tmp_path):
    images = photos([(64, 64)] * 2) | {"cells/thumbnail.png": textures(9)["cells"]}
    save(tmp_path, images | {"average/only.png": textures(128)["bricks"]})
    (tmp_path / "weave/broken.png").write_text("text")
    results = reproduce_ulbpm(classes=tmp_path, device="cpu")
    notes = " ".join(results.notes)
    assert not results.complete and "tiles of 64×64" in results.facts["Repeats"]
    assert "thumbnail.png" in notes and "broken.png" in notes and "flatters them: average" in notes
    textures_named = results.measurements["table1"].labels("texture")
    assert textures_named == ["average (class)", "cells", "weave", "average"]
    assert results.measurements["leads"].labels("method") == ["ULBPM"]


@pytest.mark.parametrize("run", [reproduce_oltp, reproduce_ulbpm])
def test_a_class_that_cannot_be_split_is_named(tmp_path, run):
    save(tmp_path, photos([(40, 40)] * 2) | {"lone/a.png": textures(40)["grain"]})
    with pytest.raises(ValueError, match="'lone' has too few different images"):
        run(classes=tmp_path, tile=26, device="cpu")


def test_pixels_that_go_negative_take_their_low_end_as_zero(tmp_path):
    images = {name.replace("png", "npy"): each for name, each in photos([(24, 24)] * 2).items()}
    for pixels in images.values():
        pixels[0] = 0
    shifted = {name: pixels.astype(np.int16) - 1000 for name, pixels in images.items()}
    plain, signed = (
        reproduce_oltp(classes=save(tmp_path / name, own), choices=TWICE, device="cpu")
        for name, own in (("plain", images), ("signed", shifted))
    )
    assert "OLTP is oltp:zero=-1000" in signed.facts["Methods"]
    assert signed.tables["table3"] == plain.tables["table3"]


@pytest.mark.parametrize("run", [reproduce_ulbpm, robustness])
def test_a_manifest_stands_in_for_the_folder(tmp_path, run):
    rng, lines = np.random.default_rng(0), ["image,label"]
    for number in range(10):
        Image.fromarray(rng.integers(0, 256, (24, 24), "u1")).save(tmp_path / f"{number}.png")
        lines.append(f"{number}.png,{'oak' if number % 2 else 'elm'}")
    (tmp_path / "list.csv").write_text("\n".join(lines))
    assert run(manifest=tmp_path / "list.csv", device="cpu").facts["Classes"] == "elm, oak"
