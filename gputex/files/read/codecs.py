"""PNG, JPEG 2000, AVIF and JPEG XL, which imagecodecs decodes whole and at their full depth."""

import io
import logging
import struct
from collections.abc import Callable
from typing import BinaryIO

import imagecodecs
import numpy as np

from gputex.files.read import pillow
from gputex.files.read.errors import UnusableError
from gputex.files.read.image import Image
from gputex.files.read.page import Page, past_the_limit, windows_of
from gputex.files.read.reading import Reading

_PNG_SAMPLES = {0: 1, 2: 3, 4: 2, 6: 4}  # by colour type; 3 is a palette
_JPEG_XL_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # faults that matter are raised


def png(file: BinaryIO, _: Reading) -> Image:
    data = file.read()
    width, height, bits, colour = struct.unpack_from(">IIBB", data, 16)
    header = data[: data.find(b"IDAT")]

    def decode() -> np.ndarray:
        pixels = imagecodecs.png_decode(data)
        if b"IEND" not in data[-12:] and b"IEND" not in data:
            raise UnusableError("is truncated: it has no end marker.")
        return pixels

    if colour == 3 or b"acTL" in header or b"tRNS" in header:
        from PIL.PngImagePlugin import PngImageFile

        picture = PngImageFile(io.BytesIO(data))
        if picture.is_animated:
            if bits == 16:
                raise UnusableError("is an animated 16-bit PNG; save it as a multi-page TIFF.")
            return pillow.frames(picture)
        is_keyed = "transparency" in picture.info
    else:
        is_keyed = False
    if colour == 3:  # imagecodecs finds the damage that Pillow misses, but gives no indices
        page = pillow.pillow_page(picture, lambda: (decode(), picture)[1])
    else:
        stretch = 255 // (2**bits - 1)
        load = decode if bits >= 8 else lambda: decode() // np.uint8(stretch)
        dtype = np.dtype(np.uint16 if bits == 16 else np.uint8)
        page = _page((height, width, _PNG_SAMPLES[colour] + is_keyed), dtype, load)
        page.white = 2**bits - 1
    if (exif := data.find(b"eXIf")) > 0:  # it may come before or after the pixels
        length = int.from_bytes(data[exif - 4 : exif])
        page.orientation = pillow.orientation(data[exif + 4 : exif + 4 + length])
    return Image.of(page)


def jpeg2000(file: BinaryIO, reading: Reading) -> Image:
    data = file.read()
    size = data.index(b"\xff\x4f\xff\x51") + 8
    right, bottom, left, top = struct.unpack_from(">4I", data, size)
    _check_size(bottom - top, right - left, reading)
    return _decoded(np.atleast_3d(imagecodecs.jpeg2k_decode(data))[None])


def avif(file: BinaryIO, reading: Reading) -> Image:
    from PIL.AvifImagePlugin import AvifImageFile

    data = file.read()
    picture = AvifImageFile(io.BytesIO(data))
    _check_size(picture.height * picture.n_frames, picture.width, reading)
    pixels = imagecodecs.avif_decode(data)
    pixels = pixels.reshape(picture.n_frames, picture.height, picture.width, -1)
    return _decoded(pixels, pillow.orientation(picture.info.get("exif", b"")))


def jpegxl(file: BinaryIO, reading: Reading) -> Image:
    data = file.read()
    height, width = _jpegxl_size(data)
    _check_size(height, width, reading)
    pixels = imagecodecs.jpegxl_decode(data)  # which turns it upright
    sides = next(k for k in (0, 1) if sorted(pixels.shape[k : k + 2]) == sorted((height, width)))
    frames = pixels if sides else pixels[None]
    return _decoded(frames.reshape(*frames.shape[:3], -1))


def _jpegxl_size(data: bytes) -> tuple[int, int]:
    """The height and width, from the bits that follow the signature. No library reads just it."""
    start = data.index(b"\xff\x0a", max(data.find(b"jxlc"), data.find(b"jxlp"), 0) * (data[0] == 0))
    bits = int.from_bytes(data[start + 2 : start + 12], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    is_small = take(1)
    height, ratio = side(), take(3)
    wide, tall = _JPEG_XL_RATIOS[ratio - 1]
    return height, height * wide // tall if ratio else side()


def _check_size(height: int, width: int, reading: Reading) -> None:
    if height * width > reading.max_pixels:
        raise UnusableError(past_the_limit(height, width, reading.max_pixels))


def _decoded(frames: np.ndarray, orientation: int = 1) -> Image:
    """The image of (frames, H, W, samples). Only decoding tells these formats' type of pixel."""

    def make(index: int) -> Page:
        page = _page(frames.shape[1:], frames.dtype, lambda: frames[index])
        page.orientation, page.copies = orientation, 3 + len(frames)
        return page

    return Image(len(frames), make, uniform=True)


def _page(shape: tuple[int, ...], dtype: np.dtype, load: Callable[[], np.ndarray]) -> Page:
    """One or three samples, with or without alpha, are grey or colour."""
    height, width, samples = shape
    page = Page((height, width), [windows_of(load)], dtype, samples)
    page.kind = "grey" if samples < 3 else "rgb" if samples < 5 else "bands"
    page.alpha = "transparency" if samples in (2, 4) else None
    return page
