"""Named regions through the commands: pairing, choosing, resuming, learning and maps."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import gputex as library
from gputex.learning.data.dataset import load_dataset
from gputex.learning.data.labelled import open_labelled
from gputex.learning.data.stored import load_table
from gputex.pipeline.rows import parts
from tests import needs, regions
from tests.cli.files import map_settings, matrix, table, write
from tests.regions import feature, overlapping, square, write_geojson, write_rtstruct
from tests.scans import SECRET, noise, write_scan, write_series

FEATURES = "glrlm:width=25"
NAMES, BOTH = library.feature_names(FEATURES), ["GTV", "Lung, left"]
EXTRACT = f"extract -o t.parquet --workers 1 --features {FEATURES}"
assert_close = partial(np.testing.assert_allclose, rtol=1e-12)


def rows_of(gputex, line, status=0):
    found = gputex(f"{EXTRACT} --overwrite {line}")
    assert found[0] == status, found
    assert SECRET not in str(found) and SECRET.encode() not in Path("t.parquet").read_bytes()
    return table()


def write_contours(name, **options):
    write_rtstruct(name, regions.contours_of_overlapping(), **options)


@pytest.mark.parametrize(
    "options",
    [
        "--volume",
        "--volume --spacing 1.1 --interpolation cubic --outliers 1.5",
        "--volume --filter mean:size=3",
        "--outliers 1.5",
        "--tile 6 --stride 4",
    ],
)
def test_regions_that_overlap_give_the_rows_of_masks_of_their_own(gputex, options):
    write_series("ct", noise())
    write_contours("rt.dcm")
    found = rows_of(gputex, f"ct --masks rt.dcm {options}")
    for number, (name, inside) in enumerate(overlapping().items(), 1):
        write_scan("mask.nii", inside.astype("u1") * number)
        alone = rows_of(gputex, f"ct --masks mask.nii {options}")
        own, keys = np.equal(found["roi"], name), ["page", "y", "x", "object", "area", *NAMES]
        assert_close(matrix(found, keys)[own], matrix(alone, keys))


def test_a_page_of_many_regions_may_be_cut_into_parts(gputex, monkeypatch):
    write("a.tif", noise((40, 40)))
    write_geojson("a.geojson", [feature(f"c{k % 2}", [square(3 * k, 5, 10)]) for k in range(9)])
    whole = rows_of(gputex, "a.tif --masks a.geojson")
    assert (whole["object"], whole["area"]) == ([*range(1, 10)], [100] * 9)
    monkeypatch.setattr(parts, "_OBJECT_ROW_BYTES", 500)
    assert library.extract("a.tif", FEATURES, masks="a.geojson", workers=1).to_pydict() == whole


def test_a_plain_stack_takes_slicers_layers_as_stored(gputex):
    np.save("a.npy", noise())
    regions.write_segments("a.seg.nrrd", overlapping())
    found = rows_of(gputex, "a.npy --volume --masks .")
    assert found["area"] == [each.sum() for each in overlapping().values()]


def test_files_of_regions_are_paired_by_name_or_inside_their_series(gputex):
    for name in "abc":
        write_series(f"in/{name}", noise())
    write_contours("in/a/RS.1.2.3")
    write_contours("in/b_rtstruct.dcm")
    regions.write_seg("in/c.dcm", overlapping())
    write_scan("in/d.nii", noise())
    regions.write_segments("in/d.seg.nrrd", overlapping())
    write_contours("in/spare.dcm")
    status, said, warned = gputex(f"{EXTRACT} in --masks in --volume")
    assert (status, "masks: 5" in said, "1 mask: spare.dcm" in warned) == (0, True, True), warned
    found = table()
    assert found["mask"][::2] == ["a/RS.1.2.3", "b_rtstruct.dcm", "c.dcm", "d.seg.nrrd"]
    assert found["roi"] == BOTH * 4
    assert_close(matrix(found, NAMES), np.tile(matrix(found, NAMES)[:2], (4, 1)))
    assert "only --masks takes it" in gputex(f"{EXTRACT} --overwrite in --volume")[2]
    write_contours("in/a/second.dcm")
    assert "several masks, RS.1.2.3 and second.dcm" in gputex("inspect in --masks in")[2]


def test_a_label_image_is_taken_before_regions_unless_these_are_asked_for(gputex):
    write("in/a.tif", noise((20, 20)))
    write("in/a_mask.tif", np.ones((20, 20), "u1"))
    write_geojson("in/a.geojson", [feature("Tumor", [square(2, 2, 9)])])
    assert "roi" not in rows_of(gputex, "in --masks in")
    assert rows_of(gputex, "in --masks in --roi tumor")["roi"] == ["Tumor"]


def test_regions_are_chosen_by_name_and_mistakes_are_explained(gputex):
    for name in "ab":
        write_scan(f"in/{name}.nii", noise())
    regions.write_seg("masks/a.dcm", overlapping())
    regions.write_seg("masks/b.dcm", {"GTV": overlapping()["GTV"]})
    line = f"{EXTRACT} --overwrite in --masks masks --volume --roi"
    assert gputex(f"{line} GTV")[0] == 0 and table()["roi"] == ["GTV"] * 2
    status, _, said = gputex(f"""{line} 'GTV,"Lung, left"'""")
    assert (status, "no region Lung, left for 1 image: b.nii" in said) == (0, True), said
    status, _, said = gputex(f"""{line} '"Lung, left"'""")
    assert (status, table()["object"], "--roi among GTV." in said) == (1, [2], True)
    status, _, said = gputex(f"{line} GTV,CTV")
    assert (status, 'CTV; choose with --roi among GTV, "Lung, left".' in said) == (2, True)
    write_scan("labels.nii", overlapping()["GTV"].astype("u1"))
    for options in ("--roi GTV", "--label roi"):
        assert "no named regions" in gputex(f"inspect in --masks labels.nii {options}")[2]
    assert "give --masks too" in gputex("inspect in --roi GTV")[2]


def test_contours_of_another_scan_are_refused(gputex):
    write_series("ct", noise(), more={(0x20, 0x52): ("UI", "1.2.7")})
    write_contours("own.dcm")
    write_contours("other.dcm", space="1.2.8")
    assert gputex("inspect ct --masks own.dcm")[0] == 0
    status, _, said = gputex("inspect ct --masks other.dcm")
    assert (status, "drawn on another scan" in said, "1.2.8" in said) == (1, True, False)


def test_inspect_shows_the_names_and_a_manifest_may_choose_among_them(gputex):
    for name in "ab":
        write_series(f"in/{name}", noise())
        write_contours(f"in/{name}/rt.dcm")
    assert "GTV, Lung, left" in gputex("inspect in --masks in --volume -o list.csv")[1]
    assert rows_of(gputex, "--manifest list.csv --volume")["roi"] == BOTH * 2
    line = f"{EXTRACT} --manifest list.csv --volume"
    for first, wanted in [("gtv", "GTV"), ('"Lung, left"', "Lung, left")]:
        Path("list.csv").write_text(f"image,mask,roi\nin/a,in/a/rt.dcm,{first}\nin/b,in/b/rt.dcm,")
        assert gputex(line + " --overwrite" * (first == "gtv"))[0] == 0
        assert table()["roi"] == [wanted, *BOTH]


def test_the_names_are_kept_on_resuming_even_if_their_files_are_out_of_reach(gputex):
    for folder in ("in/near", "drive"):
        write(f"{folder}/a.tif", noise((20, 20)))
        write_geojson(f"{folder}/a.geojson", [feature(folder, [square(2, 2, 9)])])
    needs.symlink("in/far", Path("drive").absolute())
    line = f"{EXTRACT} in --masks in --label roi"
    assert gputex(line)[0] == 0
    assert "2 unchanged" in gputex(line)[1]
    write_geojson("in/near/a.geojson", [feature("=renamed", [square(2, 2, 9)])])
    shutil.move("drive", "gone")
    gputex(line)
    assert table()["roi"] == table()["label"] == ["drive", "=renamed"]
    assert "no --roi" in gputex(f"{line} --roi =renamed")[2]


def test_a_slides_mask_is_never_whole_and_a_region_with_no_pixel_is_named(gputex):
    write("a.tif", noise((512, 512)), tile=(64, 64))
    holed = feature("Tumor", [square(0, 0, 400), square(100, 100, 50)])
    write_geojson("a.geojson", [holed, feature("Dust", [square(1, 1, 0.2)])])
    status, _, said = gputex(f"{EXTRACT} a.tif --masks a.geojson --tile 64 --max-pixels 20000")
    assert (status, sum(table()["area"])) == (0, 400**2 - 50**2)
    assert "1 region: Dust (object 2 of a.geojson)" in said


def test_the_chosen_regions_together_are_a_maps_mask(gputex):
    write("a.tif", noise((40, 40)))
    boxes = {"a": square(0, 0, 20), "b": square(10, 10, 20), "c": square(30, 0, 10)}
    write_geojson("a.geojson", [feature(name, [ring]) for name, ring in boxes.items()])
    inside = np.zeros((40, 40), "u1")
    inside[:20, :20] = inside[10:30, 10:30] = 1
    write("mask.tif", inside)
    line = "map a.tif --features glcm:only=contrast --window 7"
    assert gputex(f"{line} --masks a.geojson --roi b,a -o named.tif")[0] == 0
    assert gputex(f"{line} --masks mask.tif -o plain.tif")[0] == 0
    np.testing.assert_array_equal(tifffile.imread("named.tif"), tifffile.imread("plain.tif"))
    assert map_settings("named.tif")["roi"] == "a,b"


def write_annotated():
    """Smooth on the left and rough on the right, with regions that overlap in the middle."""
    for k in range(4):
        image = np.random.default_rng(k).integers(0, 256, (64, 128), np.uint8)
        image[:, :64] = ndimage.uniform_filter(image[:, :64], 5)
        write(f"in/{k}.tif", image)
        drawn = [
            ("smooth", square(2, 0, 64)),
            ("rough", square(62, 0, 64)),
            (None, square(9, 9, 9)),
        ]
        write_geojson(f"in/{k}.geojson", [feature(name, [ring]) for name, ring in drawn])


@pytest.mark.parametrize("tile", [None, 32])
def test_samples_that_are_read_again_hold_their_whole_region(gputex, tile):
    write_annotated()
    with open_labelled("in", masks="in", label="roi", workers=1) as labelled:
        samples = load_dataset(labelled, "firstorder", tile)
        areas = np.zeros(len(samples))
        for rows, [pixels] in samples.stacks():
            areas[rows] = pixels.valid.sum(axis=(1, 2))
    assert areas.tolist() == samples.extents[:, 0].tolist()


def test_the_names_may_be_the_classes_and_are_not_taken_for_groups(gputex):
    write_annotated()
    given = "in --masks in --workers 1"
    assert gputex(f"train {given} --label roi --features riu2 -o m.gputex")[0] == 0
    assert library.load_model("m.gputex").classes == ["rough", "smooth"]
    said = gputex(f"predict m.gputex {given} --label roi --roi rough,smooth -o t.parquet")[1]
    assert "100.0% of the 8 rows" in said and table()["predicted"] == table()["roi"]
    Path("m.csv").write_text("image,label\n0,a\n1,a\n2,b\n3,b\n")
    assert gputex(f"extract {given} --metadata m.csv --features riu2 -o t.csv")[0] == 0
    assert load_table("t.csv", needs_group=True, workers=1).classes == ["a", "b"]
    assert load_table("t.csv", label="roi", workers=1).classes == ["rough", "smooth"]
    with open_labelled("in", needs_group=True, masks="in", metadata="m.csv", workers=1) as labelled:
        assert [*labelled.classes] == ["a", "b"]
    Path("in/3.geojson").write_text("{")
    status, _, said = gputex(f"train {given} --label roi --features riu2 -o m.gputex --overwrite")
    assert (status, "3.geojson is truncated" in said) == (1, True)
