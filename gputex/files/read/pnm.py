"""PNM files, whose samples lie in the file as they are and can be read in pieces."""

import math
import re
from typing import BinaryIO

import numpy as np

from gputex.files.read.arrays import check_length, file_size, mapped, stored_rows
from gputex.files.read.image import Image
from gputex.files.read.page import Page, windows_of
from gputex.files.read.reading import Reading

# Pillow rescales PNM samples and cuts 16-bit colour to 8 bits, and the format is only this header.
_GAP = rb"(?:\s|#[^\r\n]*[\r\n])++"
_PNM_HEADER = re.compile(
    rb"P(?:([14])|(.))" + (_GAP + rb"(\d+)") * 2 + rb"(?(1)|" + _GAP + rb"([-+.\deE]+))(\r\n|\s)"
)
_PNM_HEADER_BYTES = 1 << 16


def pnm(file: BinaryIO, _: Reading) -> Image:
    header = _PNM_HEADER.match(file.read(_PNM_HEADER_BYTES))
    if header is None:
        raise ValueError("bad PNM header")
    magic = (header[1] or header[2]).decode()
    width, height, scale = int(header[3]), int(header[4]), float(header[5] or 1)
    samples = 3 if magic in "36F" else 1
    floats = magic in "Ff"
    if not floats and not 0 < scale < 65536:
        raise ValueError("bad PNM maximum")
    if floats:
        dtype: np.dtype = np.dtype("<f4" if scale < 0 else ">f4")
    else:
        dtype = np.dtype(">u2" if scale > 255 else "u1")
    shape = (height, -(-width // 8), 1) if magic == "4" else (height, width, samples)
    start = header.end()
    if header[6] == b"\r\n" and file_size(file) - start < math.prod(shape) * dtype.itemsize:
        start -= 1  # one byte ends the header, and this line feed is a pixel

    def plain() -> np.ndarray:
        file.seek(header.end())
        text = re.sub(rb"#[^\r\n]*", b"", file.read())
        if magic == "1":  # bits need no spaces between them
            text = text.replace(b"0", b"0 ").replace(b"1", b"1 ")
        values = np.fromstring(text, np.int32, sep=" ")[: math.prod(shape)].reshape(shape)
        if values.min() < 0 or values.max() > scale:
            raise ValueError("a sample is out of range")
        return values.astype(dtype)

    def bits(rows: slice, columns: slice) -> np.ndarray:
        packed = mapped(file, start, dtype, shape)[rows]
        return np.unpackbits(packed, axis=1)[:, columns]

    if magic in "123":
        page = Page((height, width), [windows_of(plain)], dtype, samples)
    else:
        check_length(file, start + math.prod(shape) * dtype.itemsize)
        fetch = bits if magic == "4" else stored_rows(file, start, dtype, shape)
        page = Page((height, width), [fetch], dtype, samples, block=(1, width))
    if magic in "14":
        page.kind = "white-is-zero"
    elif samples == 3:
        page.kind = "rgb"
    if floats:
        page.orientation = 4  # their rows run from the bottom up
    else:
        page.white = int(scale)
    return Image.of(page)
