"""DICOM files, and the series that files of one slice form. No patient's field is read."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from gputex.files.paths import printable
from gputex.files.read import arrays, medical
from gputex.files.read.errors import UnusableError
from gputex.files.read.grid import Grid
from gputex.files.read.image import Image
from gputex.files.read.itk import Scan
from gputex.files.read.reading import Reading

_SERIES, _POSITION, _ORIENTATION = "0020|000e", "0020|0032", "0020|0037"
_PIXEL_SIZES = ("0028|0030", "0018|1164", "0018|2010")
# What tells apart slices at one place: the time, the echo, the b-value and the acquisition.
_REPEATS = ("0020|0100", "0018|0086", "0018|9087", "0020|0012")
_SERIES_FIELD = re.compile(rb"\x20\0\x0e\0(?:UI.\0|.\0\0\0)([\d.]+)", re.DOTALL)
_HEADER_BYTES = 1 << 18
_SAME_PLACE = 1e-3  # millimetres
_UNEVEN = 0.05  # of the step between slices


class Slice(NamedTuple):
    """The header of a file that holds one slice and says where it lies."""

    path: str
    series: tuple[Any, ...]
    """Equal for slices that may be stacked. It starts with the series' UID."""
    repeats: tuple[str, ...]
    position: np.ndarray
    directions: np.ndarray
    """``(2, 3)``: of y and of x."""
    pixel_size: tuple[float, ...]
    dtype: np.dtype

    @property
    def height(self) -> float:
        """The slice's position along its own normal."""
        return float(self.position @ np.cross(*self.directions[::-1]))


def dicom(file: BinaryIO, reading: Reading) -> Image:
    scan = Scan(file.name, "GDCM")
    grid = scan.grid()._replace(is_flat=scan.shape[0] == 1 and not scan.tag(_POSITION))
    # Enhanced files keep their geometry in nested fields, which show only in ITK's result.
    is_default = not grid.origin.any() and (grid.steps == np.eye(3)[::-1]).all()
    is_placed = _pixel_size(scan) or (scan.shape[0] > 1 and not is_default)
    return medical.whole_scan(scan, grid if is_placed else None, reading)


def series(paths: Sequence[str]) -> Image:
    """The image whose pages are these files, in the order of their positions."""
    first, slices = Scan(paths[0], "GDCM"), []
    for path in paths:
        with _as_slice(path):
            if not (found := slice_of(path)):
                raise UnusableError("has no position.")
        slices.append(found)
    slices.sort(key=lambda each: each.height)
    dtype = np.result_type(*{each.dtype for each in slices})  # each has a rescale of its own

    def read_slice(index: int) -> np.ndarray:
        with _as_slice(slices[index].path):
            return Scan(slices[index].path, "GDCM").voxels()[0].astype(dtype, copy=False)

    shape = (len(slices), *first.shape[1:])
    image = arrays.array_image(lambda: np.empty(0), (*shape, first.channels), dtype, "ZYXC")
    image = medical.with_grid(medical.in_slices(image, read_slice), _grid(slices, shape))
    if not slices[0].pixel_size:
        image.pixel_size = None
    return image


def slice_of(path: str) -> Slice | None:
    """Return a file's slice, unless it has several frames or, as a radiograph, no position."""
    scan = Scan(path, "GDCM")
    position, cosines = _numbers(scan, _POSITION, 3), _numbers(scan, _ORIENTATION, 6)
    if scan.shape[0] > 1 or not (position and any(cosines)):
        return None
    size, directions = _pixel_size(scan), np.reshape(cosines, (2, 3))[::-1]
    alike = scan.tag(_SERIES), scan.shape, scan.channels
    repeats = tuple(map(scan.tag, _REPEATS))
    return Slice(path, alike, repeats, np.array(position), directions, size, scan.dtype)


def group(slices: Iterable[Slice], damaged: Iterable[str] = ()) -> list[list[str]]:
    """The paths of each stack, in the order given. A scout at another angle is one of its own.

    A ``damaged`` file that still names its series comes last in that, which then is not used.
    """
    lost = defaultdict(list)
    for path in damaged:
        with suppress(OSError), Path(path).open("rb") as file:
            if match := _SERIES_FIELD.search(file.read(_HEADER_BYTES)):
                lost[match[1].decode()].append(path)
    stacks: dict[Any, list[list[Slice]]] = defaultdict(list)
    for each in slices:
        stack = next((s for s in stacks[each.series] if _are_parallel(s[0], each)), None)
        if stack is None:
            stacks[each.series].append(stack := [])
        stack.append(each)
    passes = [one for alike in stacks.values() for stack in alike for one in _passes(stack)]
    return [[each.path for each in stack] + lost[stack[0].series[0]] for stack in passes]


@contextmanager
def _as_slice(path: str) -> Iterator[None]:
    """Name the file in the reason why its series cannot be used."""
    try:
        yield
    except UnusableError as error:
        raise UnusableError(f"has a slice, {_name(path)}, that {error}") from None


def _name(path: str) -> str:
    return printable(Path(path).name)


def _are_parallel(a: Slice, b: Slice) -> bool:
    if len(a.pixel_size) != len(b.pixel_size):
        return False
    same_size = np.allclose(a.pixel_size, b.pixel_size, rtol=1e-3)
    return same_size and np.allclose(a.directions, b.directions, atol=1e-3)


def _passes(stack: list[Slice]) -> list[list[Slice]]:
    """A series that visits its positions several times is one stack for each visit."""
    if not _has_repeats(stack):
        return [stack]
    for field in range(len(_REPEATS)):
        visits = defaultdict(list)
        for each in stack:
            visits[each.repeats[field]].append(each)
        is_regular = len({*map(len, visits.values())}) == 1
        if is_regular and not any(map(_has_repeats, visits.values())):
            return list(visits.values())
    return [stack]


def _has_repeats(stack: list[Slice]) -> bool:
    return bool((np.diff(sorted(each.height for each in stack)) < _SAME_PLACE).any())


def _grid(slices: list[Slice], shape: tuple[int, ...]) -> Grid:
    first, positions = slices[0], np.array([each.position for each in slices])
    gaps, step = np.diff([each.height for each in slices]), positions[-1] - positions[0]
    step, usual, flaw = step / len(gaps), np.sort(gaps)[(len(gaps) - 1) // 2], None
    even = positions[0] + np.arange(len(slices))[:, None] * step
    if gaps.min() < _SAME_PLACE:
        twins = (_name(slices[gaps.argmin() + k].path) for k in (0, 1))
        flaw = f"has two slices at one position, {' and '.join(twins)}; keep one."
    elif np.linalg.norm(positions - even, axis=1).max() > _UNEVEN * usual:
        worst = abs(gaps - usual).argmax()
        flaw = (
            f"lacks a slice, or is unevenly spaced: most slices are {usual:.4g} mm apart, but the "
            f"one after {_name(slices[worst].path)} is {gaps[worst]:.4g} mm away; "
            "add what is missing, or resample it."
        )
    if flaw:
        step = np.cross(*first.directions[::-1])
    in_plane = first.directions * np.reshape(first.pixel_size or (1, 1), (2, 1))
    return Grid(shape, positions[0], np.vstack([step, in_plane]), flaw=flaw)


def _pixel_size(scan: Scan) -> tuple[float, ...]:
    """The height and width in millimetres, or nothing."""
    sizes = (_numbers(scan, key, 2) for key in _PIXEL_SIZES)
    return next((size for size in sizes if size and min(size) > 0), ())


def _numbers(scan: Scan, key: str, count: int) -> tuple[float, ...]:
    """Return so many finite numbers, or none."""
    try:
        found = tuple(map(float, scan.tag(key).split("\\")))
    except ValueError:
        return ()
    return found if len(found) == count and np.isfinite(found).all() else ()
