"""A study's end: what ``evaluate`` recommends and writes, and models that learn from a table."""

import csv
import shlex
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from gputex.learning.model import load_model
from gputex.synthetic import textures
from tests.cli.files import table, write
from tests.learning.quick import few_patches, no_workers  # noqa: F401

pytestmark = pytest.mark.usefixtures("few_patches", "no_workers")

BLIND = "gray:levels=2:low=300:high=400"
"""Features that are the same for every 8-bit image."""


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    for name in ("draw_confusion", "draw_mistakes"):
        monkeypatch.setattr(f"gputex.learning.evaluation_files.{name}", lambda *_: None)


def rows(name):
    with Path("evaluation", name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def two_classes(count, folder="in/{kind}/{k}.tif", side=32):
    for k in range(count):
        for kind in ("gravel", "weave"):
            write(folder.format(kind=kind, k=k), textures(side, k)[kind])


def advice(out):
    """Return what is recommended, and the command without its first word."""
    which, _, line = out.partition("To train ")[2].splitlines()[0].partition(": gputex ")
    return which, line


@pytest.mark.parametrize(
    ("count", "tile", "which", "verdict"),
    [
        (3, "", "rank 2", "by 50.0 points, which may be chance, so keep the first choice."),
        (3, "--tile 8", "rank 2", "may be chance"),  # more tiles are not more images
        (8, "", "the best", "by 50.0 points, which is beyond the noise."),
        (1, "--tile 6", "the best", "beyond the noise"),  # each band is a unit
    ],
)
def test_a_rival_is_recommended_only_beyond_the_noise(gputex, count, tile, which, verdict):
    for k in range(count):
        for shade in (0, 128):
            noise = np.random.default_rng([k, shade]).integers(99, size=(32, 32))
            write(f"in/{shade}/{k}.tif", (shade + noise).astype(np.uint8))
    sets = f"--features {BLIND} --features gray:levels=2 --classifier lda"
    status, out, _ = gputex(f"evaluate in {sets} {tile}")
    assert (status, advice(out)[0], verdict in out) == (0, which, True)
    [chosen] = [row for row in rows("ranking.csv") if row["recommended"] == "true"]
    assert chosen["features"] == ("gray:levels=2" if which == "the best" else BLIND)
    assert chosen["features"] in shlex.split(advice(out)[1])
    wrong = len(rows("misclassified.csv")) / len(rows("predictions.csv"))
    assert float(chosen["accuracy"]) == pytest.approx(1 - wrong)


def test_the_default_is_kept_against_a_lucky_rival(gputex):
    for k in range(8):
        write(f"in/{k % 2}/{k}.tif", textures(24, k)["gravel"] // 4 * np.uint8(1 + 3 * (k % 2)))
    out = gputex("evaluate in --classifier kernel --folds 2")[1]
    assert "so keep the default." in out
    assert advice(out) == ("the default", "train in -o model.gputex")


def test_every_sample_is_predicted_once_and_the_auc_follows(gputex):
    for k in range(12):
        write(f"in/{'ab'[k % 2]}/{k}.tif", textures(32, k)["gravel"])
    out = gputex("evaluate in --features riu2 --classifier lda --tile 16 --folds 3")[1]
    found = rows("predictions.csv")
    assert len({(row["path"], row["y"], row["x"]) for row in found}) == len(found) == 48
    assert len({(row["path"], row["fold"]) for row in found}) == 12
    assert {row["fold"] for row in found} == {"1", "2", "3"}
    assert all(row["confidence"] == row[f"p_{row['predicted']}"] for row in found)
    auc = roc_auc_score([row["label"] == "b" for row in found], [float(r["p_b"]) for r in found])
    assert float(rows("ranking.csv")[0]["auc"]) == pytest.approx(auc)
    assert f"{auc:.3f}  lda" in out


def deep_channels(seed):
    """Three channels of different ranges, one of which goes negative."""
    planes = [textures(32, seed + 100 * c)["gravel"].astype(np.int16) for c in range(3)]
    return np.array([planes[0] * 9, planes[1] * 4 - 900, planes[2] + 50 * (seed % 2)])


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("--channel 1 --tile 16 --stride 8", "t.csv"),
        ("--channel 2,0 --keep 0:2000", "t.npz"),
        ("--wide --masks masks", "t.parquet"),
        ("--channel all --nodata 0", "t.arff"),
        ("--volume --axes ZYX", "t.parquet"),
    ],
)
def test_a_model_from_a_table_predicts_as_one_from_its_images(gputex, options, name):
    for folder, seeds in (("in", range(8)), ("new", range(8, 12))):
        for k in seeds:
            axes = {} if "volume" in options else {"imagej": True, "metadata": {"axes": "CYX"}}
            write(f"{folder}/{k % 2}/{k}.tif", deep_channels(k), photometric="minisblack", **axes)
            write(f"masks/{k % 2}/{k}.tif", np.arange(1, 3, dtype="u1").repeat(512).reshape(32, 32))
    features = "--features oltp,glcm:levels=8"
    assert gputex(f"extract in {options} {features},riu2 -o {name} --workers 1")[0] == 0
    found = []
    for source in (f"in {options}", name):
        status, out, _ = gputex(f"train {source} {features} -o m.gputex")
        assert status == 0
        masks = "--masks masks" if "masks" in options else ""
        assert gputex(f"predict m.gputex new {masks} -o p.parquet")[0] == 0
        found.append((table("p.parquet"), vars(load_model("m.gputex"))))
    (direct, direct_model), (stored, stored_model) = found
    assert stored == direct
    for key in direct_model.keys() - {"classifier", "segmenter", "pixel_type", "value_ranges"}:
        assert stored_model[key] == direct_model[key], key
    assert "cannot segment" in out
    assert "cannot segment" in gputex("segment m.gputex new/0/8.tif -o classes.png")[2]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("--tile 8", "leave out --tile"),
        ("--augment", "leave out --augment"),
        ("--channel 0", "leave out --channel"),
        ("--features oltp", "has no oltp"),
    ],
)
def test_a_table_is_not_measured_again(gputex, more, cause):
    stored = Path(__file__).parents[1] / "pipeline/format_2/table.csv"
    status, _, said = gputex(f"train {shlex.quote(str(stored))} {more} -o m.gputex")
    assert (status, cause in said) == (2, True)
