"""What the adapters of NIfTI, NRRD, MetaImage and DICOM share: axes, sizes, scaling and masks."""

import math
import shutil
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import numpy as np

from gputex.files.read import arrays
from gputex.files.read.errors import ImageError, UnusableError
from gputex.files.read.grid import Grid
from gputex.files.read.image import Image
from gputex.files.read.page import ALL, Page, once
from gputex.files.read.reading import Reading

_MILLIMETRES = {"nm": 1e-6, "nanometer": 1e-6, "um": 1e-3, "µm": 1e-3, "μm": 1e-3, "micron": 1e-3}
_MILLIMETRES |= {"micrometer": 1e-3, "mm": 1, "millimeter": 1, "cm": 10, "centimeter": 10}
_MILLIMETRES |= {"m": 1e3, "meter": 1e3, "": 1, "pixel": math.nan, "voxel": math.nan}
_WARNINGS_LOCK = threading.RLock()  # all threads share the filters of warnings


@dataclass
class Voxels:
    """The array in a file, and what its header says of it."""

    read: Callable[[], np.ndarray]
    shape: tuple[int, ...]
    dtype: np.dtype
    axes: str
    grid: Grid | None = None
    sizes: Sequence[float] = ()
    """Of a voxel along x, y and perhaps z, in millimetres, if there is no grid to tell."""
    colour: bool | None = None
    """Whether the components are colours. If the file does not say, three or four bytes are."""
    slope: float = 1
    intercept: float = 0
    close: Callable[[], None] | None = None


@dataclass
class ScanPage(Page):
    """A page whose components are no labels, and whose labels may have been scaled to be stored."""

    has_layers: bool = False
    rounding: float = 0
    """How far from a whole number the file's scaling may have put a label."""

    def stored_labels(
        self, rows: slice = ALL, columns: slice = ALL, valid: np.ndarray | None = None
    ) -> np.ndarray:
        if self.has_layers:
            raise ImageError(
                self.path,
                f"has {self.samples} layers or components, but a label image has one; save "
                "segments that overlap as .seg.nrrd, with their names.",
            )
        if not self.rounding:
            return super().stored_labels(rows, columns, valid)

        def rounded(*window: slice) -> np.ndarray:
            values = self.planes[0](*window)
            whole = np.rint(values)
            return np.where(abs(values - whole) <= self.rounding + 1e-6 * abs(whole), whole, values)

        return replace(self, planes=[rounded], rounding=0).stored_labels(rows, columns, valid)


def scan_image(voxels: Voxels, reading: Reading) -> Image:
    """Return the image of a file's array."""
    shape, stored, axes = voxels.shape, voxels.dtype, voxels.axes
    if stored.kind == "c":
        raise UnusableError("holds complex numbers; save their magnitude.")
    if "Z" in axes and "T" not in axes and shape[axes.index("Z")] == 1:
        axes = axes.replace("Z", "P")  # one slice has no depth to number
    given = arrays.given_axes(shape, reading) or axes
    image = arrays.array_image(voxels.read, shape, stored, given)
    make, slope, intercept = image.make, voxels.slope, voxels.intercept

    def make_page(index: int) -> Page:
        page = ScanPage(**vars(make(index)))
        page.has_layers = page.samples > 1 and not voxels.colour
        if page.kind == "rgb" and not (voxels.colour or (voxels.colour is None and stored == "u1")):
            page.kind = "bands"
        if (slope, intercept) != (1, 0):
            [fetch], dtype = page.planes, np.result_type(stored, np.float32)
            page.planes = [lambda *at: (fetch(*at).astype(float) * slope + intercept).astype(dtype)]
            page.stored_type = dtype
            if stored.kind != "f" and abs(slope) < 1:  # half a step, and a little for float32
                page.rounding = 0.6 * abs(slope)
        return page

    image.make, image.close_more = make_page, voxels.close
    if any(new != old for new, old in zip(given, axes, strict=True) if old in "ZPYX"):
        return with_place(image, None)
    return with_place(image, voxels.grid, voxels.sizes)


def with_place(image: Image, grid: Grid | None, sizes: Sequence[float] = ()) -> Image:
    """Return the image as a medical one, with its grid or else the sizes along x, y and z."""
    image.convention, image.grid = "medical", grid
    sides = [1e3 * abs(float(size)) for size in (grid.spacing[::-1] if grid else sizes)]
    width, height, depth = (s if 0 < s < math.inf else None for s in [*sides, 0, 0, 0][:3])
    if width and height:
        image.pixel_size, image.slice_step = (height, width), depth
        if grid and (grid.shape[0] == 1 or grid.flaw):  # the grid's step is then only a direction
            image.slice_step = None
    return image


def millimetres(unit: str) -> float:
    """Return the length of a unit. None means millimetres, and a pixel's is NaN."""
    name = unit.lower().strip("?").removesuffix("s").replace("metre", "meter")
    if name not in _MILLIMETRES:
        raise UnusableError(f"gives its sizes in {unit[:12]!r}, an unknown unit; save them in mm.")
    return _MILLIMETRES[name]


def default_axes(count: int) -> str:
    """Return the axes of a scan that has so many, without its components."""
    if not 2 <= count <= 4:
        raise UnusableError(f"has {count} axes; scans have two, three or four.")
    return "TZYX"[-count:]


class OnDisk:
    """So many values from byte ``start`` of a file, of which memory holds only those in use.

    With ``unpack``, the file from where it stands is first unpacked to a temporary one, and
    ``start`` counts in that.
    """

    def __init__(
        self, source: BinaryIO | str, unpack: Any, start: int, dtype: np.dtype, count: int
    ) -> None:
        self._source, self._unpack, self._opened = source, unpack, ExitStack()
        self._start, self._dtype, self._count = start, dtype, count

    def read(self) -> np.ndarray:
        return arrays.mapped(self._plain, self._start, self._dtype, (self._count,))

    def close(self) -> None:
        self._opened.close()

    @cached_property
    def _plain(self) -> BinaryIO:
        file = self._source
        if isinstance(file, str):
            file = self._opened.enter_context(open_data_file(file))
        if self._unpack:
            packed, position = file, file.tell()
            file = self._opened.enter_context(TemporaryFile())  # noqa: SIM115
            try:
                shutil.copyfileobj(self._unpack(packed), file, 1 << 20)
            finally:
                packed.seek(position)  # so that a second try finds the same fault
            file.flush()
        arrays.check_length(file, self._start + self._count * self._dtype.itemsize)
        return file


def open_data_file(path: str) -> BinaryIO:
    """Open a file that a header names."""
    if not Path(path).is_file():
        raise UnusableError("is a header whose data file is missing; put the two in one folder.")
    return Path(path).open("rb")


@contextmanager
def discreetly() -> Iterator[None]:
    """Drop a library's warnings, and the words of its errors: they may quote a patient's fields."""
    with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
        try:
            yield
        except (UnusableError, MemoryError, ModuleNotFoundError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.strerror:
                raise
            raise UnusableError("is truncated, corrupt or unsupported.") from None


def decoded_whole(voxels: Voxels, reading: Reading) -> Image:
    """Return the image of an array that its library can only read all at once."""
    count = math.prod(voxels.shape)

    def read() -> np.ndarray:
        if count > 4 * reading.max_pixels:
            raise UnusableError(
                f"needs {count:,} voxels decoded at once; save it as NIfTI, or raise `max_pixels=`."
            )
        return voxels.read()

    image = scan_image(replace(voxels, read=once(read)), reading)
    image.held_bytes = count * voxels.dtype.itemsize
    return image
