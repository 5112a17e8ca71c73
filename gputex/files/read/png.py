"""PNG files, which imagecodecs decodes whole and at their full depth.

Pillow is loaded only for palettes, transparent colours, animations and EXIF.
"""

import io
import struct
from typing import BinaryIO

import imagecodecs
import numpy as np

from gputex.files.read.codecs import whole_page
from gputex.files.read.errors import UnusableError
from gputex.files.read.image import Image
from gputex.files.read.page import Page
from gputex.files.read.reading import Reading

_HEADER = struct.Struct(">16xIIBB")  # width, height, bits of a sample, colour type
_PALETTE = 3
_SAMPLES = {0: 1, 2: 3, 4: 2, 6: 4}  # by each other colour type


def png(file: BinaryIO, _: Reading) -> Image:
    data = file.read()
    _width, _height, bits, colour_type = _HEADER.unpack_from(data)
    before_pixels = data[: data.find(b"IDAT")]
    if colour_type == _PALETTE or b"acTL" in before_pixels or b"tRNS" in before_pixels:
        from PIL.PngImagePlugin import PngImageFile

        from gputex.files.read import pillow

        picture = PngImageFile(io.BytesIO(data))
        if picture.is_animated:
            if bits == 16:
                raise UnusableError("is an animated 16-bit PNG; save it as a multi-page TIFF.")
            return pillow.frames(picture)

        def checked_picture() -> PngImageFile:
            _decode(data)  # imagecodecs finds the damage that Pillow misses, but gives no indices
            return picture

        if colour_type == _PALETTE:
            page = pillow.pillow_page(picture, checked_picture)
        else:
            page = _samples_page(data, has_transparent_colour="transparency" in picture.info)
    else:
        page = _samples_page(data, has_transparent_colour=False)
    if (chunk := data.find(b"eXIf")) > 0:  # it may come before or after the pixels
        page.orientation = _orientation(data, chunk)
    return Image.of(page)


def _samples_page(data: bytes, has_transparent_colour: bool) -> Page:
    """Return the page of a PNG with no palette. A transparent colour is decoded as alpha."""
    width, height, bits, colour_type = _HEADER.unpack_from(data)
    white = 2**bits - 1

    def load() -> np.ndarray:
        pixels = _decode(data)
        if bits < 8:  # the decoder has stretched them to 0..255
            return pixels // np.uint8(255 // white)
        return pixels

    shape = height, width, _SAMPLES[colour_type] + has_transparent_colour
    page = whole_page(shape, np.dtype(np.uint16 if bits == 16 else np.uint8), load)
    page.white = white
    return page


def _decode(data: bytes) -> np.ndarray:
    pixels = imagecodecs.png_decode(data)
    if data.rfind(b"IEND") < 0:
        raise UnusableError("is truncated: it has no end marker.")
    return pixels


def _orientation(data: bytes, chunk: int) -> int:
    """Return the orientation in the EXIF chunk whose name is at this offset."""
    from gputex.files.read import pillow

    length = int.from_bytes(data[chunk - 4 : chunk])
    return pillow.orientation(data[chunk + 4 : chunk + 4 + length])
