"""Objects in images of several channels."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from skimage.measure import regionprops_table

import gputex as library
from gputex.files.tables import read_description
from tests.cli.files import matrix, table, write

STAINS = ["DAPI", "CD3", "GFP"]
GLCM = "glcm:levels=8:only=contrast+entropy"
LINE = f"extract in --masks in -o t.parquet --features {GLCM} --overwrite"


def field(seed):
    """Three channels of very different ranges, and two cells."""
    rng, labels = np.random.default_rng(seed), np.zeros((24, 32), "u2")
    labels[2:11, 3:9], labels[5:8, 9:12], labels[13:22, 15 + seed : 30] = 4, 4, 9
    return rng.integers(0, [[[100]], [[1000]], [[60000]]], (3, 24, 32)).astype("u2"), labels


def expected(channel, ends):
    rows = [
        library.region_features(pixels[channel], labels, f"{GLCM}:low={ends[0]}:high={ends[1]}")[1]
        for pixels, labels in map(field, range(2))
    ]
    return np.concatenate(rows)


def ranges():
    return read_description("t.parquet")["settings"]["gray_ranges"]


def save_as(form):
    for seed in range(2):
        pixels, labels = field(seed)
        write(f"in/w{seed}_{'DAPI_cp_masks' if form == 'cellpose' else 'mask'}.tif", labels)
        if form == "ome":  # the second file has its channels in another order
            order = np.roll(range(3), seed)
            names = {"axes": "CYX", "Channel": {"Name": [STAINS[k] for k in order]}}
            write(f"in/w{seed}.ome.tif", pixels[order], metadata=names)
        elif form == "pages":
            write(f"in/w{seed}_imc.tif", pixels, photometric="minisblack", metadata=None)
        else:
            for name, plane in zip(STAINS, pixels, strict=True):
                write(f"in/w{seed}_{name}.tif", plane)


@pytest.mark.parametrize(
    ("form", "more", "names"),
    [
        ("ome", "", STAINS),
        ("ome", "--channel gfp,DAPI", ["gfp", "DAPI"]),
        ("pages", "--axes CYX", ["ch0", "ch1", "ch2"]),
        ("pages", "--axes CYX --channel 2,0", ["ch2", "ch0"]),
        ("files", "", sorted(STAINS)),
        ("cellpose", r"--match '_(?P<channel>\w+)\.'", sorted(STAINS)),
    ],
)
def test_wide_gives_one_row_for_each_object(gputex, form, more, names, device):
    save_as(form)
    status, out, _ = gputex(f"{LINE} --wide {more} --device {device}")
    rows = table()
    assert (status, rows["object"]) == (0, [4, 9, 4, 9])
    assert "masks: 2" in out
    assert list(rows)[6:10] == ["area", "centroid_y", "centroid_x", "mask"]
    assert list(rows)[10::2] == [f"{name}_glcm_contrast" for name in names]
    for name, ends in zip(names, ranges(), strict=True):
        channel = int(name[2]) if name.startswith("ch") else STAINS.index(name.upper())
        columns = [f"{name}_glcm_{each}" for each in ("contrast", "entropy")]
        assert_allclose(matrix(rows, columns), expected(channel, ends), 1e-9)
        assert 0.9 < ends[1] / [100, 1000, 60000][channel] <= 1


def test_a_row_for_each_channel_names_it_and_its_own_file(gputex):
    save_as("files")
    gputex(rf"{LINE} --match '(?P<well>w\d)_(?P<channel>\w+)\.' --channel GFP,DAPI")
    rows = table()
    assert rows["channel"] == ["GFP", "DAPI"] * 4
    assert rows["path"][3:5] == ["w0_DAPI.tif", "w1_GFP.tif"]
    assert rows["well"] == ["w0"] * 4 + ["w1"] * 4
    assert_allclose(rows["glcm_contrast"][1::2], expected(0, ranges()[1])[:, 0])


def test_a_changed_or_missing_channel_file_is_noticed(gputex):
    save_as("files")
    line = LINE.replace("--overwrite", "--wide")
    gputex(line)
    write("in/w1_GFP.tif", np.full((24, 32), 30000, "u2"))
    assert "1 unchanged" in gputex(line)[1]
    assert table()["GFP_glcm_contrast"][2:] == [0, 0]
    Path("in/w1_GFP.tif").unlink()
    status, _, said = gputex(line)
    assert (status, len(table()["path"])) == (1, 2)
    assert "has no channel 'GFP'" in said


def test_one_mask_serves_several_files_but_not_one_that_is_anothers(gputex):
    save_as("files")
    assert gputex(LINE)[0] == 0
    assert len(table()["path"]) == 12
    write("in/w0.tif", field(0)[0][0])
    status, _, said = gputex(LINE)
    assert (status, said.count("is another's")) == (1, 3)


def test_numbers_are_the_files_own_and_plain_pages_are_pointed_out(gputex):
    save_as("pages")
    assert gputex(f"{LINE} --channel 2,1 --axes CYX")[0] == 0
    assert table()["channel"] == [2, 1] * 4
    assert "--axes CYX" in gputex(f"{LINE} --channel all")[2]
    assert "w0_mask.tif is named like a mask" in gputex("extract in -o u.csv")[2]


@pytest.mark.parametrize("tile", [None, 16])
def test_area_and_centroid_are_of_the_counted_pixels(gputex, tile):
    pixels, labels = field(0)
    pixels = pixels[0].astype("f4")
    pixels[3:6, 4:7], pixels[14, 17:] = np.nan, -1
    write("in/a.tif", pixels)
    write("in/a-Mask.tif", labels)
    gputex(f"{LINE} --nodata=-1" + f" --tile {tile} --stride 8" * bool(tile))
    rows = table()
    assert len(rows["path"]) == (10 if tile else 2)
    for row in zip(*(rows[key] for key in ("y", "x", "object", *list(rows)[6:9])), strict=True):
        y, x, number, *found = row
        counted = ((labels == number) & (pixels >= 0))[y:, x:][:tile, :tile]
        known = regionprops_table(counted.astype(int), properties=("area", "centroid"))
        assert_allclose(found, np.ravel(list(known.values())) + np.array([0, y, x]))


def test_cellposes_pickle_is_never_loaded(gputex):
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("ran").absolute(),)

    write("in/a.tif", field(0)[0][0])
    np.save("in/a_seg.npy", {"masks": Trap()})
    status, _, said = gputex(LINE)
    assert (status, Path("ran").exists()) == (1, False)
    assert "--save_png" in said
    write("in/a_cp_masks.tif", field(0)[1])
    assert gputex(LINE)[0] == 0


@pytest.mark.parametrize("choice", ["7", "CD8", "0,7", "dab,eosin,x", "0,0", "all,1", "-1"])
def test_a_missing_channel_is_refused_before_any_work(gputex, choice):
    save_as("ome")
    for line in (LINE, "map in -o t.maps"):
        status, _, said = gputex(f"{line} --channel={choice}")
        assert (status, said.count("\n")) == (2, 1)
        assert "--channel" in said
    assert not list(Path().glob("t.*"))


def test_real_cells(gputex, data):
    folder = data / "cells"
    assert gputex(f"extract {folder} --masks {folder} --axes CYX --wide -o t.parquet")[0] == 0
    rows, labels = table(), tifffile.imread(folder / "E34_mask.tiff")
    ids, values = library.region_features(tifffile.imread(folder / "E34_imc.tiff")[3], labels)
    names = [f"ch3_{name}" for name in library.feature_names()]
    assert rows["object"][: len(ids)] == ids.tolist()
    assert_allclose(matrix(rows, names)[: len(ids)], values)
    assert rows["area"][: len(ids)] == np.bincount(labels.ravel())[ids].tolist()


def test_pages_under_one_mask_are_pointed_out_unless_the_axes_are_known(gputex):
    save_as("pages")
    assert gputex(LINE)[2].count("--axes CYX") == 1
    assert "--axes" not in gputex(f"{LINE} --axes PYX")[2]
    assert "(0 to 2" in gputex(f"{LINE} --channel DAPI --axes CYX")[2]


@pytest.mark.parametrize("channel", ["0", "1", "all"])
def test_pages_are_channels_only_if_that_is_stated(gputex, channel):
    write("in/a.tif", np.arange(5 * 20 * 20, dtype="u1").reshape(5, 20, 20))
    lines = "extract in -o t.parquet --overwrite", "map in/a.tif -o m.tif --window 5 --overwrite"
    for line in lines:
        status, _, said = gputex(f"{line} --channel {channel}")
        assert "--axes CYX" in said
        assert status == (0 if line is lines[0] and channel != "1" else 2)
    if channel != "1":
        assert table()["page"] == [0, 1, 2, 3, 4]
    for line in lines:
        assert gputex(f"{line} --channel {channel} --axes CYX")[::2] == (0, "")
    count = 5 if channel == "all" else 1
    assert (table()["page"], tifffile.imread("m.tif").shape[2]) == ([0] * count, 13 * count)


def test_a_channel_that_is_a_file_is_refused_with_a_pattern_that_works(gputex):
    save_as("files")
    status, _, said = gputex(f"{LINE} --channel cd3")
    advice = said.partition("say so with ")[2].strip().removesuffix(".")
    assert (status, gputex(f"{LINE} --channel cd3 {advice}")[0]) == (2, 0)
    assert_allclose(table()["glcm_contrast"], expected(1, ranges()[0])[:, 0])
    assert "--match" not in gputex("map in -o maps --channel cd3")[2]


def test_empty_masks_and_rows_for_absent_objects_are_named(gputex):
    save_as("ome")
    write("in/w1_mask.tif", np.zeros((24, 32), "u2"))
    Path("m.csv").write_text("path,object,label\nw0,4,a\nw0,8,b\nw1,4,a\n")
    for _ in range(2):  # also when nothing is computed again
        status, _, said = gputex("extract in --masks in --wide --metadata m.csv -o t.csv")
        assert (status, "No object was found in 1 image: w1.ome.tif." in said) == (0, True)
        assert "for 2 rows: object 8 of w0, object 4 of w1." in said


@pytest.mark.parametrize(("dtype", "value"), [("u1", 255), ("i2", -9999), ("f4", -3.4e38)])
def test_a_masks_no_data_is_background(gputex, dtype, value):
    pixels, labels = field(0)
    write("in/a.tif", pixels[0])
    stored = np.where(labels, labels.astype(dtype), value).astype(dtype)
    write("in/a_mask.tif", stored, extratags=[(42113, "s", 0, repr(value))])
    assert gputex(LINE)[0] == 0
    assert table()["object"] == [4, 9]
    if value == 255:
        gputex(f"{LINE} --nodata none")
        assert table()["object"] == [4, 9, 255]


@pytest.mark.parametrize("given", ["truth/scene.tif", "truth"])
def test_the_truths_no_data_is_not_scored(gputex, given):
    textures = library.synthetic.textures(48)
    write("scene.tif", np.hstack([textures["weave"], textures["cells"]]))
    truth = np.kron([[0, 1], [255, 255]], np.ones((24, 48))).astype("u1")
    write("truth/scene.tif", truth, extratags=[(42113, "s", 0, "255")])
    assert (
        "of 2,304 pixels" in gputex(f"segment scene.tif --clusters 2 --truth {given} -o c.png")[1]
    )


def test_a_plain_mask_serves_its_folder(gputex):
    for seed in range(2):
        pixels, labels = field(seed)
        write(f"in/p{seed}/mask.tif", labels)
        write(f"in/p{seed}/t1.tif", pixels[0])
        write(f"in/p{seed}/t2.tif", pixels[1])
    assert gputex(f"{LINE} --wide")[0] == 0
    assert_allclose(
        matrix(table(), ["t2_glcm_contrast", "t2_glcm_entropy"]), expected(1, ranges()[1])
    )


@pytest.mark.parametrize("more", ["", "--masks one.tif"])
@pytest.mark.parametrize("name", ["a_label.tif", "seg.tif"])
def test_a_mask_that_is_read_as_an_image_is_pointed_out(gputex, name, more):
    for file in ("in/a.tif", f"in/{name}", "one.tif"):
        write(file, field(0)[1])
    assert f"{name} is named like a mask" in gputex(f"extract in -o t.csv {more}")[2]
