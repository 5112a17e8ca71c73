"""A study's end: what ``evaluate`` recommends and writes, and models that learn from a table."""

import csv
import shlex
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from gputex.learning.common.features import features_of
from gputex.learning.data.dataset import load_dataset
from gputex.learning.data.labelled import open_labelled
from gputex.learning.model import load_model
from gputex.synthetic import textures
from tests.cli.files import table, write
from tests.learning.quick import few_patches, no_workers  # noqa: F401
from tests.samples import assert_close
from tests.scans import noise, write_scan, write_series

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
            grain = np.random.default_rng([k, shade]).integers(99, size=(32, 32))
            write(f"in/{shade}/{k}.tif", (shade + grain).astype(np.uint8))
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
    assert any(stored_model["ranges"].zeros) != ("2,0" in options)
    for key in direct_model.keys() - {"classifier", "segmenter"}:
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


def patients(count=12):
    """Two scans of each, alike but no copies, whose outcome has nothing to do with them."""
    rng, lines = np.random.default_rng(0), ["path,Outcome,Patient,scan"]
    for k in range(count):
        for scan in "ab":
            write(f"in/p{k}{scan}.tif", (20 * k + rng.integers(9, size=(16, 16))).astype(np.uint8))
            lines.append(f"p{k}{scan}.tif,{('ill', 'well')[k % 2]},{k:03},{k}{scan}")
    Path("m.csv").write_text("\n".join(lines))
    Path("in/list.csv").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("made_with", "source"),
    [
        (None, "in --metadata m.csv --key path"),
        (None, "--manifest in/list.csv"),
        ("in -o t.csv", "t.csv --metadata m.csv"),
        ("in --metadata m.csv -o t.npz", "t.npz"),
        ("--manifest in/list.csv -o t.arff", "t.arff"),
        ("--manifest in/list.csv -o t.csv", "t.csv --metadata clinic.csv --key patient"),
        (r"in --match 'p(?P<Patient>\d+)' -o t.parquet", "t.parquet --metadata m.csv"),
    ],
)
def test_a_column_that_could_be_the_group_must_be_settled(gputex, made_with, source):
    patients()
    outcomes = "".join(f"{k:03},{('ill', 'well')[k % 2]}\n" for k in range(12))
    Path("clinic.csv").write_text(f"patient,outcome\n{outcomes}")
    if made_with:
        assert gputex(f"extract {made_with} --features gray:levels=64 --workers 1")[0] == 0
    stated = f"{source} --label outcome --features gray:levels=64 --classifier nearest"
    status, out, said = gputex(f"evaluate {stated}")
    assert (status, out, "with --group patient; if not, pass --group none" in said) == (2, "", True)
    assert gputex(f"train {stated} -o warned.gputex")[::2] == (0, said)
    for group, is_flattered in [("none", True), ("patient", False)]:
        status, out, said = gputex(f"evaluate {stated} --group {group}")
        assert (status, said) == (0, "")
        assert (float(rows("ranking.csv")[0]["accuracy"]) > 0.8) == is_flattered
        assert set(shlex.split(f"{stated} --group {group}")) <= set(shlex.split(advice(out)[1]))
    assert len({(row["group"], row["fold"]) for row in rows("predictions.csv")}) == 12
    assert gputex(advice(out)[1])[::2] == (0, "")
    out = gputex("predict model.gputex --manifest in/list.csv --label outcome -o p.csv")[1]
    assert "100.0% of the 24 rows" in out


def test_the_group_is_asked_for_before_any_image_is_read(gputex, monkeypatch):
    patients()
    monkeypatch.delattr("gputex.learning.data.labelled.make_plan")
    assert "--group none" in gputex("evaluate --manifest in/list.csv --label outcome")[2]


@pytest.mark.parametrize(
    ("values", "is_asked"),
    [("aaaaaaaa", False), ("abcdefgh", False), ("xxxxyyyy", False), ("aabcdefg", True)],
)
def test_only_a_shared_column_that_is_not_the_label_could_be_the_group(gputex, values, is_asked):
    two_classes(4, side=16)
    names = sorted(path.relative_to("in").as_posix() for path in Path("in").glob("*/*"))
    Path("m.csv").write_text(
        "path,site\n" + "\n".join(map(",".join, zip(names, values, strict=True)))
    )
    status, _, said = gputex("evaluate in --metadata m.csv --features riu2 --classifier lda")
    assert (status, "--group site" in said) == (2 * is_asked, is_asked)


def test_folders_that_are_not_the_classes_are_pointed_out(gputex):
    two_classes(4, "in/p{k}/{kind}.tif", 16)
    Path("m.csv").write_text(
        "path,label\n"
        + "".join(f"p{k}/{n}.tif,{n}\n" for k in range(4) for n in ("gravel", "weave"))
    )
    line = "evaluate in --metadata m.csv --features riu2 --classifier lda"
    more = gputex(line)[2].partition("every split with ")[2].strip().removesuffix(".")
    _, out, said = gputex(f"{line} {more}")
    assert ("and 4 groups" in out, said) == (True, "")


def test_a_table_remembers_that_there_is_no_group(gputex):
    patients()
    gputex("extract --manifest in/list.csv --label outcome --group none -o t.csv --workers 1")
    assert gputex("evaluate t.csv --classifier lda")[::2] == (0, "")
    assert "choose --label from label, outcome, patient" in gputex("evaluate t.csv --label age")[2]


def test_a_tables_copies_are_found_while_its_images_are_there(gputex):
    two_classes(3, "study/in/{kind}/{k}.tif")
    write("study/in/weave/deep.tif", textures(32, 0)["weave"].astype(np.uint16) * 200)
    gputex("extract study/in -o study/t.csv --features riu2,ltp:threshold=5 --workers 1")
    Path("study").rename("moved")
    _, out, said = gputex("evaluate moved/t.csv --classifier lda")
    assert ("Copies of other images: 1." in out, said) == (True, "")
    Path("moved/in").rename("gone")
    _, out, said = gputex("evaluate moved/t.csv --classifier lda")
    assert ("Copies of" in out, "Copies were not looked for" in said) == (False, True)
    assert "cannot check their bit depth" in gputex("train moved/t.csv -o m.gputex")[2]


def test_a_tables_dicom_series_are_joined_again_to_find_copies(gputex):
    for k in range(4):
        write_series(f"in/{k % 2}/{k}", noise(seed=k))
    write_scan("in/0/copy.nii", noise(seed=0))
    gputex("extract in --volume -o t.csv --features riu2 --workers 1")
    _, out, said = gputex("evaluate t.csv --classifier lda")
    assert ("Copies of other images: 1." in out, said) == (True, "")


def test_an_image_with_several_masks_stays_on_one_side(gputex):
    lines, left = ["image,mask,label"], np.tile(np.arange(64) < 32, (32, 1))
    write("left.tif", left.astype(np.uint8))
    write("right.tif", (~left).astype(np.uint8))
    for k in range(4):
        write(f"{k}.tif", np.hstack([textures(32, k)[kind] for kind in ("gravel", "weave")]))
        lines += [f"{k}.tif,left.tif,gravel", f"{k}.tif,right.tif,weave"]
    Path("list.csv").write_text("\n".join(lines))
    with open_labelled(None, manifest="list.csv") as labelled:
        data = load_dataset(labelled, "riu2")
        for [row], tiles in data.stacks():
            assert_close(features_of(tiles, data.columns, data.ranges, "cpu")[0], data.values[row])
    out = gputex("evaluate --manifest list.csv --features ulbp --classifier lda")[1]
    found = rows("predictions.csv")
    assert [row["mask"] for row in found] == ["left.tif", "right.tif"] * 4
    assert len({(row["path"], row["fold"]) for row in found}) == 4
    assert gputex(advice(out)[1])[0] == 0
    assert "100.0% of the 8 rows" in gputex("predict model.gputex --manifest list.csv -o p.csv")[1]


@pytest.mark.parametrize("line", ["evaluate", "train -o m.gputex", "predict m.gputex -o p.csv"])
def test_a_command_with_no_images_says_how_to_give_them(gputex, line):
    status, _, said = gputex(line)
    assert (status, "--manifest" in said) == (2, True)


@pytest.mark.parametrize("wide", ["", "--wide"])
def test_a_tables_model_joins_the_files_of_channels_again(gputex, wide):
    for k in range(8):
        for name, plane in zip(("dapi", "gfp"), deep_channels(k), strict=False):
            write(f"in/{k % 2}/{k}_{name}.tif", plane)
    options = r"--match '_(?P<channel>[a-z]+)\.' --features oltp,glcm:levels=8"
    assert gputex(f"extract in {options} {wide} -o t.csv --workers 1")[0] == 0
    found = []
    for source in (f"in {options}", "t.csv"):
        assert gputex(f"train {source} -o m.gputex")[0] == 0
        assert gputex("predict m.gputex in -o p.parquet")[0] == 0
        found.append(table("p.parquet"))
    assert (found[0], len(found[1]["path"])) == (found[1], 8)
