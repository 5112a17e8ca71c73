"""One picture in a TIFF, read a strip or tile at a time, so a window costs only its own size."""

import math
from typing import Any, BinaryIO

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from gputex.files.read.arrays import stored_rows
from gputex.files.read.errors import UnusableError
from gputex.files.read.page import Fetch, Page

_ORIENTATION = 274
_JPEG = {COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG}


def tiff_page(file: BinaryIO, source: Any, shift: int = 0, is_measured: bool = False) -> Page:
    """The page of one of tifffile's, or of the like one that lies ``shift`` bytes further on.

    ``is_measured`` says that palettes and white-is-zero are only for display.
    """
    planes, depth, height, width, samples = source.shaped
    if depth != 1 or source.dtype is None or source.dtype.kind not in "buif":
        raise UnusableError("holds a volume, or complex or mixed samples; save plain pages.")
    if source.is_tiled:
        block = (source.tilelength, source.tilewidth)
    else:
        block = (min(source.rowsperstrip, height), width)
    offsets, lengths = source.dataoffsets, source.databytecounts
    expected = planes * math.ceil(height / block[0]) * math.ceil(width / block[1])
    if min(len(offsets), len(lengths)) < expected:
        raise UnusableError(f"is corrupt: it claims {width:,}×{height:,} pixels, and lacks them.")

    if is_plain(source):
        dtype = stored_type(source)
        starts = [offsets[0] + shift + i * (source.nbytes // planes) for i in range(planes)]
        fetches = [stored_rows(file, start, dtype, (height, width, samples)) for start in starts]
        block = (1, width)
    else:
        fetches = [_segments(file, source, block, i * expected // planes) for i in range(planes)]

    page = Page((height, width), fetches, source.dtype, planes * samples, block=block)
    page.orientation = int(source.tags.valueof(_ORIENTATION, 1))
    page.lossy = source.compression in _JPEG
    if source.dtype.kind in "bu" and isinstance(source.bitspersample, int):
        page.white = 2**source.bitspersample - 1
    _describe(page, source, is_measured)
    return page


def is_plain(source: Any) -> bool:
    """Whether the samples lie in the file as they would in an array."""
    return source.is_final and source.dtype != bool and sum(source.databytecounts) >= source.nbytes


def stored_type(source: Any) -> np.dtype:
    return source.dtype.newbyteorder(source.parent.byteorder)


def _describe(page: Page, source: Any, is_measured: bool) -> None:
    """Say what the samples mean."""
    photometric, extras = source.photometric, source.extrasamples
    if page.samples > 1 and extras and extras[-1] != EXTRASAMPLE.UNSPECIFIED:
        page.alpha = "band"
    count = page.channels
    if photometric == PHOTOMETRIC.YCBCR:
        if not page.lossy or source.planarconfig != 1:
            raise UnusableError("holds YCbCr samples without JPEG compression; save it as RGB.")
        photometric = PHOTOMETRIC.RGB  # the JPEG decoder converts it
    if is_measured and count == 1:
        return
    if photometric == PHOTOMETRIC.PALETTE:
        page.kind, page.palette = "rgb", _palette(source.colormap.T)
    elif photometric == PHOTOMETRIC.RGB and count in (3, 4):
        page.kind = "rgb"
    elif photometric == PHOTOMETRIC.SEPARATED and count == 4:
        page.kind = "cmyk"
    elif count > 1:
        page.kind = "bands"
    elif photometric == PHOTOMETRIC.MINISWHITE and "PhotometricInterpretation" in source.tags:
        page.kind = "white-is-zero"


def _palette(colours: np.ndarray) -> np.ndarray:
    """TIFF palettes have 16 bits, into which programs widen 8-bit colours in three ways."""
    for factor in (1, 257, 256):
        if colours.max() <= 255 * factor and not (colours % factor).any():
            return (colours // factor).astype(np.uint8)
    return colours


def _segments(file: BinaryIO, source: Any, block: tuple[int, int], first: int) -> Fetch:
    """Fetch windows from the strips or tiles of one plane, whose first has the index ``first``."""
    across = math.ceil(source.imagewidth / block[1])

    def decode(index: int) -> np.ndarray | None:
        offset, length = source.dataoffsets[index], source.databytecounts[index]
        if not (offset and length):
            if source.is_tiled:
                return None  # sparse files leave out empty tiles
            raise ValueError("a strip is missing")
        if offset + length > source.parent.filehandle.size:
            raise UnusableError("is truncated: its pixels run past the end of the file.")
        file.seek(offset)
        data = file.read(length)
        whole_jpeg = source.compression == COMPRESSION.JPEG and source.jpegheader is None
        if whole_jpeg and data.rfind(b"\xff\xd9") < 0:  # imagecodecs would make up the rest
            raise UnusableError("is truncated: some of its pixels have no end marker.")
        tables = {"jpegtables": source.jpegtables, "jpegheader": source.jpegheader}
        return source.decode(data, index, **tables)[0][0]

    def fetch(rows: slice, columns: slice) -> np.ndarray:
        shape = (rows.stop - rows.start, columns.stop - columns.start, source.shaped[4])
        out = np.empty(shape, source.dtype)
        for row, into_rows, from_rows in _overlaps(rows, block[0]):
            for column, into_columns, from_columns in _overlaps(columns, block[1]):
                segment = decode(first + row * across + column)
                out[into_rows, into_columns] = (
                    source.nodata if segment is None else segment[from_rows, from_columns]
                )
        return out

    return fetch


def _overlaps(window: slice, size: int) -> list[tuple[int, slice, slice]]:
    """Each block that a window touches, with their overlap as a slice of the window and of it."""
    found = []
    for index in range(window.start // size, -(-window.stop // size)):
        edge = index * size
        low, high = max(window.start, edge), min(window.stop, edge + size)
        found.append(
            (index, slice(low - window.start, high - window.start), slice(low - edge, high - edge))
        )
    return found
