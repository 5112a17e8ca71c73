"""MetaImage files, read by the format's own library, which is a part of SimpleITK."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import SimpleITK

from gputex.files.paths import printable
from gputex.files.read import formats, medical
from gputex.files.read.errors import UnusableError
from gputex.files.read.grid import Grid
from gputex.files.read.image import Image
from gputex.files.read.reading import Reading

_FIELD = re.compile(r"^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)\s*$", re.MULTILINE)
_SIZE_FIELDS = {"ElementSpacing", "ElementSize"}
_PLACE_FIELDS = {"Offset", "Position", "Origin", "TransformMatrix", "Rotation", "Orientation"}


def metaimage(file: BinaryIO, reading: Reading) -> Image:
    if printable(file.name) != file.name:  # it would end the process
        raise UnusableError("has a path that is not UTF-8, as SimpleITK needs; rename it.")
    with _quietly():
        reader = SimpleITK.ImageFileReader()
        reader.SetImageIO("MetaImageIO")
        reader.SetFileName(file.name)
        reader.ReadImageInformation()
        dtype = _as_array(SimpleITK.Image([1, 1], reader.GetPixelID())).dtype
    shape, axes = reader.GetSize()[::-1], medical.default_axes(reader.GetDimension())
    if (components := reader.GetNumberOfComponents()) > 1:
        shape, axes = (*shape, components), axes + "C"
    voxels = medical.Voxels(lambda: _read(reader), shape, dtype, axes)

    # SimpleITK ignores the scaling and the unit, and does not tell what the file left out.
    fields = dict(_FIELD.findall(formats.text_header(file)))
    voxels.slope = float(fields.get("ElementToIntensityFunctionSlope", 1))
    voxels.intercept = float(fields.get("ElementToIntensityFunctionOffset", 0))
    if fields.keys() & _SIZE_FIELDS:
        unit = medical.millimetres(fields.get("DistanceUnits", ""))
        voxels.sizes = [unit * side for side in reader.GetSpacing()[:3]]
        voxels.grid = _grid(reader, unit) if fields.keys() & _PLACE_FIELDS else None
    is_packed = fields.get("CompressedData", "").startswith(("T", "t", "1"))
    if is_packed or reader.GetDimension() < 3 or reading.axes:
        return medical.decoded_whole(voxels, reading)
    pages = reader.GetSize()[:1:-1]
    voxels.read_page = lambda index: _read(reader, tuple(map(int, np.unravel_index(index, pages))))
    return medical.scan_image(voxels, reading)


def _grid(reader: Any, unit: float) -> Grid | None:
    count = reader.GetDimension()
    known, steps, origin = min(count, 3), np.zeros((3, 3)), np.zeros(3)
    columns = np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing()
    steps[:known, :known], origin[:known] = columns.T[:known, :known], reader.GetOrigin()[:3]
    return Grid.of(reader.GetSize()[:3], unit * origin, unit * steps)


def _read(reader: Any, position: tuple[int, ...] = ()) -> np.ndarray:
    """Return all voxels, or the slice at this position on the leading axes."""
    with _quietly():
        if position:
            reader.SetExtractIndex([0, 0, *position[::-1]])
            reader.SetExtractSize([*reader.GetSize()[:2], *[1] * len(position)])
        return _as_array(reader.Execute())[(0,) * len(position)]


@contextmanager
def _quietly() -> Iterator[None]:
    with medical.discreetly():
        warns = SimpleITK.ProcessObject.GetGlobalWarningDisplay()
        SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
        try:
            yield
        finally:
            SimpleITK.ProcessObject.SetGlobalWarningDisplay(warns)


def _as_array(image: Any) -> np.ndarray:
    """Return an image's memory without a copy."""
    return np.asarray(_Owner(image, SimpleITK.GetArrayViewFromImage(image)))


class _Owner:
    """Keeps an image alive for as long as any array shows its memory."""

    def __init__(self, image: Any, view: np.ndarray) -> None:
        self.image, self.__array_interface__ = image, view.__array_interface__
