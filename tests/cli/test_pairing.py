"""The right mask, label and channel in every row, whichever other files a run is given."""

from pathlib import Path

import numpy as np
import pytest

from gputex.pipeline import collect
from tests import needs, scans
from tests.cli.files import table, write

zarr = needs.package("zarr")

PICTURE = np.random.default_rng(0).integers(0, 256, (12, 12), np.uint8)


def lay_out(*names):
    """Write images, and masks that each hold one object with a number of their own."""
    for number, name in enumerate(names, 1):
        is_mask = name.startswith("masks/") or name.endswith("mask")
        write(f"{name}.tif", np.full((12, 12), number, "u1") if is_mask else PICTURE)


def masks_taken(paths, masks):
    rows, _ = collect(paths, "riu2", masks=masks, workers=1)
    return dict(zip(rows["path"].to_pylist(), rows["mask"].to_pylist(), strict=True))


@pytest.mark.parametrize(
    ("image", "others", "mask"),
    [
        ("dose_1.5_dapi", ["dose_1_mask"], None),
        ("dose_1.5_dapi", ["dose_1_mask", "dose_1.5_mask"], "dose_1.5_mask"),
        ("dose_1_5_dapi", ["dose_1_mask"], None),
        ("well_1_2", ["well_1", "well_1_mask"], None),
        ("well_1_2", ["well_1_mask"], None),
        ("well_1_b", ["well_1", "well_1_mask"], None),
        ("well_1_dapi", ["well_1_gfp", "well_1_mask"], "well_1_mask"),
        ("EdU_label", ["EdU_label_mask"], "EdU_label_mask"),
        ("EdU", ["EdU_label", "EdU_label_mask"], None),
    ],
)
def test_an_image_takes_the_same_mask_alone_as_in_its_folder(gputex, image, others, mask):
    lay_out(*(f"in/{name}" for name in (image, *others)))
    for paths in ("in", f"in/{image}.tif"):
        assert masks_taken(paths, "in").get(f"{image}.tif") == (mask and f"{mask}.tif")


def test_a_subfolder_alone_takes_the_masks_of_its_own_subfolder(gputex):
    lay_out("in/1", "in/2", "in/p1/1", "in/p1/2", "masks/1", "masks/2", "masks/p1/1")
    assert masks_taken("in/p1", "masks") == {"1.tif": "p1/1.tif"}
    assert masks_taken("in", "masks") == {
        "1.tif": "1.tif",
        "2.tif": "2.tif",
        "p1/1.tif": "p1/1.tif",
    }


def test_a_channel_that_match_names_is_left_out_of_the_masks_name(gputex):
    lay_out("in/w_0000_s1", "in/w_0001_s1", "masks/w_s1", "masks/w")
    gputex(r"extract in --masks masks --match '_(?P<channel>\d{4})' -o t.parquet")
    assert (table()["channel"], table()["mask"]) == (["0000", "0001"], ["w_s1.tif"] * 2)


def test_masks_that_served_no_image_are_named(gputex):
    lay_out("in/a", "masks/a", "masks/b", "masks/p/c")
    assert "for 2 masks: b.tif, p/c.tif." in gputex("extract in --masks masks -o t.csv")[2]
    assert gputex("extract in/a.tif --masks masks -o u.csv")[2] == ""


@pytest.mark.parametrize("masked", [[0, 1, 2], [0], [2]])
def test_each_slice_takes_its_own_mask(gputex, masked):
    for z, pixels in enumerate(scans.noise((3, 12, 12))):
        scans.write_slice(f"im/p1/{z}.dcm", pixels, z)
    for z in masked:
        write(f"masks/p1/{z}.tif", np.full((12, 12), 10 + z, "u1"))
    gputex("extract im --masks masks -o t.parquet")
    assert table()["path"] == [f"p1/{z}.dcm" for z in masked]
    assert table()["object"] == [10 + z for z in masked]
    status, _, said = gputex("extract im --masks masks --volume -o u.parquet")
    assert (status, "has slices with masks of their own" in said) == (1, True)


@pytest.mark.parametrize("folder", ["im", "im/p1"])
@pytest.mark.parametrize("how", ["--match '(?P<label>[a-z]+)_'", "--metadata m.csv"])
def test_each_slice_has_its_own_label(gputex, folder, how):
    def write_slices(labels):
        for z, (label, pixels) in enumerate(zip(labels, scans.noise((3, 12, 12)), strict=True)):
            scans.write_slice(f"{folder}/{label}_{z}.dcm", pixels, z)
        rows = (f"{label}_{z}.dcm,{label}\n" for z, label in enumerate(labels))
        Path("m.csv").write_text("path,label\n" + "".join(rows))

    write_slices(labels := ["normal", "normal", "tumour"])
    assert (gputex(f"extract im {how} -o t.parquet")[0], table()["label"]) == (0, labels)
    assert "different values of label" in gputex(f"extract im {how} --volume -o u.parquet")[2]
    Path(folder, "tumour_2.dcm").unlink()
    write_slices(["normal"] * 3)
    status, _, said = gputex(f"extract im {how} --volume -o u.parquet")
    assert (status, table("u.parquet")["label"], "no file for" in said) == (0, ["normal"], False)


def write_channels(name, order, seed=0):
    rng = np.random.default_rng(seed)
    ends = {"DAPI": (0, 200), "GFP": (30000, 60000), "CY5": (0, 9)}
    pixels = np.array([rng.integers(*ends[channel], (16, 16)) for channel in order], "u2")
    write(
        name, pixels, metadata={"axes": "CYX", "Channel": {"Name": order}}, photometric="minisblack"
    )


def test_all_channels_go_by_their_names(gputex):
    write_channels("in/a.ome.tif", ["DAPI", "GFP"])
    write_channels("in/b.ome.tif", ["GFP", "DAPI"], 1)
    line = "extract in -o t.parquet --features glcm:levels=32 --overwrite --channel"
    gputex(f"{line} DAPI,GFP")
    named = table()
    gputex(f"{line} all")
    assert table() == named
    assert min(named["glcm_contrast"]) > 100
    write_channels("in/0.ome.tif", ["CY5", "GFP", "DAPI"])
    assert gputex(f"{line} all")[0] == 0
    assert table()["channel"] == ["CY5", "GFP", "DAPI", "GFP", "DAPI", "GFP", "DAPI"]
    assert min(table()["glcm_contrast"]) > 100
    status, _, said = gputex(f"{line} all --wide")
    assert (status, table()["path"]) == (1, ["a.ome.tif", "b.ome.tif"])
    assert "0.ome.tif: has the channels CY5, GFP, DAPI, and other images DAPI, GFP" in said


def test_rows_record_the_size_of_their_voxels_and_a_difference_is_named(gputex):
    scans.write_scan("in/thick.nii.gz", scans.scan(scans.noise(), (0.8, 0.9, 3)))
    scans.write_scan("in/thin.nrrd", scans.scan(scans.noise(), (0.8, 0.9, 1)))
    line = "extract in --volume -o t.parquet --overwrite"
    assert "spacing_z is 1 mm in thin.nrrd and 3 mm in thick.nii.gz" in gputex(line)[2]
    assert [table()[f"spacing_{axis}"] for axis in "zyx"] == [[3, 1], [0.9, 0.9], [0.8, 0.8]]
    assert "differ" not in gputex(f"{line} --spacing 2")[2]
    assert table()["spacing_z"] == table()["spacing_x"] == [2, 2]
    assert "differ" not in gputex("extract in -o u.parquet")[2]  # slices have no depth


def test_rows_record_the_size_of_a_slides_pixels_as_they_are_read(gputex):
    write("in/a.tif", np.tile(PICTURE, (4, 4)))
    gputex("extract in --pixel-size 0.25 --mpp 1 --tile 6 -o t.parquet")
    assert table()["mpp_y"] == table()["mpp_x"] == [1] * 4


WORDS = ["a", "a_1", "a_1.5", "a_1_2", "a_dapi", "a_1_dapi", "a_label", "b", "b-gfp"]


@pytest.mark.parametrize("seed", range(6))
def test_a_files_rows_do_not_depend_on_the_other_files_that_are_named(gputex, seed):
    rng, masks = np.random.default_rng(seed), ("in", "masks")[seed % 2]
    places = [f"{folder}/{word}" for folder in ("p", "q") for word in WORDS]
    images = [f"in/{place}" for place in rng.choice(places, 10, replace=False)]
    lay_out(*images, *(f"{masks}/{place}_mask" for place in rng.choice(places, 9, replace=False)))
    Path("masks/p").mkdir(parents=True, exist_ok=True)
    whole = masks_taken("in", masks)
    assert whole
    for _ in range(3):
        some = [f"{name}.tif" for name in rng.permutation(images)[: rng.integers(2, 6)]]
        if all("label" in name for name in some):
            continue
        taken = masks_taken(some, masks)
        root = "in/" if len({Path(name).parent for name in some}) > 1 else some[0][:5]
        expected = {name: whole[name[3:]] for name in some if name[3:] in whole}
        assert {root + name: mask for name, mask in taken.items()} == expected


@pytest.mark.parametrize("masks", ["in", "in/a.zarr", "in/a.zarr/labels", "in/a.zarr/labels/cells"])
def test_a_zarr_image_takes_its_own_labels(gputex, masks):
    pyramid = {"multiscales": [{"axes": ["y", "x"], "datasets": [{"path": "0"}]}]}
    for place, pixels in (("", PICTURE), ("/labels/cells", np.full((12, 12), 7, "u1"))):
        group = zarr.open_group(f"in/a.zarr{place}", attributes=pyramid, zarr_format=2)
        group.create_array("0", data=pixels)
    zarr.open_group("in/a.zarr/labels", attributes={"labels": ["cells"]}, zarr_format=2)
    images = "in" if masks == "in" else "in/a.zarr"
    assert gputex(f"extract {images} --masks {masks} -o t.parquet")[::2] == (0, "")
    assert table()["object"] == [7]


def test_a_subfolder_alone_does_not_take_the_mask_of_an_image_above_it(gputex):
    lay_out("in/1", "in/test/1", "in/test/2", "masks/1", "masks/2")
    assert masks_taken("in/test", "masks") == {"2.tif": "2.tif"}


@pytest.mark.parametrize("folder", ["im", "im/p1"])
def test_a_row_is_for_one_slice_or_for_its_series_folder(gputex, folder):
    for z, pixels in enumerate(scans.noise((3, 12, 12))):
        scans.write_slice(f"im/p1/{z}.dcm", pixels, z)
    for key, labels in (("0.dcm", ["a", None, None]), ("p1", ["a"] * 3)):
        Path("m.csv").write_text(f"path,label\n{key},a\n")
        gputex(f"extract {folder} --metadata m.csv -o t.parquet")
        assert table()["label"] == labels
        assert ("spacing_z" in table()) == (key == "p1")  # one slice has no step to the next


def test_a_number_that_means_several_channels_is_pointed_out(gputex):
    write_channels("in/a.ome.tif", ["DAPI", "GFP"])
    write_channels("in/b.ome.tif", ["GFP", "DAPI"])
    assert "Channel 0 is DAPI or GFP" in gputex("extract in --channel 0 -o t.csv")[2]


@pytest.mark.parametrize("source", ["im --masks ms", "--manifest list.csv", "t.parquet"])
def test_the_slices_of_a_series_stay_on_one_side_of_a_split(gputex, source):
    for number in range(4):
        for z, pixels in enumerate(scans.noise((2, 12, 12), number)):
            place = f"{'ab'[number % 2]}/p{number}/{z}"
            scans.write_slice(f"im/{place}.dcm", pixels, z, series=number)
            write(f"ms/{place}.tif", np.ones((12, 12), "u1"))
    gputex("inspect im --masks ms -o list.csv")
    gputex("extract im --masks ms --features riu2 -o t.parquet")
    line = f"evaluate {source} --features riu2 --classifier lda"
    assert "and 4 groups, 2 folds" in gputex(line)[1]
    assert "2 classes, 4 folds" in gputex(f"{line} --group none")[1]


def test_an_image_with_no_group_is_named(gputex):
    for number in range(4):
        write(f"in/{number}.tif", np.roll(PICTURE, number))
    Path("m.csv").write_text("path,label,group\n0,a,x\n1,a,y\n2,b,z\n3,b,\n")
    said = gputex("evaluate in --metadata m.csv --features riu2 --classifier lda")[2]
    assert "no group for 1 image: 3.tif" in said
