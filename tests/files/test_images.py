"""The same picture gives the same pixels in every lossless form, and a broken file says so."""

import io
import os
import struct
import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from gputex.core.pixels import to_gray
from gputex.files.read import ImageError, Reading, open_image, read_image
from tests.samples import read_labels

rng = np.random.default_rng(0)
RGB = rng.integers(0, 256, (37, 50, 3), np.uint8)
GREY = np.asarray(Image.fromarray(RGB).convert("L"))
ALPHA = rng.integers(0, 256, (37, 50), np.uint8)
DEEP = rng.integers(0, 65536, (37, 50, 3), np.uint16)
DEEP_GREY = ((DEEP @ np.array([19595, 38470, 7471]) + 32768) >> 16).astype(np.uint16)
NIBBLES = GREY >> 4
BITS = GREY > 127
FLOATS = rng.normal(size=(37, 50)).astype(np.float32)
ORDER = rng.permutation(256).astype(np.uint8)


def pillow(pixels, kind, **options):
    def write(path):
        image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
        image.save(path, kind, **options)

    return write


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def packed_tiff(pixels, bits):
    """Older imagecodecs unpacks such samples, but cannot pack them."""
    digits = (pixels[..., None] >> np.arange(bits)[::-1]) & 1
    strip = np.packbits(digits.reshape(len(pixels), -1), axis=1).tobytes()
    layout = {"shape": pixels.shape, "dtype": pixels.dtype, "rowsperstrip": len(pixels)}
    return lambda path: tifffile.imwrite(path, iter([strip]), bitspersample=bits, **layout)


def libpng(pixels):
    return lambda path: path.write_bytes(pytest.importorskip("imagecodecs").png_encode(pixels))


def raw(header, body):
    return lambda path: path.write_bytes(header + body)


def npy(array):
    def write(path):
        with path.open("wb") as file:
            np.save(file, array)

    return write


def png_bytes(width, height, bits, rows):
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, bits, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + bytes(row) for row in rows)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def shuffled_palette():
    image = Image.fromarray(np.argsort(ORDER).astype(np.uint8)[GREY])
    image.putpalette(np.repeat(ORDER, 3).tobytes())
    return image


def text(values):
    return " ".join(map(str, values.ravel().tolist())).encode()


INDICES = np.asarray(shuffled_palette())
PACKED = NIBBLES[:, ::2] << 4 | NIBBLES[:, 1::2]
CMYK = np.dstack([RGB, ALPHA])
CMYK_GREY = np.asarray(Image.frombytes("CMYK", (50, 37), CMYK).convert("RGB").convert("L"))
FORMS = {
    **{f"grey {k}": (GREY, pillow(GREY, k)) for k in ("png", "bmp", "gif", "tiff", "ppm")},
    **{f"rgb {k}": (GREY, pillow(RGB, k)) for k in ("png", "bmp", "tiff", "ppm")},
    **{f"rgba {k}": (GREY, pillow(np.dstack([RGB, ALPHA]), k)) for k in ("png", "tiff")},
    **{f"grey+alpha {k}": (GREY, pillow(np.dstack([GREY, ALPHA]), k)) for k in ("png", "tiff")},
    **{
        f"palette {k}": (GREY, pillow(shuffled_palette(), k)) for k in ("png", "bmp", "gif", "tiff")
    },
    **{
        f"1 bit {k}": (BITS * np.uint8(255), pillow(BITS, k)) for k in ("png", "bmp", "tiff", "ppm")
    },
    "webp": (GREY, pillow(RGB, "webp", lossless=True)),
    "grey as rgb": (GREY, pillow(np.dstack([GREY] * 3), "png")),
    "palette × 257": (GREY, tiff(INDICES, colormap=np.stack([ORDER * np.uint16(257)] * 3))),
    "white is zero": (GREY, tiff(255 - GREY, photometric="miniswhite")),
    "planar": (GREY, tiff(np.moveaxis(RGB, 2, 0), photometric="rgb", planarconfig="separate")),
    "tiled": (GREY, tiff(RGB, tile=(16, 32), compression="zlib")),
    "cmyk": (CMYK_GREY, tiff(CMYK, photometric="separated")),
    "plain pgm": (GREY, raw(b"P2\n# a note\n50 37\n255\n", text(GREY))),
    "plain ppm": (GREY, raw(b"P3 50 37 255\r\n", text(RGB))),
    "plain pbm": (BITS * np.uint8(255), raw(b"P1 50 37\n", text(1 - BITS).replace(b" ", b""))),
    "4 bits png": (NIBBLES * 17, raw(b"", png_bytes(50, 37, 4, PACKED))),
    "4 bits pgm": (NIBBLES * 17, raw(b"P5 50 37 15\n", NIBBLES.tobytes())),
    "4 bits tiff": (NIBBLES * 17, packed_tiff(NIBBLES, 4)),
    "12 bits pgm": (DEEP_GREY >> 4, raw(b"P5 50 37 4095\n", (DEEP_GREY >> 4).astype(">u2").data)),
    "12 bits tiff": (DEEP_GREY >> 4, packed_tiff(DEEP_GREY >> 4, 12)),
    "16 bits png": (DEEP_GREY, pillow(DEEP_GREY, "png")),
    "16 bits rgb png": (DEEP_GREY, libpng(DEEP)),
    "16 bits rgba png": (DEEP_GREY, libpng(np.dstack([DEEP, DEEP_GREY]))),
    "16 bits grey+alpha png": (DEEP_GREY, libpng(np.dstack([DEEP_GREY, DEEP[..., 0]]))),
    "16 bits ppm": (DEEP_GREY, raw(b"P6 50 37 65535\n", DEEP.astype(">u2").tobytes())),
    "big-endian": (DEEP_GREY, tiff(DEEP, byteorder=">")),
    "big-endian white": (DEEP_GREY, tiff(~DEEP_GREY, byteorder=">", photometric="miniswhite")),
    "predicted": (DEEP_GREY, tiff(DEEP, byteorder=">", compression="lzw", predictor=True)),
    "float": (FLOATS, tiff(FLOATS)),
    "float as rgb": (FLOATS, tiff(np.dstack([FLOATS] * 3), photometric="rgb")),
    "pfm": (FLOATS, pillow(FLOATS, "ppm")),
    "npy": (GREY, npy(GREY)),
    "npy rgb": (GREY, npy(RGB)),
    "npy channels first": (GREY, npy(np.moveaxis(RGB, 2, 0)[None].copy())),
    "npy fortran big-endian": (DEEP_GREY, npy(np.asfortranarray(DEEP.astype(">u2")))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_lossless_form_gives_the_same_pixels(tmp_path, form):
    expected, write = FORMS[form]
    path = tmp_path / "misnamed.JPG"
    write(path)
    np.testing.assert_array_equal(read_image(path), expected, strict=True)
    with open_image(path) as pages:
        window = slice(5, 33), slice(17, 49)
        np.testing.assert_array_equal(pages[0].read(None, *window).values, expected[window])


@pytest.mark.parametrize("form", FORMS)
def test_a_file_cut_short_is_an_error(tmp_path, form):
    path = tmp_path / "cut"
    FORMS[form][1](path)
    whole = path.read_bytes()
    for length in (0, 9, 40, len(whole) // 2, len(whole) * 9 // 10):
        path.write_bytes(whole[:length])
        with pytest.raises(ImageError, match="cut: "):
            read_image(path)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_gives_pillows_pixels_unless_its_tail_is_lost(tmp_path, mode, options):
    path = tmp_path / "a.jpg"
    Image.fromarray(RGB).convert(mode).save(path, **options)
    whole = path.read_bytes()
    expected = Image.open(io.BytesIO(whole)).convert("RGB").convert("L")
    path.write_bytes(whole + b"what phones append")
    np.testing.assert_array_equal(read_image(path), expected)
    kept = whole[: len(whole) * 3 // 4]
    for broken in (kept, kept.ljust(2 * len(whole), b"\0")):
        path.write_bytes(broken)
        with pytest.raises(ImageError, match="truncated"):
            read_image(path)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_jpeg_that_lost_pixels_before_its_end_marker_is_an_error(tmp_path, mode):
    path = tmp_path / "a.jpg"
    noise = np.random.default_rng(0).integers(0, 256, (128, 128), np.uint8)
    Image.fromarray(noise).convert(mode).save(path)
    whole = path.read_bytes()
    head, tail = whole[:2000], whole[4000:]
    for broken in (head + b"\xff\xd9", head + tail, head + b"\xff\xe5" + whole[2002:]):
        path.write_bytes(broken)
        with pytest.raises(ImageError, match="truncated"):
            read_image(path)


def test_a_jpeg_is_read_alike_whichever_was_read_before(tmp_path):
    names = ["first", "same header", "other tables", "colour"]
    for name, pixels, quality in zip(
        names, [GREY, ALPHA, GREY, RGB], [90, 90, 50, 90], strict=True
    ):
        Image.fromarray(pixels).save(tmp_path / name, "jpeg", quality=quality)
    whole = (tmp_path / "first").read_bytes()
    for name in names + names[::-1]:
        with Image.open(tmp_path / name) as expected:
            np.testing.assert_array_equal(read_image(tmp_path / name), expected.convert("L"))
    for length in range(3, whole.index(b"\xff\xda") + 10):
        read_image(tmp_path / "colour")
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(ImageError):
            read_image(tmp_path / "cut")
        assert read_image(tmp_path / "first").shape == GREY.shape


def test_a_plain_png_is_read_without_loading_pillow(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    code = (
        "import sys; from gputex.files.read import read_image; read_image(sys.argv[1]);"
        "assert 'PIL' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.png"], check=True)


def test_every_8_bit_colour_turns_grey_by_the_integer_formula():
    green, blue = np.indices((256, 256))
    for red in range(256):
        colours = np.dstack([np.full_like(green, red), green, blue]).astype(np.uint8)
        expected = (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16
        np.testing.assert_array_equal(to_gray(colours, -1), expected)


def test_a_jpeg_inside_a_tiff_that_lost_its_tail_is_an_error(tmp_path):
    pytest.importorskip("imagecodecs")
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, RGB, compression="jpeg")
    read_image(path)
    path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    with pytest.raises(ImageError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize(("colour", "samples"), [(0, 1), (4, 2), (2, 3), (6, 4)])
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("interlace", [0, 1])
def test_a_png_whose_stream_ends_between_rows_is_an_error(
    tmp_path, colour, samples, bits, interlace
):
    def read(rows, value):  # one column, which interlacing only reorders
        header = struct.pack(">IIBBxxB", 1, 7, bits, colour, interlace)
        data = zlib.compress((b"\0" + bytes([value]) * (samples * bits // 8)) * rows)
        chunks = [b"IHDR" + header, b"IDAT" + data, b"IEND"]
        framed = [(len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks]
        (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
        return read_image(tmp_path / "a.png")

    for value in range(256):
        assert read(7, value).ravel().tolist() == [value * (257 if bits == 16 else 1)] * 7
    with pytest.raises(ImageError, match="truncated"):
        read(6, 9)


def test_a_flipped_bit_in_a_png_is_an_error(tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(GREY).save(path, compress_level=0)
    damaged = bytearray(path.read_bytes())
    damaged[-30] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(ImageError, match="corrupt"):
        read_image(path)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["png", "jpeg", "webp", "tiff"])
def test_orientation_is_applied_to_any_window(tmp_path, kind, orientation):
    path = tmp_path / "a"
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(path, kind, exif=exif, lossless=True)
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image).convert("L"))
    with open_image(path) as pages:
        assert pages[0].shape == expected.shape
        np.testing.assert_array_equal(
            pages[0].read(None, slice(3, 20), slice(9, None)).values, expected[3:20, 9:]
        )


@pytest.mark.parametrize("kind", ["tiff", "gif", "webp", "png"])
def test_every_page_is_read_and_a_lost_page_is_an_error(tmp_path, kind):
    path = tmp_path / "a"
    stack = np.moveaxis(RGB, 2, 0)
    first, *rest = map(Image.fromarray, stack)
    first.save(path, kind, save_all=True, append_images=rest, lossless=True)
    with open_image(path) as pages:
        np.testing.assert_array_equal([pages[i].read().values for i in (2, 0, 1)], stack[[2, 0, 1]])
    with pytest.raises(ImageError, match="3 pages"):
        read_image(path)
    whole = path.read_bytes()
    for length in range(200, len(whole) - 100, 97):
        path.write_bytes(whole[:length])
        with pytest.raises(ImageError), open_image(path) as pages:
            [page.read().values for page in pages]


def test_thumbnails_are_not_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(GREY[::4, ::4], subfiletype=1)
        writer.write(GREY)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), GREY)


def test_an_imagej_stack_that_lists_one_page_gives_them_all(tmp_path):
    stack = np.moveaxis(DEEP, 2, 0)
    tifffile.imwrite(
        tmp_path / "a.tif", stack, imagej=True, truncate=True, metadata={"axes": "ZYX"}
    )
    with open_image(tmp_path / "a.tif") as pages:
        np.testing.assert_array_equal([page.read().values for page in pages], stack)


def test_small_tiffs_of_one_size_keep_their_own_pixels_and_meaning(tmp_path):
    for pixels, photometric in [(GREY, 1), (ALPHA, 1), (ALPHA, 0), (GREY, 0), (GREY, 1)]:
        tifffile.imwrite(tmp_path / "a.tif", pixels, photometric=photometric)
        expected = pixels if photometric else ~pixels
        np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), expected)


def test_bands_need_a_channel(tmp_path):
    path, bands = tmp_path / "a.tif", np.dstack([RGB, RGB[..., :2] // 2])
    tifffile.imwrite(path, bands, photometric="minisblack", planarconfig="contig")
    np.testing.assert_array_equal(read_image(path, channel=4), bands[..., 4])
    with pytest.raises(ImageError, match=r"5 channels.*`channel=`"):
        read_image(path)
    with pytest.raises(ImageError, match=r"no channel 5.*0 to 4"):
        read_image(path, channel=5)


@pytest.mark.parametrize(
    "layout",
    [{"tile": (128, 128), "compression": "zlib"}, {"rowsperstrip": 16, "compression": "zlib"}, {}],
    ids=["tiles", "strips", "one raw strip"],
)
def test_a_window_of_a_tiff_costs_only_its_own_memory(tmp_path, layout):
    image = np.tile(GREY, (60, 60))
    tifffile.imwrite(tmp_path / "a.tif", image, **layout)
    tracemalloc.start()
    with open_image(tmp_path / "a.tif", Reading(max_pixels=100_000)) as pages:
        window = pages[0].read(None, slice(1000, 1100), slice(2900, 3000)).values
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        with pytest.raises(ImageError, match="`max_pixels=`"):
            pages[0].read()
    np.testing.assert_array_equal(window, image[1000:1100, 2900:3000])
    assert peak < image.nbytes / 10


def test_large_pages_are_converted_band_by_band(tmp_path):
    colour = np.tile(RGB, (45, 20, 1))
    tifffile.imwrite(tmp_path / "a.tif", colour, rowsperstrip=100, compression="zlib")
    Image.fromarray(colour).save(tmp_path / "a.bmp")
    for name in ("a.tif", "a.bmp"):
        with open_image(tmp_path / name) as pages:
            np.testing.assert_array_equal(
                pages[0].read(None, slice(7, None)).values, np.tile(GREY, (45, 20))[7:]
            )


def test_a_claim_past_the_limit_is_refused_before_any_decoding(tmp_path):
    (tmp_path / "a.png").write_bytes(png_bytes(100_000, 100_000, 8, [b"\0"]))
    with pytest.raises(ImageError, match=r"100,000×100,000.*160,000,000.*`max_pixels=`"):
        read_image(tmp_path / "a.png")


def test_what_is_no_image_says_what_it_is(tmp_path):
    (tmp_path / "page.png").write_text("<html>Not found</html>")
    np.save(tmp_path / "complex.npy", np.zeros((5, 5), complex))
    np.save(tmp_path / "objects.npy", np.zeros((5, 5), object))
    reasons = {
        "page.png": "not a PNG",
        "complex.npy": "complex128",
        "objects.npy": "object",
        "gone.png": "cannot be read",
    }
    if os.name == "posix":
        os.mkfifo(tmp_path / "pipe.png")
        reasons["pipe.png"] = "not a regular file"
    for name, reason in reasons.items():
        with pytest.raises(ImageError, match=reason):
            read_image(tmp_path / name)


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        *((pillow(shuffled_palette(), k, optimize=False), INDICES) for k in ("png", "gif", "tiff")),
        *((pillow(BITS, kind), BITS) for kind in ("png", "bmp", "tiff", "ppm")),
        (raw(b"", png_bytes(50, 37, 4, PACKED)), NIBBLES),
        (pillow(DEEP_GREY, "png"), DEEP_GREY),
        (pillow(np.dstack([GREY] * 3), "png"), GREY),
        (pillow(RGB, "png"), RGB @ np.array([1 << 16, 1 << 8, 1])),
        (tiff(GREY.astype(np.float32)), GREY),
    ],
)
def test_labels_are_never_greyed(tmp_path, write, expected):
    write(tmp_path / "a")
    labels = read_labels(tmp_path / "a")
    assert labels.dtype.kind in "iu"
    np.testing.assert_array_equal(labels, expected)


def test_blurred_labels_are_refused(tmp_path):
    for write, reason in [(pillow(GREY, "jpeg"), "JPEG"), (tiff(FLOATS), "fractions")]:
        write(tmp_path / "a")
        with pytest.raises(ImageError, match=reason):
            read_labels(tmp_path / "a")


def test_public_samples_agree_with_other_decoders_and_each_other(data):
    imagecodecs = pytest.importorskip("imagecodecs")
    folder = data / "formats"
    for path in folder.glob("png/*.png"):
        with open_image(path) as pages:
            if pages[0].orientation == 1:
                pixels = np.dstack([each.values for each in pages[0].read_channels(pages[0].bands)])
                expected = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
                np.testing.assert_array_equal(pixels, expected[..., : pixels.shape[2]], path.name)
    for name in ("bmp/*.bmp", "*/*.jpg", "tiff/cmyk*", "tiff/capitol.tif", "tiff/tiled-jpeg*"):
        for path in folder.glob(name):
            with Image.open(path) as image:
                expected = ImageOps.exif_transpose(image).convert("RGB").convert("L")
            np.testing.assert_array_equal(read_image(path), expected, path.name)
    layouts = ("uncompressed", "lzw", "lzw_planar", "lzw_tiled", "deflate", "zstd")
    for first, *others in [
        [f"tiff/shapes_{layout}.tif" for layout in layouts],
        ["tiff/minisblack-1c-8b.tiff", "tiff/minisblack-1c-8b.pgm"],
        ["tiff/miniswhite-1c-1b.tiff", "tiff/miniswhite-1c-1b.pbm"],
        ["tiff/rgb-3c-8b.tiff", "tiff/rgb-3c-8b.ppm"],
        ["other/16bit.cropped.tif", "other/16bit.MM.cropped.tif"],
        ["other/hopper_8bit.pgm", "other/hopper_8bit_plain.pgm"],
    ]:
        for other in others:
            expected = read_image(folder / first)
            np.testing.assert_array_equal(read_image(folder / other), expected, other, strict=True)
