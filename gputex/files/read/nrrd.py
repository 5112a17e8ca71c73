"""NRRD files, read by pynrrd."""

import bz2
import gzip
import io
import math
import re
from typing import Any, BinaryIO

import numpy as np
from nrrd import read_data, read_header

from gputex.files.read import formats, medical
from gputex.files.read.errors import UnusableError
from gputex.files.read.grid import Grid
from gputex.files.read.image import Image
from gputex.files.read.reading import Reading

_UNPACKERS: dict[str, Any] = {"raw": None, "gzip": gzip.open, "gz": gzip.open}
_UNPACKERS |= {"bzip2": bz2.open, "bz2": bz2.open}
_TEXT = ("ascii", "text", "txt")
_SKIPS = ("line skip", "lineskip", "byte skip", "byteskip")
_DATA_FILE = re.compile(r"^data ?file: *(?:LIST(?s:.*)|.*\n?)", re.MULTILINE)
_SPATIAL_KINDS = ("domain", "space", "none", "???")
# ITK saves colours, like any other components, as a vector.
_COLOURS = {"rgb-color": True, "rgba-color": True, "3-color": True, "4-color": True, "vector": None}
_TO_PATIENT = {"ras": (-1, -1, 1), "right-anterior-superior": (-1, -1, 1)}
_TO_PATIENT |= {"las": (1, -1, 1), "left-anterior-superior": (1, -1, 1)}


def nrrd(file: BinaryIO, reading: Reading) -> Image:
    text = formats.text_header(file)
    start, data_files = file.tell(), formats.files_named_in(text, file.name)
    with medical.discreetly():  # pynrrd knows only one data file, so it is told of each in turn
        header = read_header(_DATA_FILE.sub("", text).split("\n"))
        encoding = header["encoding"] = header["encoding"].lower()
        lengths = header["sizes"].tolist()
    if encoding not in (*_UNPACKERS, *_TEXT):
        raise UnusableError(f"has the encoding {encoding[:8]}, which is not read; use gzip.")
    if min(lengths) < 1:
        raise UnusableError("has no pixels.")
    kinds, count = _kinds(header), math.prod(lengths)
    (axes, order), dtype = _axes(kinds), _dtype(header)
    is_whole = encoding in _TEXT or len(data_files) > 1 or any(map(header.get, _SKIPS))
    unpack = _UNPACKERS.get(encoding)
    source, skipped = (data_files[0], 0) if data_files else (file, 0 if unpack else start)
    data = medical.OnDisk(source, unpack, skipped, dtype, count)

    def read() -> np.ndarray:
        flat = _decoded(header, file, start, data_files, count) if is_whole else data.read()
        return flat.reshape(lengths, order="F").transpose(order)

    voxels = medical.Voxels(read, tuple(lengths[k] for k in order), dtype, axes, close=data.close)
    if "C" in axes:
        is_segments = "Segment0_Layer" in header
        voxels.colour = False if is_segments else _COLOURS.get(kinds[order[-1]], False)
    spatial = [order[axes.index(axis)] for axis in "XYZ" if axis in axes]
    voxels.grid, voxels.sizes = _place(header, spatial)
    return (medical.decoded_whole if is_whole else medical.scan_image)(voxels, reading)


def _kinds(header: Any) -> list[str]:
    """Return what each axis is. One that has no direction, while others do, is a list."""
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * len(header["sizes"]))]
    for axis, direction in enumerate(header.get("space directions", ())):
        if kinds[axis] in _SPATIAL_KINDS and (direction is None or np.isnan(direction).all()):
            kinds[axis] = "list"
    return kinds


def _axes(kinds: list[str]) -> tuple[str, list[int]]:
    """Return the letters of the axes, in the order TZYXC, and each one's number in the file."""
    if "complex" in kinds:
        raise UnusableError("holds complex numbers; save their magnitude.")
    spatial = [k for k, kind in enumerate(kinds) if kind in _SPATIAL_KINDS]
    times = [k for k, kind in enumerate(kinds) if kind == "time"]
    components = [k for k in range(len(kinds)) if k not in spatial + times]
    axes = "T" * len(times) + medical.default_axes(len(spatial)) + "C" * len(components)
    if len(set(axes)) < len(axes):
        raise UnusableError("has several axes of times or of components; save one of each.")
    return axes, times + spatial[::-1] + components


def _dtype(header: Any) -> np.dtype:
    """pynrrd tells the type only with the values, so it is given one value."""
    one = {"dimension": 1, "sizes": np.array([1]), "encoding": "raw", "endian": "little"}
    if header["encoding"] not in _TEXT:
        del one["endian"]
    declared = {field: header[field] for field in ("type", "endian") if field in header}
    with medical.discreetly():
        return read_data(declared | one, io.BytesIO(bytes(8))).dtype


def _decoded(
    header: Any, file: BinaryIO, start: int, data_files: list[str], count: int
) -> np.ndarray:
    """Return all the values in a row."""
    part = header | {"dimension": 1, "sizes": np.array([count // max(1, len(data_files))])}
    if not data_files:
        file.seek(start)
        return read_data(part, file)
    parts = []
    for path in data_files:
        with medical.open_data_file(path) as data:
            parts.append(read_data(part, data))
    return np.concatenate(parts)


def _place(header: Any, spatial: list[int]) -> tuple[Grid | None, list[float]]:
    """Return the grid, or else the sizes, given the numbers of the axes x, y and perhaps z."""
    if "space directions" not in header:
        spacings = header.get("spacings", [math.nan] * len(header["sizes"]))
        units = header.get("units", [""] * len(spacings))
        return None, [spacings[k] * medical.millimetres(units[k]) for k in spatial]
    units = [medical.millimetres(unit) for unit in header.get("space units", [""])[: len(spatial)]]
    signs = _TO_PATIENT.get(header.get("space", "").lower().removesuffix("-time"), (1, 1, 1))
    scale = np.resize(units, 3) * signs

    def in_space(vector: Any) -> np.ndarray:
        return scale * [*vector, 0, 0, 0][:3]

    steps = [in_space(header["space directions"][k]) for k in spatial]
    origin = in_space(header.get("space origin", ()))
    return Grid.of(header["sizes"][spatial].tolist(), origin, steps), []
