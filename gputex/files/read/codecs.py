"""JPEG 2000, AVIF and JPEG XL, which imagecodecs decodes whole and at their full depth."""

import io
import logging
import struct
from collections.abc import Callable
from typing import BinaryIO

import imagecodecs
import numpy as np

from gputex.files.read.errors import UnusableError
from gputex.files.read.image import Image
from gputex.files.read.page import Page, past_the_limit, windows_of
from gputex.files.read.reading import Reading

_JPEG_XL_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # faults that matter are raised


def jpeg2000(file: BinaryIO, reading: Reading) -> Image:
    data = file.read()
    size = data.index(b"\xff\x4f\xff\x51") + 8
    right, bottom, left, top = struct.unpack_from(">4I", data, size)
    _check_size(bottom - top, right - left, reading)
    return _decoded(np.atleast_3d(imagecodecs.jpeg2k_decode(data))[None])


def avif(file: BinaryIO, reading: Reading) -> Image:
    from PIL.AvifImagePlugin import AvifImageFile

    from gputex.files.read.pillow import orientation

    data = file.read()
    picture = AvifImageFile(io.BytesIO(data))
    _check_size(picture.height * picture.n_frames, picture.width, reading)
    pixels = imagecodecs.avif_decode(data)
    pixels = pixels.reshape(picture.n_frames, picture.height, picture.width, -1)
    return _decoded(pixels, orientation(picture.info.get("exif", b"")))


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
    is_in_boxes = data[0] == 0
    code_box = max(data.find(b"jxlc"), data.find(b"jxlp"), 0) if is_in_boxes else 0
    start = data.index(b"\xff\x0a", code_box)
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
        page = whole_page(frames.shape[1:], frames.dtype, lambda: frames[index])
        page.orientation, page.copies = orientation, 3 + len(frames)
        return page

    return Image(len(frames), make, uniform=True)


def whole_page(shape: tuple[int, ...], dtype: np.dtype, load: Callable[[], np.ndarray]) -> Page:
    """Return the page of an (H, W, samples) picture that ``load`` decodes all at once.

    One or three samples, with or without alpha, are grey or colour.
    """
    height, width, samples = shape
    page = Page((height, width), [windows_of(load)], dtype, samples)
    if samples > 4:
        page.kind = "bands"
    elif samples > 2:
        page.kind = "rgb"
    if samples in (2, 4):
        page.alpha = "transparency"
    return page
