"""Learning from flat folders, groups, objects, channels and tables, and segmenting folders."""

import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from pyarrow import csv

import gputex as library
from gputex.files.read import read_image
from gputex.learning.common.features import features_of
from gputex.learning.data.dataset import load_dataset
from gputex.learning.data.labelled import open_labelled
from gputex.learning.evaluation import evaluate
from gputex.learning.prediction import predict
from gputex.synthetic import textures
from tests.cli.files import table, write
from tests.cli.test_slides import save_tiff

QUICK = "--features ulbp --classifier lda"
KINDS = ("cells", "grain", "weave")
BY_NAME = "--match '^(?P<label>[a-z]+)_'"


def accuracy():
    return csv.read_csv("evaluation/ranking.csv")["accuracy"][0].as_py()


def flat_folder():
    for seed in range(3):
        for kind in KINDS:
            write(f"in/{kind}_{seed}.tif", textures(64, seed)[kind])


def specimens():
    """Six textures, each in four pictures. The classes mean nothing, unless a specimen leaks."""
    for seed in range(4):
        for k, (name, pixels) in enumerate(textures(64, seed).items()):
            write(f"in/{'ab'[k % 2]}/{name}/{seed}.tif", pixels)


def cells():
    """In each field the odd objects are woven in channel 1, and the even ones grainy."""
    labels = np.kron(
        np.arange(1, 10).reshape(3, 3), np.pad(np.ones((20, 22), int), ((2, 2), (1, 1)))
    )
    lines = ["path,object,label"]
    for seed in range(3):
        made = textures(72, seed)
        planes = [made["gravel"], np.where(labels % 2, made["weave"], made["grain"])]
        write(f"in/f{seed}.ome.tif", np.uint16(planes) * 9, metadata={"axes": "CYX"})
        write(f"in/f{seed}_mask.tif", labels.astype("u1"))
        lines += [f"f{seed},{k},{['even', 'odd'][k % 2]}" for k in range(1, 9)]
    Path("m.csv").write_text("\n".join(lines))


def test_a_flat_folder_is_learnt_from_its_names(gputex):
    flat_folder()
    write("in/1.tif", textures(64, 9)["weave"])
    status, out, said = gputex(f"evaluate in {BY_NAME} {QUICK}")
    assert (status, accuracy(), "1 file: 1.tif" in said) == (0, 1, True)
    command = out.partition("best: gputex ")[2].splitlines()[0]
    assert shlex.split(BY_NAME) == shlex.split(command)[2:4]
    assert gputex(command)[0] == 0
    assert "100.0% of the 9 rows" in gputex(f"predict model.gputex in -o t.parquet {BY_NAME}")[1]
    assert table()["predicted"][0] == "weave"
    assert gputex(f"robustness in {BY_NAME} --features riu2")[0] == 0
    assert "--match a group, or --metadata a column" in gputex("train in -o m.gputex")[2]


@pytest.mark.parametrize("source", ["in", "t.parquet", "t.csv", "t.npz", "t.arff"])
def test_groups_keep_a_specimen_from_flattering_the_score(gputex, source):
    specimens()
    if source != "in":
        gputex(f"extract in -o {source} --features ulbp,oltp --tile 32")
    line = f"evaluate {source} --features ulbp --classifier nearest"
    said = gputex(line)[2]
    assert accuracy() > 0.9
    advice = said.partition("every split with ")[2].strip().removesuffix(".")
    status, out, said = gputex(f"{line} {advice}")
    assert (status, "and 6 groups, 3 folds" in out, said) == (0, True, "")
    assert accuracy() < 0.7
    assert "too few groups" in gputex(f"{line} --match '^(?P<group>.)'")[2]


def test_a_table_scores_as_its_images_do(gputex):
    flat_folder()
    Path("m.csv").write_text(
        "file;Label\n" + "".join(f"{k}_{n};={k}\n" for k in KINDS for n in "012")
    )
    options = "--tile 16 --metadata m.csv --features riu2"
    gputex(f"evaluate in {options}")
    direct = Path("evaluation/ranking.csv").read_text()
    gputex(f"extract in -o t.csv {options}")
    Path("in").rename("gone")
    status, out, _ = gputex("evaluate t.csv")
    assert (status, Path("evaluation/ranking.csv").read_text()) == (0, direct)
    assert "gputex train t.csv --features riu2" in out
    assert not Path("evaluation/misclassified.png").exists()
    for more, cause in [("--tile 8", "leave out --tile"), ("--features oltp", "has no oltp")]:
        assert cause in gputex(f"evaluate t.csv {more}")[2]
    assert "not a table from" in gputex("evaluate m.csv")[2]
    Path("t.csv").write_text(Path("t.csv").read_text().replace(",", ";"))
    assert "has been edited" in gputex("evaluate t.csv")[2]


def test_objects_are_learnt_and_predicted_from_all_their_channels(gputex):
    cells()
    options = "--masks in --metadata m.csv --channel all"
    status, out, said = gputex(f"train in -o m.gputex {options}")
    assert (status, "24 objects in 3 images" in out, "3 of 27 rows have no label" in said) == (
        0,
        True,
        True,
    )
    assert "--masks" in gputex("predict m.gputex in -o t.parquet")[2]
    assert "2 channels" in gputex("predict m.gputex in -o t.parquet --masks in --channel 0")[2]
    assert gputex("predict m.gputex in -o t.parquet --masks in")[0] == 0
    assert table()["predicted"] == (["odd", "even"] * 5)[:9] * 3
    assert set(table()["area"]) == {440}
    assert gputex(f"robustness in {options} --features ulbp")[0] == 0
    gputex(f"evaluate in {options} {QUICK}")
    assert accuracy() == 1
    gputex(f"evaluate in --masks in --metadata m.csv --channel 0 {QUICK}")
    assert accuracy() < 0.8
    assert "object" in Path("evaluation/misclassified.csv").read_text()
    gputex(f"evaluate in --masks in --metadata m.csv --wide {QUICK}")
    assert accuracy() == 1
    for wide in ("", "--wide"):
        gputex(f"extract in -o u.npz {options} --features ulbp {wide} --overwrite")
        assert "24 objects" in gputex("evaluate u.npz --classifier lda")[1]
        assert accuracy() == 1


@pytest.mark.parametrize("tile", [None, 32])
def test_objects_are_read_again_as_they_were_measured(gputex, tile):
    cells()
    with open_labelled("in", masks="in", metadata="m.csv", channel="1,0") as layout:
        data = load_dataset(layout, "oltp,glcm:levels=8", tile)
        for rows, tiles in data.stacks():
            assert_allclose(
                features_of(tiles, data.columns, data.ranges, "cpu"), data.values[rows], 1e-9, 1e-9
            )


def test_a_model_reads_slides_as_it_was_trained(gputex):
    Path("in").mkdir()
    save_tiff("in/a.tif")
    write("in/a_mask.tif", np.kron([[1, 2]], np.ones((32, 24), "u1")).astype("u1"))
    Path("m.csv").write_text("object,label\n1,left\n2,right")
    options = {"masks": "in", "metadata": "m.csv", "mpp": 0.5, "tissue": True, "channel": "eosin"}
    model, data = library.train("in", "glcm:levels=8", tile=32, **options)
    for rows, tiles in data.stacks():
        assert_allclose(
            features_of(tiles, data.columns, data.ranges, "cpu"), data.values[rows], 1e-9, 1e-9
        )
    model.save("m.gputex")
    assert gputex("predict m.gputex in --masks in -o t.parquet")[0] == 0
    assert table()["x"] == [256, 320, 384, 448, 512] * 4
    gputex("predict m.gputex in --masks in -o t.parquet --level 0")
    assert len(table()["x"]) == 80


@pytest.mark.parametrize("how", ["m.gputex", "--clusters 3"])
def test_a_folder_is_segmented_into_the_same_classes(gputex, how):
    flat_folder()
    gputex(f"train in -o m.gputex {BY_NAME} {QUICK}")
    made = textures(128, 7)
    for name, pair in {"a": (0, 1), "x/b": (2, 0), "c": (1, 2)}.items():
        write(f"new/{name}.tif", np.hstack([made[KINDS[k]] for k in pair]))
        write(f"new/{name}_labels.tif", np.kron([pair], np.ones((128, 128))).astype("u1") + 1)
    Path("new/broken.png").touch()
    status, out, said = gputex(f"segment {how} new -o out --truth new")
    assert (status, said.count("\n"), "3 images" in out) == (1, 1, True)
    assert float(out.partition("Accuracy: ")[2].partition("%")[0]) > 95
    assert tifffile.imread("out/a.tif")[60, 60] == tifffile.imread("out/x/b.tif")[60, 200]
    assert read_image("out/c.overlay.png").size
    assert "give a folder" in gputex(f"segment {how} new -o out.png")[2]


@pytest.mark.parametrize("source", ["in", "t.parquet"])
def test_a_column_that_may_be_the_group_is_pointed_out(gputex, source):
    flat_folder()
    gputex("extract in --features ulbp -o t.parquet")
    for name, is_said in (("patient", True), ("group", False)):
        match = f"--match '^(?P<label>[a-z]+)_(?P<{name}>.)'"
        status, _, said = gputex(f"evaluate {source} {match} {QUICK}")
        assert (status, "--group patient" in said) == (2 * is_said, is_said)


@pytest.mark.usefixtures("gputex")
def test_the_library_takes_wide_and_plain_names():
    cells()
    options = {"masks": "in", "metadata": "m.csv", "wide": True}
    found = evaluate("in", "ulbp", "lda", **options)
    assert (found.data.values.shape, len(found.trials)) == ((24, 2 * 59), 1)
    with pytest.warns(UserWarning, match="no label"):
        model, _ = library.train("in", "ulbp", **options)
    assert len(predict(model, "in", **options)[0]) == 27
