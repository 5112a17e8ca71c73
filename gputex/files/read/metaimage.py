"""MetaImage files. They need no library: the header is a list of plain fields."""

import math
import re
import zlib
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gputex.files.read import formats, medical
from gputex.files.read.errors import UnusableError
from gputex.files.read.grid import Grid
from gputex.files.read.image import Image
from gputex.files.read.reading import Reading

_FIELD = re.compile(r"^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)[ \t\r]*$", re.MULTILINE)
_TYPES = {"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG": "i4", "LONG_LONG": "i8"}
_TYPES |= {f"U{name}": kind.replace("i", "u") for name, kind in _TYPES.items()}
_TYPES |= {"FLOAT": "f4", "DOUBLE": "f8"}


class _Header(dict[str, str]):
    """Many fields have several names, of which the first that is there counts."""

    def numbers(self, *names: str) -> list[float]:
        return next(([*map(float, self[name].split())] for name in names if name in self), [])

    def is_set(self, *names: str) -> bool:
        return any(self.get(name, "").startswith(("T", "t", "1")) for name in names)


def metaimage(file: BinaryIO, reading: Reading) -> Image:
    text = formats.text_header(file)
    header, start = _Header(_FIELD.findall(text)), file.tell()
    if not {"DimSize", "ElementType", "ElementDataFile"} <= header.keys():
        raise UnusableError("is truncated, or has no MetaImage header.")
    lengths = [*map(int, header.numbers("DimSize"))]
    shape, axes = tuple(lengths[::-1]), medical.default_axes(len(lengths))
    if (components := int(header.get("ElementNumberOfChannels", 1))) != 1:
        shape, axes = (*shape, components), axes + "C"
    if min(shape) < 1:
        raise UnusableError("has no pixels.")
    dtype, sources = _dtype(header), formats.files_named_in(text, file.name)
    count = math.prod(shape) // max(1, len(sources))
    parts = [_part(header, each, 0, dtype, count) for each in sources]
    parts = parts or [_part(header, file, start, dtype, count)]

    def joined() -> np.ndarray:
        values = np.empty((len(parts), count), dtype)
        for row, part in zip(values, parts, strict=True):
            with closing(part):
                row[:] = part.read()
        return values.reshape(shape)

    voxels = medical.Voxels(joined, shape, dtype, axes)
    voxels.slope = float(header.get("ElementToIntensityFunctionSlope", 1))
    voxels.intercept = float(header.get("ElementToIntensityFunctionOffset", 0))
    voxels.grid, voxels.sizes = _place(header, lengths)
    if len(parts) > 1:
        return medical.decoded_whole(voxels, reading)
    voxels.read, voxels.close = lambda: parts[0].read().reshape(shape), parts[0].close
    return medical.scan_image(voxels, reading)


def _dtype(header: _Header) -> np.dtype:
    name = header["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")
    if name not in _TYPES:
        raise UnusableError(f"has the ElementType MET_{name[:12]}, which is not read.")
    if "BinaryData" in header and not header.is_set("BinaryData"):
        raise UnusableError("has its values as text, which is not read; save it with BinaryData.")
    is_big_endian = header.is_set("BinaryDataByteOrderMSB", "ElementByteOrderMSB")
    return np.dtype("<>"[is_big_endian] + _TYPES[name])


def _part(
    header: _Header, source: BinaryIO | str, start: int, dtype: np.dtype, count: int
) -> medical.OnDisk:
    """Return the values in one file, which follow a header of so many bytes or else end it."""
    skipped = int(header.get("HeaderSize", 0))
    if header.is_set("CompressedData"):
        if skipped > 0:
            raise UnusableError("has a HeaderSize before compressed data, which is not read.")
        return medical.OnDisk(source, _Inflated, 0, dtype, count)
    if skipped < 0:
        size = Path(source if isinstance(source, str) else source.name).stat().st_size
        skipped = size - count * dtype.itemsize
    return medical.OnDisk(source, None, max(skipped, start), dtype, count)


def _place(header: _Header, lengths: list[int]) -> tuple[Grid | None, list[float]]:
    """Return the grid, if the file gives a position, and the sizes along x, y and perhaps z."""
    count, known = len(lengths), min(len(lengths), 3)
    unit = medical.millimetres(header.get("DistanceUnits", ""))
    sizes = [unit * size for size in header.numbers("ElementSpacing", "ElementSize")[:known]]
    offset = header.numbers("Offset", "Position", "Origin")
    matrix = header.numbers("TransformMatrix", "Rotation", "Orientation")
    if not (sizes and (offset or matrix)):
        return None, sizes
    directions = np.reshape(matrix, (count, count)) if matrix else np.eye(count)
    steps, origin = np.zeros((3, 3)), np.zeros(3)
    steps[:known, :known] = directions[:known, :known] * np.reshape(sizes, (known, 1))
    origin[:known] = offset[:known] or 0
    return Grid.of(lengths[:3], unit * origin, steps), sizes


class _Inflated:
    """What a zlib or gzip stream holds, as a file to read."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._inflater = file, zlib.decompressobj(zlib.MAX_WBITS | 32)

    def read(self, size: int) -> bytes:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(size)
            if data := self._inflater.decompress(packed, size):
                return data
            if not (packed or self._inflater.eof):
                raise EOFError("its compressed data end too soon")
        return b""
