"""Calling SimpleITK, whose warnings and errors are dropped: they may quote a patient's fields."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from gputex.files.paths import printable
from gputex.files.read.errors import UnusableError
from gputex.files.read.grid import Grid


@contextmanager
def _library() -> Iterator[Any]:
    try:
        import SimpleITK
    except ImportError:
        raise UnusableError(
            "is a medical image, which needs the extra medical: in a clone, "
            'pip install ".[medical]".'
        ) from None
    warns = SimpleITK.ProcessObject.GetGlobalWarningDisplay()
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield SimpleITK
    except RuntimeError as error:
        if "orthonormal" in str(error):
            raise UnusableError("has axes that are not at right angles; resample it.") from None
        raise UnusableError("is truncated, corrupt or unsupported.") from None
    finally:
        SimpleITK.ProcessObject.SetGlobalWarningDisplay(warns)


class Scan:
    """A file whose header has been read by one of ITK's decoders, such as ``Nrrd``."""

    def __init__(self, path: str, decoder: str) -> None:
        if printable(path) != path:  # it would end the process
            raise UnusableError("has a path that is not UTF-8, as SimpleITK needs; rename it.")
        with _library() as library:
            self._reader = reader = library.ImageFileReader()
            reader.SetImageIO(f"{decoder}ImageIO")
            reader.SetFileName(path)
            reader.ReadImageInformation()
        self.shape: tuple[int, ...] = reader.GetSize()[::-1]
        self.channels: int = reader.GetNumberOfComponents()
        self.dtype = _numpy_type(reader.GetPixelID())
        if self.dtype.kind == "c":
            raise UnusableError("holds complex numbers; save their magnitude.")

    def tag(self, key: str) -> str:
        """A field of the header, or nothing."""
        return (
            self._reader.GetMetaData(key).strip(" \0") if self._reader.HasMetaDataKey(key) else ""
        )

    def grid(self, unit: float = 1) -> Grid:
        """Return the grid of the first three axes, for a file whose unit is so many millimetres."""
        reader, count = self._reader, len(self.shape)
        steps, origin, known = np.eye(3), np.zeros(3), min(count, 3)
        columns = np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing()
        steps[:known, :known], origin[:known] = columns.T[:known, :known], reader.GetOrigin()[:3]
        return Grid((1, *self.shape)[-3:], unit * origin, unit * steps[::-1], count < 3)

    def voxels(self, position: tuple[int, ...] = ()) -> np.ndarray:
        """Return all voxels, or the slice at this position on the leading axes."""
        with _library() as library:
            if position:
                self._reader.SetExtractIndex([0, 0, *position[::-1]])
                self._reader.SetExtractSize([*self.shape[:-3:-1], *[1] * len(position)])
            image = self._reader.Execute()
            voxels = np.asarray(_Owner(image, library.GetArrayViewFromImage(image)))
        return voxels[(0,) * len(position)]


class _Owner:
    """Keeps an image alive for as long as any array shows its memory."""

    def __init__(self, image: Any, view: np.ndarray) -> None:
        self.image, self.__array_interface__ = image, view.__array_interface__


@cache
def _numpy_type(pixel_id: int) -> np.dtype:
    with _library() as library:
        image = library.Image([1, 1], pixel_id)
        return library.GetArrayViewFromImage(image).dtype
