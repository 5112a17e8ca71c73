"""Pyramids: their levels, their tissue, their masks and their stains."""

import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage.color import rgb2hed
from skimage.transform import downscale_local_mean

import gputex as library
from gputex.files.read import ImageError, Reading, open_image, read_image
from tests import microscopes, needs
from tests.cli.files import map_settings, matrix, table, write

zarr = needs.package("zarr")

RIU2 = library.feature_names("riu2")
LINE = "-o t.parquet --features riu2 --overwrite"
TISSUE = np.s_[128:384, 256:576]


def levels():
    """Pink noise on white glass, at full, half and an eighth of the size."""
    rng = np.random.default_rng(0)
    full = rng.integers(238, 244, (512, 768, 3), np.uint8)
    full[TISSUE] = rng.integers((150, 60, 120), (230, 160, 200), full[TISSUE].shape)
    return [np.rint(downscale_local_mean(full, (f, f, 1))).astype("u1") for f in (1, 2, 8)]


def save_tiff(name):
    size = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
    with tifffile.TiffWriter(name, ome=True) as file:
        for k, level in enumerate(levels()):
            more = {"subfiletype": 1} if k else {"subifds": 2, "metadata": size}
            file.write(level, tile=(64, 64), compression="zlib", **more)


def save_zarr(name, version=3):
    group = zarr.open_group(name, mode="w", zarr_format=version)
    for k, level in enumerate(levels()):
        planes = np.moveaxis(level, 2, 0)[None, :, None]
        layout = {"shape": planes.shape, "dtype": planes.dtype, "chunks": (1, 1, 1, 64, 64)}
        group.create_array(str(k), **layout)[:] = planes
    steps = [[{"type": "scale", "scale": [1, 1, 1, f / 4, f / 4]}] for f in (1, 2, 8)]
    pyramid = {
        "axes": [{"name": a} | ({"unit": "micrometer"} if a in "yx" else {}) for a in "tczyx"],
        "datasets": [{"path": str(k), "coordinateTransformations": s} for k, s in enumerate(steps)],
    }
    about = {"multiscales": [pyramid]}
    group.attrs.update({"ome": about} if version == 3 else about)


@pytest.fixture(params=["a.ome.tif", "a.ome.zarr", "a.zarr"])
def slide(request, gputex):
    Path("in").mkdir()
    name = f"in/{request.param}"
    save_tiff(name) if name.endswith("tif") else save_zarr(name, 3 if "ome" in name else 2)
    return name


def tiles_of(pixels, rows, factor, side=32):
    corners = zip(rows["y"], rows["x"], strict=True)
    return np.array([pixels[y // factor :, x // factor :][:side, :side] for y, x in corners])


@pytest.mark.parametrize(("choice", "level"), [("--level 1", 1), ("--mpp 0.51", 1), ("--mpp 2", 2)])
def test_a_level_is_read_as_stored_with_places_at_full_resolution(gputex, slide, choice, level):
    assert gputex(f"extract in --tile 32 {choice} {LINE}")[0] == 0
    rows, factor = table(), (1, 2, 8)[level]
    assert (set(rows["path"]), set(rows["label"])) == ({Path(slide).name}, {None})
    assert (max(rows["y"]), max(rows["x"])) == (512 - 32 * factor, 768 - 32 * factor)
    wanted = library.features(tiles_of(levels()[level], rows, factor), "riu2", channel_axis=-1)
    assert_allclose(matrix(rows, RIU2), wanted)


def test_between_levels_the_finer_is_averaged_with_no_seams(gputex):
    save_tiff("a.tif")
    green = levels()[1][..., 1]
    assert_array_equal(
        read_image("a.tif", 1, Reading(mpp=1)), np.rint(downscale_local_mean(green, 2))
    )
    # A factor of 1.5 is a mean of 3 by 3 pixels of the level at twice its size.
    means = downscale_local_mean(np.kron(green, np.ones((2, 2)))[:510], 3)
    with open_image("a.tif", Reading(mpp=0.75)) as image:
        whole = image[0].read(1).values
        assert abs(whole - means).max() <= 0.5
        assert_array_equal(
            image[0].read(1, slice(37, 90), slice(101, 160)).values, whole[37:90, 101:160]
        )
    gputex(f"extract a.tif --tile 32 --mpp 0.75 {LINE}")
    assert table()["x"][:3] == [0, 96, 192]


def test_a_wide_slide_is_cut_both_ways_and_its_rows_stay_in_order(gputex):
    save_tiff("a.tif")
    write("m.tif", np.random.default_rng(0).integers(0, 2, (16, 24), np.uint8))
    whole = library.extract("a.tif", "riu2", tile=16, masks="m.tif")
    assert library.extract("a.tif", "riu2", tile=16, masks="m.tif", max_pixels=14_000).equals(whole)


def test_tissue_is_found_and_the_glass_is_never_decoded(gputex):
    save_tiff("a.tif")
    with tifffile.TiffFile("a.tif") as tif, Path("a.tif").open("r+b") as file:
        glass = np.ones((8, 12), bool)
        glass[2:6, 4:9] = False
        for offset in np.array(tif.pages.first.dataoffsets)[glass.ravel()]:
            file.seek(offset)
            file.write(b"broken")
    assert gputex(f"extract a.tif --tile 96 {LINE}")[0] == 1
    assert gputex(f"extract a.tif --tile 96 --tissue {LINE}")[0] == 0
    rows, inside = table(), np.zeros((512, 768), bool)
    inside[TISSUE] = True
    masks = tiles_of(inside, rows, 1, 96)
    assert "object" not in rows
    assert (len(masks), sum(rows["area"])) == (12, inside.sum())
    assert (rows["centroid_y"][0], rows["centroid_x"][0]) == (159.5, 271.5)
    wanted = library.features(
        tiles_of(levels()[0], rows, 1, 96), "riu2", mask=masks, channel_axis=-1
    )
    assert_allclose(matrix(rows, RIU2), wanted)
    assert gputex("map a.tif -o m.tif --tissue --step 8 --channel dab")[0] == 0
    assert_array_equal(np.isfinite(tifffile.imread("m.tif")[..., 3]), inside[::8, ::8])
    assert gputex("encode a.tif -o labels --tissue --border reflect")[0] == 0
    assert (read_image("labels/a.png")[~inside] == 25).all()


@pytest.mark.parametrize("kind", ["glass", "tissue", "fluorescence", "grey", "unscanned"])
def test_tissue_in_other_scans(gputex, kind):
    pixels, share = levels()[0], {"glass": 0, "tissue": 1}.get(kind, 5 / 24)
    pixels[:100, :100] *= kind != "unscanned"
    changed = {
        "glass": pixels[:128],
        "tissue": pixels[TISSUE],
        "fluorescence": (255 - pixels[..., 1]).astype("u2") * 9,
        "grey": pixels[..., 1],
    }
    write("a.tif", changed.get(kind, pixels))
    with open_image("a.tif", Reading(tissue=True)) as image:
        valid = image[0].read().valid
    assert (1 if valid is None else valid.mean()) == pytest.approx(share, abs=0.002)


def tissue_of(name):
    with open_image(name, Reading(tissue=True)) as image:
        return image[0].read(0).mask()


@pytest.mark.parametrize("kind", ["slide", "tissue", "unscanned", "deep", "mixed", "fluorescence"])
def test_tissue_in_planes_is_that_of_their_colours(gputex, kind):
    pixels = levels()[0][TISSUE] if kind == "tissue" else levels()[0]
    pixels[:, :100] *= kind != "unscanned"
    write("rgb.tif", pixels)
    planes = np.moveaxis(pixels, 2, 0)
    if kind in ("deep", "mixed"):
        planes = planes * np.uint16(16)
    if kind == "fluorescence":
        planes = 245 - planes
    if kind in ("mixed", "fluorescence"):  # beside a channel that shows only noise
        planes[0] = np.random.default_rng(0).poisson(12, planes[0].shape)
    write("a.tif", planes, ome=True, metadata={"axes": "CYX"}, photometric="minisblack")
    names = microscopes.labelled("Channel 0", "Channel 1", "Channel 2")
    microscopes.write_zarr("a.zarr", [planes[None, :, None]], "tczyx", **names)
    for name in ("a.tif", "a.zarr"):
        assert (tissue_of(name) != tissue_of("rgb.tif")).mean() < 0.001


def test_each_slide_is_read_at_its_own_pixel_size_or_else_the_one_given(gputex):
    Path("in").mkdir()
    for name, mpp in {"a": "0,5000", "b": "0", "c": "1,0"}.items():
        microscopes.write_svs(f"in/{name}.svs", levels()[2], mpp)
    status, _, said = gputex(f"extract in --tile 16 --mpp 1 {LINE}")
    assert (status, set(table()["path"])) == (1, {"a.svs", "c.svs"})
    assert "b.svs: does not say how large its pixels are; give --pixel-size" in said
    assert gputex(f"extract in --tile 16 --mpp 1 --pixel-size 0.25 {LINE}")[0] == 0
    assert [table()["path"].count(f"{name}.svs") for name in "abc"] == [6, 1, 24]
    assert "above 0" in gputex(f"extract in --pixel-size 0 {LINE}")[2]


@pytest.mark.parametrize(
    ("line", "side"),
    [
        ("map a.tif -o m.tif --mpp 3 --step 16 --features gray:levels=2", 48),
        ("map a.tif -o m.tif --level 2 --features gray:levels=2", 2),
        ("segment a.tif -o m.tif --mpp 2 --clusters 2", 2),
    ],
)
def test_a_raster_records_its_resolution(gputex, line, side):
    save_tiff("a.tif")
    assert gputex(line)[0] == 0
    with tifffile.TiffFile("m.tif") as tif, open_image("m.tif") as image:
        assert tif.pages.first.get_resolution("MICROMETER") == pytest.approx((1 / side,) * 2)
        assert image.pixel_size == pytest.approx((side, side))


def test_channels_in_files_of_their_own_keep_their_numbers(gputex):
    planes = np.moveaxis(levels()[2], 2, 0)
    microscopes.write_ome_files("in", planes[None, :, None], ["DAPI", "GFP", "RFP"])
    for channel, name in [(0, "0.ome.tif"), (1, "1.ome.tif"), ("RFP", "2.ome.tif")]:
        said = gputex(f"extract in --channel {channel} {LINE}")[2]
        assert (table()["path"], said.count("of its data set's channels")) == ([name], 2)
    assert gputex(f"extract in --wide --match '(?P<channel>[0-9]).ome' {LINE}")[0] == 0
    assert_allclose(
        matrix(table(), [f"1_{n}" for n in RIU2])[0], library.features(planes[1], "riu2")
    )


def test_fiji_hyperstacks_of_other_titles_share_their_columns(gputex):
    for name in "ab":
        labels = [f"c:{c}/3 z:{z}/2 - {name}.czi" for z in (1, 2) for c in (1, 2, 3)]
        stack = np.stack([np.moveaxis(levels()[2], 2, 0)] * 2)
        write(f"in/{name}.tif", stack, imagej=True, metadata={"axes": "ZCYX", "Labels": labels})
    assert gputex(f"extract in --wide {LINE}")[0] == 0
    assert len(table()[f"ch2_{RIU2[0]}"]) == 4


def test_a_geotiff_mask_must_cover_the_same_ground(gputex):
    def place(side, east):
        return [(33550, "d", 3, (side, side, 0)), (33922, "d", 6, (0, 0, 0, east, 9000, 0))]

    with tifffile.TiffWriter("a.tif") as file:
        file.write(levels()[1], tile=(64, 64), extratags=place(30, 5000), metadata=None)
        file.write(levels()[2], tile=(64, 64), subfiletype=1, metadata=None)
    for side, east, fits in [(120, 5000, True), (30, 5000, False), (120, 5120, False)]:
        write("m.tif", np.ones((64, 96), "u1"), extratags=place(side, east))
        status, _, said = gputex(f"extract a.tif --masks m.tif {LINE}")
        assert (status == 0, "covers other ground" not in said) == (fits, fits)


@pytest.mark.parametrize(("shrink", "level"), [(16, 0), (1, 1), (8, 1), (2, 1)])
def test_a_mask_may_be_of_any_level(gputex, slide, shrink, level):
    mask = np.zeros((512, 768), "u1")
    mask[64:192, 96:192] = 3
    Image.fromarray(mask[::shrink, ::shrink]).save("in/a_mask.png")
    assert gputex(f"extract in --masks in --tile 32 --level {level} {LINE}")[0] == 0
    rows, area = table(), np.array(table()["area"])
    assert (area.sum(), set(rows["object"])) == (128 * 96 / 4**level, {3})
    assert np.average(rows["centroid_x"], weights=area) == pytest.approx(143.5)
    Image.fromarray(mask[::4, ::8]).save("in/a_mask.png")
    assert "is 96×128" in gputex(f"extract in --masks in --tile 32 {LINE}")[2]


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_stains_are_scikit_images(gputex, dtype):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 50, 3))
    write(
        "a.tif",
        (pixels * {"u1": 1, "u2": 257, "f4": 1 / 255}[dtype]).astype(dtype),
        photometric="rgb",
    )
    for k, name in enumerate(["Haematoxylin", "eosin", "DAB"]):
        assert_allclose(read_image("a.tif", name), rgb2hed(pixels / 255)[..., k], atol=1e-6)
    write("a.tif", pixels.astype("f4"), photometric="rgb")
    with pytest.raises(ImageError, match="from 0 to 1"):
        read_image("a.tif", "eosin")


def test_a_stain_gets_a_grey_range_beside_8_bit_grey(gputex, slide):
    line = "extract in -o t.parquet --features glcm:only=contrast --channel grey,eosin --wide"
    status, _, said = gputex(line)
    assert (status, said.count("in channel")) == (0, 1)
    grey = library.features(levels()[0], "glcm:only=contrast", channel_axis=-1)
    assert table()["grey_glcm_contrast"] == grey.tolist()
    assert "1 unchanged" in gputex(line)[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a.tif --level 3", "no level 3, but 0 to 2"),
        ("a.tif --mpp 0.1", "0.25 µm at its finest"),
        ("a.tif --mpp 0", "above 0"),
        ("a.tif --mpp 1 --level 1", "only one"),
        ("b.tif --mpp 1", "how large its pixels are"),
        ("b.tif --channel dab", "no channel 'dab'"),
    ],
)
def test_what_a_slide_lacks_is_refused_before_any_work(gputex, line, cause):
    save_tiff("a.tif")
    write("b.tif", np.zeros((32, 32), "u1"))
    for command in (
        "extract -o t.csv",
        "map -o t.tif",
        "encode -o t.d",
        "segment --clusters 2 -o t.png",
    ):
        status, _, said = gputex(f"{command} {line}")
        assert (status, said.count("\n")) == (2, 1)
        assert cause in said
    assert not list(Path().glob("t.*"))


def test_a_zarr_plate_gives_its_images_and_notices_a_changed_chunk(gputex):
    zarr.open_group("in/plate.zarr", mode="w").create_group("A")
    for field in "01":
        save_zarr(f"in/plate.zarr/A/{field}")
    line = "extract in -o t.parquet --level 2"
    gputex(line)
    assert table()["path"] == ["plate.zarr/A/0", "plate.zarr/A/1"]
    zarr.open_group("in/plate.zarr/A/1")["2"][..., :9, :9] = 0
    assert "1 unchanged" in gputex(line)[1]


def test_zarr_names_its_extra(gputex, monkeypatch):
    save_zarr("a.zarr")
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(ImageError, match=r'pip install ".\[zarr\]"'):
        open_image("a.zarr")


def test_maps_of_a_folder_have_each_channels_bands_and_share_its_range(gputex, device):
    rng = np.random.default_rng(0)
    images = {
        name: rng.integers(0, top, (3, 24, 20), "u2") for name, top in (("a", 100), ("x/b", 900))
    }
    for name, pixels in images.items():
        write(f"in/{name}.tif", pixels, photometric="minisblack", planarconfig="separate")
    Path("in/c.tif").write_bytes(b"II*\0")
    glcm = "glcm:levels=8:only=contrast"
    line = (
        f"map in -o in/maps --channel 2,0 --window 5 --features {glcm} --sheet s --device {device}"
    )
    for _ in range(2):  # its own output is not an input
        status, out, said = gputex(line)
        assert (status, "2 images" in out, "c.tif" in said) == (1, True, True)
    ranges = map_settings("in/maps/a.tif")["gray_ranges"]
    assert ranges == map_settings("in/maps/x/b.tif")["gray_ranges"]
    assert b"ch2_glcm_contrast" in Path("in/maps/a.tif").read_bytes()
    assert Path("s/x/b.png").exists()
    for name, pixels in images.items():
        for band, (channel, (low, high)) in enumerate(zip((2, 0), ranges, strict=True)):
            wanted = library.feature_map(pixels[channel], f"{glcm}:low={low}:high={high}", window=5)
            assert_allclose(tifffile.imread(f"in/maps/{name}.tif")[..., band], wanted[..., 0], 1e-6)


def test_a_map_of_a_lower_level_lies_on_the_same_ground(gputex):
    place = [(33550, "d", 3, (30, 30, 0)), (33922, "d", 6, (0, 0, 0, 5000, 9000, 0))]
    with tifffile.TiffWriter("a.tif") as file:
        file.write(levels()[0], tile=(64, 64), extratags=place, metadata=None)
        file.write(levels()[1], tile=(64, 64), subfiletype=1, metadata=None)
    assert gputex("map a.tif -o m.tif --level 1 --features gray:levels=2")[0] == 0
    with tifffile.TiffFile("m.tif") as tif:
        tags = tif.pages.first.tags
        assert (tags[33550].value[:2], tags[33922].value[3:5]) == ((60, 60), (5000, 9000))
    assert map_settings("m.tif")["gray_ranges"] == [[0, 255]]


def test_the_real_slide(gputex, data):
    line = f"extract {data / 'slides'} --tile 128 --tissue --mpp 1 --channel hematoxylin {LINE}"
    assert gputex(line)[0] == 0
    assert 0.3 < sum(table()["area"]) * 4 / (2220 * 2967) < 0.4
    assert sorted(set(table()["x"]))[:3] == [0, 257, 513]


def test_a_slide_with_no_tissue_is_named(gputex):
    write("in/glass.tif", levels()[0][:128])
    write("in/tissue.tif", levels()[0])
    status, _, said = gputex(f"extract in --tile 64 --tissue {LINE}")
    assert (status, set(table()["path"])) == (0, {"tissue.tif"})
    assert "No tissue was found in a whole tile of 1 image: glass.tif." in said
