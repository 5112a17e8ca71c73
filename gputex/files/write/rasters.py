"""Rasters of any size, written in parts: tiled TIFFs that GDAL places and names, and PNGs."""

import math
import struct
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
import tifffile

from gputex.core.slices import batches
from gputex.files.georeference import Georeference
from gputex.files.write.ownership import SOFTWARE
from gputex.files.write.seal import PNG_SIGNATURE, png_chunk

SUFFIXES = (".png", ".tif", ".tiff")
TILE = 256
_METADATA = 42112
_CLASSIC_BYTES = 2**32 - 2**26
_FINEST, _COARSEST = 1e-5, 1e12  # micrometres: what a ratio of 32-bit numbers can hold


def tiled_bytes(shape: tuple[int, int, int], dtype: Any, side: int) -> int:
    """The size of ``write_tiles``'s pixels and their index. Tiles at the edges are whole too."""
    tiles = math.ceil(shape[0] / side) * math.ceil(shape[1] / side)
    return tiles * (side * side * shape[2] * np.dtype(dtype).itemsize + 16)


def tiff_resolution(pixel_size: tuple[float, float] | None) -> dict[str, Any]:
    """Return tifffile's options for pixels of this height and width in micrometres.

    They name the software too, which tells the reader that the resolution is not one for print.
    """
    options: dict[str, Any] = {"software": SOFTWARE}
    if pixel_size and all(_FINEST < side < _COARSEST for side in pixel_size):
        per_centimetre = 1e4 / pixel_size[1], 1e4 / pixel_size[0]
        options |= {"resolution": per_centimetre, "resolutionunit": "CENTIMETER"}
    return options


def write_tiles(
    path: Path,
    tiles: Iterable[np.ndarray],
    shape: tuple[int, int, int],
    dtype: Any,
    side: int,
    names: Sequence[str],
    place: Georeference,
    **options: Any,
) -> None:
    """Write an ``(H, W, bands)`` TIFF from its ``(side, side, bands)`` tiles, row by row.

    ``options`` go to tifffile.
    """
    items = "".join(  # GDAL escapes the text twice
        f'<Item name="DESCRIPTION" sample="{band}" role="description">{escape(escape(name))}</Item>'
        for band, name in enumerate(names)
    )
    tags: list[Any] = [(_METADATA, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>".encode(), True)]
    tags += place.tiff_tags()
    tifffile.imwrite(
        path,
        iter(tiles),
        shape=shape if shape[2] > 1 else shape[:2],
        dtype=dtype,
        tile=(side, side),
        planarconfig="contig" if shape[2] > 1 else None,
        bigtiff=tiled_bytes(shape, dtype, side) > _CLASSIC_BYTES,
        **tiff_resolution(place.pixel_size),
        metadata=None,
        extratags=tags,
        maxworkers=1,
        **{"photometric": "minisblack", **options},
    )


def write_classes(
    path: Path,
    bands: Iterable[np.ndarray],
    shape: tuple[int, int],
    palette: np.ndarray,
    note: str,
    place: Georeference,
) -> None:
    """Write uint8 bands, each a multiple of ``TILE`` tall but the last, with ``(256, 3)`` colours.

    A PNG keeps only the no-data value of ``place``, as its transparent one.
    """
    if path.suffix.lower() == ".png":
        _write_png(path, bands, shape, palette, note, place.nodata)
        return
    tiles = (
        band[rows, columns, None]
        for band in bands
        for rows in batches(len(band), TILE)
        for columns in batches(shape[1], TILE)
    )
    write_tiles(
        path,
        tiles,
        (*shape, 1),
        np.uint8,
        TILE,
        ["class"],
        place,
        photometric="palette",
        colormap=palette.T.astype(np.uint16) * 257,
        compression="zlib",
        description=note,
    )


def _write_png(
    path: Path,
    bands: Iterable[np.ndarray],
    shape: tuple[int, int],
    palette: np.ndarray,
    note: str,
    nodata: float | None,
) -> None:
    """Write a palette PNG band by band. Pillow and imagecodecs need the whole picture in memory."""
    with path.open("wb") as file:

        def chunk(name: bytes, data: bytes) -> None:
            file.write(png_chunk(name, data))

        file.write(PNG_SIGNATURE)
        chunk(b"IHDR", struct.pack(">IIBBxxx", shape[1], shape[0], 8, 3))
        chunk(b"PLTE", palette.tobytes())
        if nodata is not None:
            chunk(b"tRNS", bytes(0 if value == nodata else 255 for value in range(256)))
        chunk(b"tEXt", f"Software\0{SOFTWARE}".encode())
        chunk(b"tEXt", f"Description\0{note}".encode("ascii"))
        packer = zlib.compressobj()
        for band in bands:
            rows = np.pad(band, ((0, 0), (1, 0)))  # each starts with its filter: none
            if data := packer.compress(rows.tobytes()):
                chunk(b"IDAT", data)
        chunk(b"IDAT", packer.flush())
        chunk(b"IEND", b"")
