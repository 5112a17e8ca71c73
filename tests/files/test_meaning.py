"""What a file means: its axes, levels, channels, display tables and missing data."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import gputex
from gputex.files.read import ImageError, Reading, open_image, read_image
from tests import needs, samples
from tests.samples import STRIPES as S, read_labels
from tests.scans import write_slice

imagecodecs = needs.package("imagecodecs")

RNG = np.random.default_rng(0)
GREY, RGB = samples.tiles((48, 64)), RNG.integers(0, 256, (48, 64, 3), np.uint8)
BLUE = np.outer([0, 0, 257], np.arange(256)).astype(np.uint16)
IMAGEJ = {"description": "ImageJ=1.54f\n", "metadata": None}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize("style", [{"imagej": True}, {"ome": True}, {}])
@pytest.mark.parametrize("axes", ["TZCYX", "ZCYX", "CYX", "TYX"])
def test_axes_come_from_the_file_and_channels_are_not_pages(path, style, axes):
    sizes = {axis: {"T": 2, "Z": 5, "C": 6, "Y": 9, "X": 11}[axis] for axis in axes}
    array = RNG.integers(0, 9999, [*sizes.values()], np.uint16)
    tifffile.imwrite(path, array, metadata={"axes": axes}, photometric="minisblack", **style)
    with open_image(path) as image:
        assert image.axes == sizes
        assert len(image) == sizes.get("T", 1) * sizes.get("Z", 1)
        for page in image:
            for channel in page.bands:
                place = {"T": page.t, "Z": page.z, "C": channel}
                expected = array[tuple(place[axis] for axis in axes[:-2])]
                assert_array_equal(page.read(channel).values, expected)


def test_channels_before_depth(path):
    array = RNG.integers(0, 99, (2, 5, 9, 11), np.uint8)
    names = {"Channel": {"Name": ["DAPI", "GFP"]}, "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}
    tifffile.imwrite(path, array, ome=True, metadata={"axes": "CZYX", **names})
    with open_image(path) as image:
        assert (image[3].channel_names, image.pixel_size) == (["DAPI", "GFP"], (0.5, 0.25))
        assert_array_equal(image[3].read(1).values, array[1, 3])
        with pytest.raises(ImageError, match=r"2 channels.*`channel=`.*'DAPI', 'GFP'"):
            image[0].read()


def test_imagej_names_its_channels_and_pixels(path):
    metadata = {"axes": "CYX", "Labels": ["a", "b"], "unit": "um"}
    tifffile.imwrite(path, np.stack([GREY] * 2), imagej=True, resolution=(4, 2), metadata=metadata)
    with open_image(path) as image:
        assert (image[0].channel_names, image.pixel_size) == (["a", "b"], (0.5, 0.25))


def test_each_file_of_an_ome_data_set_gives_its_own_plane(tmp_path):
    planes = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1"><UUID FileName="{c}.ome.tif">urn:uuid:{c}'
        "</UUID></TiffData>"
        for c in (0, 1)
    )
    for c in (0, 1):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{c}"><Image ID="Image:0"><Pixels '
            'Type="uint8" DimensionOrder="XYCZT" SizeX="64" SizeY="48" SizeC="2" SizeZ="1" '
            f'SizeT="1">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{c}.ome.tif", GREY // (1 + c), description=xml, metadata=None)
    assert_array_equal(read_image(tmp_path / "1.ome.tif"), GREY // 2)


@pytest.mark.parametrize("kind", ["flagged", "unflagged", "bare", "subifds", "ome", "svs"])
def test_lower_levels_labels_and_thumbnails_are_not_pages(path, kind):
    plain = {"metadata": None} if kind in ("bare", "svs") else {}
    with tifffile.TiffWriter(path, ome=kind == "ome") as file:
        more = {"subifds": 2} if kind in ("subifds", "ome") else {}
        if kind == "svs":
            more = {"description": "Aperio Image Library\n64x48|MPP = 0.499"}
        file.write(RGB, tile=(16, 16), **plain, **more)
        if kind == "svs":
            file.write(RGB[::3, ::3], description="Aperio Image Library\n->", **plain)
        for step in (2, 4):
            flag = kind in ("flagged", "subifds", "ome")
            file.write(RGB[::step, ::step], tile=(16, 16), subfiletype=flag, **plain)
        if kind == "ome":
            file.write(RGB[:20, :20], metadata={"Name": "label image"})
            file.write(RGB[:10, :30], metadata={"Name": "macro"})
    with open_image(path) as image:
        assert (len(image), image.levels) == (1, [(48, 64), (24, 32), (12, 16)])
        assert_array_equal(image.page(0, 2).read(1).values, RGB[::4, ::4, 1])
        assert image.pixel_size == ((0.499, 0.499) if kind == "svs" else None)


@pytest.mark.parametrize("metadata", [None, {}])
def test_a_smaller_page_is_still_a_page_and_keeps_its_place(path, metadata):
    pages = [GREY, GREY[::2, ::2], GREY // 2]
    with tifffile.TiffWriter(path) as file:
        for page in pages:
            file.write(page, metadata=metadata)
    with open_image(path) as image:
        for page, expected in zip(image, pages, strict=True):
            assert_array_equal(page.read().values, expected)


def test_a_real_slide_is_one_page(data):
    with open_image(data / "slides/cmu-1-small-region.svs") as image:
        assert (image.axes, image.pixel_size) == ({"C": 3, "Y": 2967, "X": 2220}, (0.499, 0.499))


def test_an_imagej_stack_that_was_cut_is_an_error(path):
    stack = np.stack([GREY] * 5)
    tifffile.imwrite(path, stack, imagej=True, truncate=True, metadata={"axes": "ZYX"})
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(ImageError, match="truncated"), open_image(path) as image:
        [page.read() for page in image]


@pytest.mark.parametrize("table", [{"colormap": BLUE}, {"photometric": "miniswhite"}])
def test_a_display_table_is_not_data(path, table):
    tifffile.imwrite(path, 100 * S, **table, **IMAGEJ)
    assert_array_equal(read_image(path), 100 * S)
    with Image.open(path) as picture:
        assert gputex.features(picture, "glcm:only=contrast").item() == 7500


@pytest.mark.parametrize("style", [IMAGEJ, {}])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_an_inverting_table_leaves_masks_and_measurements_alone(path, style, dtype):
    labels = np.kron([[0, 1], [2, 0]], np.ones((4, 4))).astype(dtype)
    tifffile.imwrite(path, labels, photometric="miniswhite", **style)
    assert_array_equal(read_labels(path), labels)
    assert np.array_equal(read_image(path), labels) == bool(style)


@pytest.mark.parametrize("kind", ["npy", "tif", "bare.tif"])
def test_an_array_that_may_end_in_channels_is_ambiguous(tmp_path, kind):
    path, array = tmp_path / f"a.{kind}", RNG.integers(0, 99, (100, 120, 7), np.uint8)
    if kind == "npy":
        np.save(path, array)
    else:
        tifffile.imwrite(path, array, metadata=None if "bare" in kind else {})
    with pytest.raises(ImageError, match=r"100×120×7.*`axes='YXC'`"):
        open_image(path)
    assert_array_equal(read_image(path, 5, Reading("YXC")), array[..., 5])
    assert_array_equal(read_image(path, 5, Reading("CXY")), array[5].T)
    with open_image(path, Reading("YXZ")) as image:
        assert (len(image), image[6].z) == (7, 6)
        assert_array_equal(image[6].read(None, slice(3, 9)).values, array[3:9, :, 6])
    with open_image(path, Reading("PYX")) as image:
        assert image.axes == {"P": 100, "Y": 120, "X": 7}


def test_axes_that_tifffile_recorded_are_believed(path):
    array = RNG.integers(0, 99, (100, 120, 7), np.uint8)
    tifffile.imwrite(path, array, metadata={"axes": "YXC"})
    assert_array_equal(read_image(path, 6), array[..., 6])


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_a_band_tagged_as_alpha_hides_pixels_until_it_is_asked_for(path, planar):
    bands = np.dstack([RGB, GREY])
    stored = bands if planar == "contig" else np.moveaxis(bands, 2, 0)
    tifffile.imwrite(path, stored, photometric="rgb", planarconfig=planar, extrasamples=[2])
    with open_image(path) as image:
        page = image[0]
        assert_array_equal(page.read(0).valid, GREY != 0)
        assert_array_equal(page.read(3).values, GREY)
        assert [pixels.valid for pixels in page.read_channels(page.bands)] == [None] * 4


def test_transparency_is_no_data_in_files_and_in_pillow_images(data):
    paths = sorted((data / "formats/png").glob("t[bpm]*.png"))
    for path in (path for path in paths if "16" not in path.name):
        expected = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
        shown = expected[..., -1] > 0 if expected.shape[2] in (2, 4) else None
        with open_image(path) as image, Image.open(path) as picture:
            values, valid, _ = image[0].read()
            assert_array_equal(valid, shown, path.name)
            if path.name != "tbbn0g04.png":  # Pillow stretches its pixels, but not its clear value
                found = gputex.histogram(picture, "gray")
                assert_array_equal(found, gputex.histogram(values, "gray", mask=valid), path.name)


@pytest.mark.parametrize("mode", ["P", "RGB", "RGBA", "L", "1", "CMYK", "I;16", "F"])
def test_a_pillow_image_gives_the_features_of_its_file(tmp_path, mode):
    picture = Image.fromarray(np.dstack([RGB, GREY]) if mode == "RGBA" else RGB)
    exif = Image.Exif()
    exif[274] = 6
    path = tmp_path / ("a.png" if mode in ("P", "RGBA") else "a.tif")
    (picture.convert("L") if mode == "I;16" else picture).convert(mode).save(
        path, exif=exif, compression="tiff_lzw"
    )
    with open_image(path) as image:
        values, valid, _ = image[0].read()
    expected = gputex.encode(values, "lbp", mask=valid)
    with Image.open(path) as opened:
        assert_array_equal(gputex.encode(opened, "lbp"), expected)
        assert_array_equal(gputex.encode([opened], "lbp", channel_axis=-1)[0], expected)
        row = gputex.TextureFeatures("lbp").transform([opened])[0]
        assert_array_equal(row, gputex.features(values, "lbp", mask=valid))


def test_a_palette_image_as_regions_gives_its_indices():
    regions = Image.fromarray(np.kron([[0, 3], [9, 0]], np.ones((24, 32))).astype("u1")).convert(
        "P"
    )
    regions.putpalette(RNG.bytes(768))
    assert gputex.region_features(GREY, regions).ids.tolist() == [3, 9]


DEEP = RNG.integers(0, 4096, (48, 64, 3), np.uint16)
CODECS = {
    "jp2": lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="jp2", reversible=True),
    "j2k": lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True),
    "jxl": lambda pixels: imagecodecs.jpegxl_encode(pixels, lossless=True),
    "avif": lambda pixels: imagecodecs.avif_encode(
        pixels, level=100, bitspersample=12 if pixels.itemsize > 1 else 8
    ),
}


@pytest.mark.parametrize("kind", CODECS)
@pytest.mark.parametrize("pixels", [GREY, RGB, DEEP, DEEP[:37, :50, 0].copy()], ids=range(4))
def test_newer_formats_keep_their_depth_and_are_refused_if_cut_or_too_large(tmp_path, kind, pixels):
    path, whole = tmp_path / f"a.{kind}", CODECS[kind](pixels)
    path.write_bytes(whole)
    assert_array_equal(read_image(path, 0), np.atleast_3d(pixels)[..., 0], strict=True)
    with pytest.raises(ImageError, match=f"{pixels.shape[1]}×{len(pixels)}.*max_pixels"):
        read_image(path, 0, Reading(max_pixels=1000))
    for length in (20, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:length])
        with pytest.raises(ImageError):
            read_image(path)


@pytest.mark.parametrize("rle", [False, True])
def test_tga(tmp_path, rle):
    path = tmp_path / "a.TGA"
    Image.fromarray(RGB).save(path, rle=rle)
    assert_array_equal(read_image(path, 2), RGB[..., 2])
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ImageError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize("preamble", [b"", b"II*\0"])
@pytest.mark.parametrize("name", ["a.dcm", "IM0001"])
def test_dicom_is_known_by_the_word_after_its_preamble(tmp_path, preamble, name):
    pixels = np.arange(20, dtype=np.int16).reshape(4, 5)
    write_slice(tmp_path / name, pixels, preamble=preamble)
    assert (read_image(tmp_path / name) == pixels).all()
