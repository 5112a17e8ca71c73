"""With no options, scientific files give the right numbers, or a message."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import gputex as library
from gputex.core.errors import ReportWarning
from gputex.files.tables import read_description
from gputex.synthetic import textures
from tests.cli.files import table, write
from tests.learning.scenes import CLASSES, save
from tests.samples import STRIPES

S = STRIPES.astype(np.uint16)
CONTRAST = "--features glcm:levels=32:only=contrast"
NODATA = [(42113, "s", 0, "-9999")]


def deep_classes(folder, seeds=range(4), change=lambda pixels: pixels):
    for seed in seeds:
        for name in CLASSES:
            write(f"{folder}/{name}/{seed}.tif", change(textures(64, seed)[name].astype("u2") * 4))


def test_one_range_serves_all_objects_and_is_printed_stored_and_kept(gputex):
    write("in/a.tif", np.hstack([1000 + 10 * S, 1000 + 3000 * S, 60000 * S]))
    write("masks/a.tif", np.kron([[1, 2, 0]], np.ones((8, 8), "u1")).astype("u1"))
    line = f"extract in --masks masks -o t.parquet {CONTRAST}"
    status, _, said = gputex(line)
    assert (status, table()["glcm_contrast"]) == (0, [0, 720.75])
    assert (
        said
        == "gputex: Grey levels are binned from 1000 to 4000 (the 0.1th to 99.9th percentile).\n"
    )
    assert read_description("t.parquet")["settings"]["gray_ranges"] == [[1000, 4000]]

    write("in/b.tif", 1000 + 3100 * S * (np.arange(8) < 2))
    write("masks/b.tif", np.ones((8, 8), "u1"))
    status, out, said = gputex(line)
    assert (status, "1 unchanged" in out, table()["glcm_contrast"][1]) == (0, True, 720.75)
    assert "from 1000 to 4000 (as for the rows so far)" in said
    assert "4.2% of the pixels fall outside" in said

    write("in/c.tif", 100 * STRIPES)
    write("masks/c.tif", np.ones((8, 8), "u1"))
    status, _, said = gputex(line)
    assert (status, "no one grey range suits" in said, len(table()["path"])) == (2, True, 3)


def test_each_channel_has_a_range_and_rows_have_their_depth_and_time(gputex, device):
    stack = np.stack([10 + 10 * S, 1000 + 3000 * S]) * np.ones((2, 3, 1, 1, 1), "u2")
    write("in/a.ome.tif", stack, metadata={"axes": "TZCYX"})
    write("in/b.tif", 10 + 10 * S)
    write(
        "masks/a.ome.tif",
        np.arange(1, 4, dtype="u1")[:, None, None] * np.ones((8, 8), "u1"),
        photometric="minisblack",
    )
    write("masks/b.tif", np.ones((8, 8), "u1"))
    status, _, said = gputex(f"extract in -o t.parquet {CONTRAST}")
    assert (status, "a.ome.tif: has 2 channels" in said, "--channel (0 to 1)" in said) == (
        1,
        True,
        True,
    )
    options = f"--channel all --masks masks --device {device} --overwrite"
    status, _, said = gputex(f"extract in -o t.parquet {CONTRAST} {options}")
    assert "10 to 20 in channel 0, 1000 to 4000 in channel 1" in said
    found = table()
    assert (status, set(found["glcm_contrast"])) == (0, {720.75})
    expected = [(3 * t + z, t, z, z + 1, c) for t in (0, 1) for z in (0, 1, 2) for c in (0, 1)]
    rows = zip(*(found[name] for name in ("page", "t", "z", "object", "channel")), strict=True)
    assert list(rows) == [*expected, (0, None, None, 1, 0)]


@pytest.mark.parametrize("line", ["extract in -o t.csv", "train in -o m", "encode in -o out"])
def test_8_bit_and_deeper_files_are_ambiguous_for_grey_levels(gputex, line):
    deep_classes("in", [0, 1])
    save(Path("in/grain/8.png"), textures(64)["grain"])
    option = "--pattern" if "encode" in line else "--features"
    status, _, said = gputex(f"{line} {option} gray")
    assert (status, "8.png has 8-bit pixels and" in said) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["in"]
    assert gputex(f"{line} {option} gray:range=tile")[::2] == (0, "")


def test_mixed_depths_with_a_given_range_are_pointed_out(gputex):
    write("in/a.tif", S)
    write("in/b.tif", STRIPES)
    status, _, said = gputex("extract in -o t.csv --features glcm:low=0:high=9")
    assert (status, "uint16 and uint8 pixels" in said) == (0, True)


def test_a_hot_pixel_does_not_flatten_a_map_or_its_labels(gputex):
    image = textures(96)["gravel"].astype("u2") * 4
    low, high = library.gray_range(image)
    image[50, 50] = 65535
    write("a.tif", image, tile=(16, 16))
    status, _, said = gputex(f"map a.tif -o m.tif --window 5 {CONTRAST}")
    with tifffile.TiffFile("m.tif") as file:
        found, settings = file.asarray(), json.loads(file.pages[0].description)["settings"]
    [(low, top)] = settings["gray_ranges"]
    assert (status, top, f"from {low:g} to {top:g}" in said) == (
        0,
        pytest.approx(high, abs=8),
        True,
    )
    spec = f"glcm:levels=32:only=contrast:low={low}:high={top}"
    np.testing.assert_allclose(found, library.feature_map(image, spec, window=5)[..., 0], 1e-6)
    assert (found > 0).all()
    assert gputex("encode a.tif -o labels --pattern gray:levels=8")[0] == 0
    expected = library.encode(image, f"gray:levels=8:low={low}:high={top}")
    np.testing.assert_array_equal(Image.open("labels/a.png"), expected)


def test_no_data_does_not_count_unless_the_user_says_so(gputex, device):
    image = (100 * S + 100).astype(np.int16)
    image[:4] = -9999
    write("in/declared.tif", image, extratags=NODATA)
    alpha = np.uint16(65535) * (image > 0)
    write("in/clear.tif", np.dstack([image.astype("u2"), alpha]), extrasamples=[2])
    line = f"extract in -o t.parquet {CONTRAST} --device {device} --overwrite"
    assert "from 100 to 200" in gputex(line)[2]
    assert table()["glcm_contrast"] == [720.75] * 2
    assert "from -9999 to 55537" in gputex(f"{line} --nodata none")[2]
    Path("in/clear.tif").unlink()
    assert "from -9999 to 100" in gputex(f"{line} --nodata 200")[2]
    assert gputex("encode in -o labels --pattern riu2")[0] == 0
    assert (np.asarray(Image.open("labels/declared.png")) == 10).all(1).tolist() == [1] * 4 + [
        0
    ] * 2


def test_empty_tiles_get_no_class_and_teach_nothing(gputex):
    def with_a_hole(pixels):
        return np.where(np.indices((64, 64)).max(0) < 32, -9999, pixels.astype("i2"))

    deep_classes("in")
    write(
        "in/grain/hole.tif",
        with_a_hole(textures(64, 7)["grain"].astype("u2") * 4),
        extratags=NODATA,
    )
    status, out, _ = gputex("train in -o m --tile 32 --features lbp,glcm:levels=8 --augment")
    assert (status, "51 tiles" in out) == (0, True)
    assert library.load_model("m").ranges.ends[0][0] > 0
    assert gputex("predict m in/grain/hole.tif -o t.parquet")[0] == 0
    assert table()["predicted"] == [None, "grain", "grain", "grain"]


def test_predict_keeps_the_trained_range_and_names_what_lies_far_outside(gputex):
    deep_classes("in")
    deep_classes("new", [9])
    write("new/lifted.tif", textures(64, 9)["grain"].astype("u2") * 4 + 3000)
    for features in ("oltp", "gray:levels=8,lbp"):
        assert gputex(f"train in -o m --features {features}")[0] == 0
        status, out, said = gputex("predict m new -o t.parquet")
        assert (status, "100.0% of the 3 rows" in out) == (0, True)
        assert said.count("may be wrong: lifted.tif (100%).") == 1
    assert "25.1% of the pixels fall outside" in said or "25.2% of the pixels fall outside" in said
    assert gputex("train in -o m")[0] == 0  # the default does not depend on brightness
    assert gputex("predict m new -o t.parquet")[::2] == (0, "")


@pytest.mark.parametrize("factor", [257, 256, 1 / 255])
@pytest.mark.parametrize("colour", [False, True])
def test_evaluate_knows_a_deeper_copy(gputex, factor, colour):
    for k in range(8):
        pixels = np.dstack([textures(32, 3 * k + c)["gravel"] for c in range(3)])
        pixels = pixels if colour else pixels[..., 0]
        save(Path(f"in/{'ab'[k % 2]}/{k}.png"), pixels)
        deep = pixels.astype("f4" if factor < 1 else "u2") * factor
        write(f"in/{'ab'[k % 2]}/{k} deep.tif", deep, photometric="rgb" if colour else None)
    status, out, _ = gputex("evaluate in --classifier nearest --features oltp")
    assert (status, "Copies of other images: 8." in out) == (0, True)


def test_evaluate_leaves_grey_levels_out_of_its_own_choices_for_mixed_depths(gputex):
    deep_classes("in", [0, 1])
    save(Path("in/grain/8.png"), textures(64, 5)["grain"])
    status, out, _ = gputex("evaluate in --classifier lda")
    assert (status, "ulbpm" in out, "glcm" in out) == (0, True, False)


def test_an_ambiguous_array_and_a_soft_mask_are_that_files_error(gputex):
    Path("in").mkdir()
    np.save("in/a.npy", np.zeros((100, 120, 7), "u1"))
    status, _, said = gputex("extract in -o t.parquet")
    assert (status, "pass --axes YXC if" in said) == (1, True)
    assert "--axes YXC" in Path("t.parquet.errors.csv").read_text()
    assert gputex("extract in -o t.parquet --axes yxc --channel all")[0] == 0
    assert table()["channel"] == list(range(7))
    disc = np.uint8(255) * (np.hypot(*np.indices((50, 60)) - 25) < 20)
    save(Path("masks/a.png"), np.asarray(Image.fromarray(disc).resize((120, 100))))
    status, _, said = gputex("extract in -o m.parquet --axes YXC --channel 0 --masks masks")
    assert (status, "a.png has a soft edge" in said) == (1, True)


def test_other_image_formats_are_named_with_a_way_to_convert_them(gputex):
    write("in/a.tif", STRIPES)
    for name in ("b.CZI", "c.czi", "d.nd2", "e.heic", "f.h5", "notes.txt"):
        Path("in", name).write_text("not looked into")
    status, out, said = gputex("extract in -o t.csv")
    assert (status, "(.czi: 2, .h5: 1, .heic: 1, .nd2: 1, not images: 1)" in out) == (0, True)
    assert (said.count("convert it with"), "2 .czi files" in said) == (4, True)
    with pytest.warns(ReportWarning, match=r"2 \.czi files.*bfconvert"):
        library.extract("in")
    Path("in/a.tif").unlink()
    status, _, said = gputex("extract in -o u.csv")
    assert (status, "bfconvert" in said) == (2, True)


def test_a_real_slide_raster_and_ome_file(gputex, data):
    slide = data / "slides/cmu-1-small-region.svs"
    save(Path("masks/cmu-1-small-region.png"), np.ones((2967, 2220), bool))
    assert gputex(f"extract {slide} -o t.parquet --tile 256 --masks masks --features riu2")[0] == 0
    assert (len(table()["page"]), set(table()["page"])) == (11 * 8, {0})
    assert gputex(f"map {slide} -o m.tif --step 64")[0] == 0

    assert gputex(f"extract {data}/rasters -o r.parquet --features gray --channel 0")[0] == 0
    red = tifffile.imread(data / "rasters/RGB.byte.tif")[..., 0]
    counts = np.bincount(red[red > 0], minlength=256)
    shares = [values[0] for name, values in table("r.parquet").items() if name.startswith("gray")]
    np.testing.assert_allclose(shares, counts / counts.sum())

    shutil.copy(data / "formats/tiff/multi-channel.ome.tif", "c.ome.tif")
    assert gputex("extract c.ome.tif -o c.parquet --channel all")[0] == 0
    assert (table("c.parquet")["page"], table("c.parquet")["channel"]) == ([0] * 3, [0, 1, 2])
