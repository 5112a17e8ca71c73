"""JPEG files, decoded by Pillow in a way that finds out those that have lost pixels."""

import re
from typing import BinaryIO, ClassVar

import numpy as np
from PIL import Image as Pillow
from PIL.JpegImagePlugin import JpegImageFile

from gputex.files.read.errors import UnusableError
from gputex.files.read.image import Image
from gputex.files.read.pillow import pillow_page
from gputex.files.read.reading import Reading

_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
_END_MARKER = b"\xff\xd9"
_MORE_SCANS = b"\xc4\xda\xdb\xdd\xfe"  # the markers that may follow a scan that is not the last
_FILLER = b"\xff\0" * 8  # as far as libjpeg reads ahead, in bits that are no code


def jpeg(file: BinaryIO, _: Reading) -> Image:
    header = _Header.read(file)
    page = pillow_page(header.picture, lambda: _decode(file, header))
    page.lossy = True
    if header.is_progressive:
        page.copies = 2  # its coefficients are kept too
    return Image.of(page)


class _Header:
    """The bytes before a file's coded pixels, and what Pillow makes of them.

    Tiles cut by one program have the same header, and parsing it takes nearly as long as decoding
    one, so the last is remembered.
    """

    _last: ClassVar["_Header | None"] = None

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self.picture = JpegImageFile(file)  # never loaded, so many files can share it
        self.is_progressive = "progressive" in self.picture.info
        length = file.tell()
        file.seek(0)
        self.data = file.read(length)

    @classmethod
    def read(cls, file: BinaryIO) -> "_Header":
        """Return the header of a file that is open at its start."""
        header = cls._last
        if header is None or file.read(len(header.data)) != header.data:
            header = cls(file)
            if header.picture.tile:  # or else it was cut short, and whole ones would match it
                cls._last = header
        return header


def _decode(file: BinaryIO, header: _Header) -> Pillow.Image:
    file.seek(0)
    data = file.read()
    scan_end = _MARKER.search(data, len(header.data))
    if scan_end is None or data.find(_END_MARKER, scan_end.start()) < 0:
        raise UnusableError("is truncated: its pixels have no end marker.")
    if not header.is_progressive and scan_end[0][1] not in _MORE_SCANS:
        # At a marker, libjpeg paints what is missing grey. Without one, it asks for more.
        data = b"".join([memoryview(data)[: scan_end.start()], _FILLER])
        del scan_end  # it holds the file's bytes in memory
    picture = _empty_picture(header.picture.mode, header.picture.size)
    picture.frombytes(data, "jpeg", header.picture.tile[0].args)
    return picture


def _empty_picture(mode: str, size: tuple[int, int]) -> Pillow.Image:
    """Return an L, RGB or CMYK picture to decode into. RGB is padded, and has the mode RGBX.

    The memory is NumPy's, which asks the system for huge pages. Pillow's own comes in small ones,
    and touching them all adds nearly half to the time that a large colour JPEG takes to decode.
    """
    padded_mode = "RGBX" if mode == "RGB" else mode
    memory = np.empty(size[0] * size[1] * len(padded_mode), np.uint8)
    return Pillow.frombuffer(padded_mode, size, memory, "raw", padded_mode, 0, 1)
