"""Stating the images and masks of a run in a manifest, and seeing them with inspect."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose

import gputex as library
from tests import scans
from tests.cli.files import matrix, table, write

NAMES = library.feature_names("riu2")
LINE = "extract --manifest study/list.csv -o t.parquet --features riu2"
LISTED = """\
ID,Image,Mask,Reader
p2,../more/b.tif,masks/left.tif,Y
p1,.\\a.tif,masks/right.tif,X
p1,a.tif,masks/left.tif,Y
"""


def picture(seed):
    return np.random.default_rng(seed).integers(0, 256, (20, 24), np.uint8)


LEFT = np.kron([[1, 0]], np.ones((20, 12))).astype("u1")


@pytest.fixture
def study(gputex):
    write("study/a.tif", picture(0))
    write("more/b.tif", picture(1))
    write("study/masks/left.tif", LEFT)
    write("study/masks/right.tif", 5 - 5 * LEFT)
    Path("study/list.csv").write_text(LISTED)


def test_an_image_has_a_row_for_each_of_its_masks(gputex, study):
    assert gputex(LINE)[::2] == (0, "")
    rows = table()
    assert rows["path"] == ["../more/b.tif", "a.tif", "a.tif"]
    assert rows["mask"] == ["masks/left.tif", "masks/left.tif", "masks/right.tif"]
    assert (rows["id"], rows["reader"], rows["object"]) == (["p2", "p1", "p1"], [*"YYX"], [1, 1, 5])
    pairs = (1, LEFT), (0, LEFT), (0, 1 - LEFT)
    assert_allclose(
        matrix(rows, NAMES), [library.features(picture(k), "riu2", mask=m) for k, m in pairs]
    )
    assert library.extract(features="riu2", manifest="study/list.csv").to_pydict() == rows


def test_an_edited_manifest_updates_the_table(gputex, study):
    gputex(LINE)
    Path("study/list.csv").write_text(LISTED.replace("b.tif,masks/left", "b.tif,masks/right"))
    assert "2 unchanged" in gputex(f"{LINE} --label reader")[1]
    assert (table()["object"], table()["label"]) == ([5, 1, 5], [*"YYX"])


def test_a_missing_file_or_mask_costs_only_its_own_row(gputex, study):
    Path("study/list.csv").write_text(
        f"{LISTED}p3,c.tif,masks/left.tif,\np1,a.tif,,\np1,a.tif,no.tif,\n"
    )
    status, _, said = gputex(LINE)
    assert (status, len(table()["path"])) == (1, 3)
    for cause in (
        "c.tif: cannot be read",
        "has no mask in study/list.csv",
        "no.tif cannot be read",
    ):
        assert cause in said


@pytest.mark.parametrize("command", ["encode", "map --window 5", "segment --clusters 2"])
def test_results_stay_in_their_folder_and_are_named_after_their_masks(gputex, study, command):
    for name, seed in (("study/a.tif", 0), ("more/b.tif", 1)):
        write(name, np.tile(picture(seed), (3, 3)))
    write("study/masks/left.tif", np.kron(LEFT, np.ones((3, 3), "u1")))
    write("study/masks/right.tif", np.kron(1 - LEFT, np.ones((3, 3), "u1")))
    assert gputex(f"{command} --manifest study/list.csv -o out")[0] == 0
    made = {path.as_posix().split(".")[0] for path in Path("out").rglob("*.*")}
    assert made == {"out/a_masks_left", "out/a_masks_right", "out/more/b"}
    if command.startswith("map"):
        has_data = ~np.isnan(tifffile.imread("out/a_masks_right.tif")[30, :, 0])
        assert has_data.tolist() == [False] * 36 + [True] * 36


@pytest.mark.parametrize(
    ("text", "more", "cause"),
    [
        (LISTED, "study", "no folder or files beside it"),
        (LISTED, "--masks study/masks", "leave out --masks"),
        (LISTED.replace("Image", "Scan"), "", "one column named image or path"),
        (LISTED + "p4,,masks/left.tif,X\n", "", "a row with no image (p4,"),
        (LISTED + "p1,a.tif,masks/left.tif,Z\n", "", "a column named object"),
        (LISTED.replace("Mask", "Outline"), "", "If they are the masks, call it mask"),
        (LISTED.replace("Reader", "Area"), "", "'area' of its own"),
    ],
)
def test_a_bad_manifest_gets_one_sentence(gputex, study, text, more, cause):
    Path("study/list.csv").write_text(text)
    status, _, said = gputex(f"{LINE} {more}")
    assert (status, said.count("\n"), cause in said) == (2, 1, True)


def test_a_manifest_is_never_replaced_by_its_own_table(gputex, study):
    status, _, said = gputex("extract --manifest study/list.csv -o study/list.csv --overwrite")
    assert (status, "is an input" in said) == (2, True)


def test_a_label_that_may_be_an_objects_number_is_pointed_out(gputex, study):
    Path("study/list.csv").write_text("Image,Mask,Label\na.tif,masks/right.tif,5\n")
    assert "as in pyradiomics" in gputex(LINE)[2]
    assert gputex(f"{LINE} --label label")[2] == ""


def test_inspect_shows_the_plan_and_what_is_passed_over(gputex):
    names = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    size = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    write("in/wt/a.ome.tif", np.zeros((2, 20, 24), "u2"), metadata=names | size)
    write("in/wt/b.tif", picture(0), extratags=[(42113, "s", 0, "255")])
    write("in/wt/a_mask.tif", LEFT)
    write("in/wt/c_mask.tif", LEFT)
    Path("in/notes.txt").write_text("x")
    status, out, said = gputex("inspect in --masks in --channel all")
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert lines[:3] == [
        "path axes channels type pixel_size nodata mask label",
        "wt/a.ome.tif C2 Y20 X24 DAPI,GFP uint16 0.5×0.5 µm - wt/a_mask.tif wt",
        "wt/b.tif Y20 X24 grey uint8 - 255 - wt",
    ]
    assert {"notes.txt not images", "wt/a_mask.tif masks"} < set(lines)
    assert (status, lines[-1]) == (1, "1 image would be read; 1 would fail.")
    assert "wt/b.tif: has no mask" in said
    assert "No image was found for 1 mask: wt/c_mask.tif." in said
    assert "choose with --channel" in gputex("inspect in/wt/a.ome.tif")[2]
    assert "C2 Y20 X24" in gputex("inspect in/wt/a.ome.tif --channel CY5")[1]


def channel_files():
    for seed, name in enumerate(("w1_dapi", "w1_gfp", "w2_dapi", "w2_gfp")):
        write(f"in/=x/{name}.tif", picture(seed))
        write(f"in/=x/{name[:2]}_mask.tif", LEFT * (seed + 1))


def series():
    for folder, number in (("p1", 1), ("p2", 2), ("p2", 3)):
        paths = scans.write_series(f"in/{folder}", scans.noise(seed=number), series=number)
        name = folder if number == 1 else f"{folder}/{min(paths).stem}"
        scans.write_scan(f"in/{name}_mask.nii.gz", scans.two_objects())


@pytest.mark.parametrize(
    ("make", "more"), [(channel_files, ""), (channel_files, "--wide"), (series, "--volume")]
)
def test_the_manifest_that_inspect_writes_gives_the_same_rows(gputex, make, more):
    make()
    assert gputex(f"inspect in --masks in {more} -o in/list.csv")[0] == 0
    with Path("in/list.csv").open() as file:
        assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)
    assert gputex(f"extract in --masks in {more} -o t.parquet")[0] == 0
    assert gputex(f"extract --manifest in/list.csv {more} -o u.parquet")[0] == 0
    direct, listed = table(), table("u.parquet")
    assert list(listed) == list(direct)
    np.testing.assert_equal(listed, direct)
    Path("in/list.csv").write_text("edited")
    assert gputex(f"inspect in --masks in {more} -o in/list.csv")[0] == 2


def test_wide_joins_only_files_that_can_be_one_image(gputex):
    for seed, name in enumerate(("a", "b", "w_dapi", "w_gfp")):
        write(f"{name}.tif", picture(seed))
    write("roi/mask.tif", LEFT)
    write("roi/w.tif", LEFT)

    def labels(rows):
        Path("list.csv").write_text(f"image,mask,label\n{rows}")
        said = gputex("extract --manifest list.csv --wide -o t.parquet --overwrite")[2]
        return table()["label"] or said

    assert labels("a.tif,roi/mask.tif,x\nb.tif,roi/mask.tif,y") == ["x", "y"]
    assert labels("w_dapi.tif,roi/w.tif,\nw_gfp.tif,roi/w.tif,y") == ["y"]
    assert "differ in their label" in labels("w_dapi.tif,roi/w.tif,x\nw_gfp.tif,roi/w.tif,y")


def test_a_listed_file_that_is_deleted_loses_its_row(gputex, study):
    gputex(LINE)
    Path("more/b.tif").unlink()
    assert (gputex(LINE)[0], table()["path"]) == (1, ["a.tif", "a.tif"])


def test_a_file_that_is_also_in_a_listed_folder_has_one_row(gputex, study):
    write("more/c.tif", picture(2))
    Path("study/list.csv").write_text("image,label\n../more,x\n../more/c.tif,y\n")
    gputex(LINE)
    assert table()["label"] == ["x", "y"]
