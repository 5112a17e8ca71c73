"""One picture in a TIFF, read a strip or tile at a time, so a window costs only its own size."""

import math
from typing import Any, BinaryIO

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from gputex.files.read.arrays import stored_rows
from gputex.files.read.errors import UnusableError
from gputex.files.read.page import Fetch, Page
from gputex.files.read.tiff_metadata import describe_bands

_ORIENTATION = 274
_JPEG = {COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG}
_NOT_LIGHT = {PHOTOMETRIC[name] for name in ["CIELAB", "ICCLAB", "ITULAB", "CFA", "LOGL", "LOGLUV"]}
_CMYK_INKS = 1


def tiff_page(file: BinaryIO, picture: Any, shift: int = 0) -> Page:
    """The page of one of tifffile's, or of the like one that lies ``shift`` bytes further on."""
    source = picture.keyframe  # which has the tags, if the picture is only a frame
    planes, depth, height, width, samples = source.shaped
    if depth != 1 or source.dtype is None or source.dtype.kind not in "buif":
        raise UnusableError("holds a volume, or complex or mixed samples; save plain pages.")
    if source.is_tiled:
        block = (source.tilelength, source.tilewidth)
    else:
        block = (min(source.rowsperstrip, height), width)
    offsets, lengths = picture.dataoffsets, picture.databytecounts
    expected = planes * math.ceil(height / block[0]) * math.ceil(width / block[1])
    if min(len(offsets), len(lengths)) < expected:
        raise UnusableError(f"is corrupt: it claims {width:,}×{height:,} pixels, and lacks them.")

    if is_plain(source):
        dtype = stored_type(source)
        starts = [offsets[0] + shift + i * (source.nbytes // planes) for i in range(planes)]
        fetches = [stored_rows(file, start, dtype, (height, width, samples)) for start in starts]
        block = (1, width)
    else:
        fetches = [_segments(file, picture, block, i * expected // planes) for i in range(planes)]

    page = Page((height, width), fetches, source.dtype, planes * samples, block=block)
    page.orientation = int(source.tags.valueof(_ORIENTATION, 1))
    page.lossy = source.compression in _JPEG
    if source.dtype.kind in "bu" and isinstance(source.bitspersample, int):
        page.white = 2**source.bitspersample - 1
    if source.is_tiled and (source.parent.is_philips or source.parent.is_svs) and not all(lengths):
        page.cover = _scanned(np.array(lengths[: expected // planes]) > 0, block, width)
    _describe(page, source)
    describe_bands(page, source)
    return page


def is_plain(source: Any) -> bool:
    """Whether the samples lie in the file as they would in an array."""
    return source.is_final and source.dtype != bool and sum(source.databytecounts) >= source.nbytes


def stored_type(source: Any) -> np.dtype:
    return source.dtype.newbyteorder(source.parent.byteorder)


def _describe(page: Page, source: Any) -> None:
    """Say what the samples mean."""
    photometric, extras, first = source.photometric, source.extrasamples, source.parent.pages.first
    if photometric in _NOT_LIGHT:
        raise UnusableError(f"holds {photometric.name} samples; save it as RGB or grey.")
    if first.is_lsm:  # its channels are tagged as colours, whatever they are
        page.kind = "bands" if page.samples > 1 else "grey"
        return
    if page.samples > 1 and extras and extras[-1] != EXTRASAMPLE.UNSPECIFIED:
        page.alpha = "band"
    count = page.channels
    if photometric == PHOTOMETRIC.YCBCR:
        if not page.lossy or source.planarconfig != 1:
            raise UnusableError("holds YCbCr samples without JPEG compression; save it as RGB.")
        photometric = PHOTOMETRIC.RGB  # the JPEG decoder converts it
    if count == 1 and (first.is_imagej or first.is_ome or first.is_stk or first.is_fluoview):
        return  # a palette or white-is-zero is only for display
    if photometric == PHOTOMETRIC.PALETTE:
        page.kind, page.palette = "rgb", _palette(source.colormap.T)
    elif photometric == PHOTOMETRIC.RGB and count in (3, 4):
        page.kind = "rgb"
    elif photometric == PHOTOMETRIC.SEPARATED and count == 4:
        page.kind = "cmyk" if source.tags.valueof("InkSet", _CMYK_INKS) == _CMYK_INKS else "bands"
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


def _scanned(is_stored: np.ndarray, tile: tuple[int, int], width: int) -> Fetch:
    """Fetch windows of a mask that is False on the tiles that a scanner left out."""
    tiles = is_stored.reshape(-1, math.ceil(width / tile[1]))

    def fetch(rows: slice, columns: slice) -> np.ndarray:
        ys, xs = np.arange(rows.start, rows.stop), np.arange(columns.start, columns.stop)
        return tiles.take(xs // tile[1], 1).take(ys // tile[0], 0)[..., None]

    return fetch


def _segments(file: BinaryIO, picture: Any, block: tuple[int, int], first: int) -> Fetch:
    """Fetch windows from the strips or tiles of one plane, whose first has the index ``first``."""
    source = picture.keyframe
    across = math.ceil(source.imagewidth / block[1])

    def decode(index: int) -> np.ndarray | None:
        offset, length = picture.dataoffsets[index], picture.databytecounts[index]
        if not (offset and length):
            if source.is_tiled or source.parent.is_geotiff:
                return None  # sparse files leave out empty tiles, and GDAL empty strips too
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
