"""How DICOM slices form series and volumes, by their positions. This needs no DICOM library."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.files.read.grid import Grid

_SERIES_FIELD = re.compile(rb"\x20\0\x0e\0(?:UI.\0|.\0\0\0)([\d.]+)", re.DOTALL)
_HEADER_BYTES = 1 << 18
_SAME_PLACE = 1e-3  # millimetres
_UNEVEN = 0.05  # of the step between slices


class Slice(NamedTuple):
    """Where a file, a frame or a tile of a mosaic lies, and which volume it is a part of."""

    path: str
    name: str
    """For messages."""
    series: tuple[Any, ...]
    """Equal for slices that may be stacked. It starts with the series' UID."""
    position: np.ndarray
    directions: np.ndarray
    """``(2, 3)``: of y and of x."""
    pixel_size: tuple[float, ...]
    """The height and width in millimetres, or nothing."""
    contrast: tuple[Any, ...]
    """The time, echo, b-value and so on, which the slices of one volume share."""
    acquisition: tuple[float, ...]
    order: tuple[Any, ...]
    """Sorts the slices at one position. Only a copy of a slice has the same."""

    @property
    def normal(self) -> np.ndarray:
        return np.cross(*self.directions[::-1])


def group(slices: Iterable[Slice], damaged: Iterable[str] = ()) -> list[list[str]]:
    """The paths of each image, in the order given. A scout at another angle is one of its own.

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
    return [[*dict.fromkeys(s.path for s in stack), *lost[stack[0].series[0]]] for stack in passes]


def arrange(slices: Sequence[Slice], shape: tuple[int, int]) -> tuple[np.ndarray, Grid]:
    """Return the slices' numbers as ``(volumes, depth)``, and the grid that all volumes share.

    Slices that form no volumes are given as one, and the grid's flaw says why.
    """
    first, flaw = slices[0], None
    if not all(_are_parallel(first, each) for each in slices[1:]):
        numbers = np.arange(len(slices))[None]
        flaw = "holds slices at several angles or pixel sizes; save each stack on its own."
    elif _are_volumes(slices, places := _places(slices)):
        numbers = np.transpose(places)
    else:
        numbers = np.concatenate(places)[None]
        a, b = (slices[k].name for k in max(places, key=len)[:2])
        flaw = (
            f"has two slices at one position, {a} and {b}; keep one or, if it is several volumes, "
            "add the slices that they lack."
        )
    positions = np.array([each.position for each in slices])[numbers]
    depth, origin, step = numbers.shape[1], positions[0, 0], first.normal
    if depth > 1 and not flaw:
        even_step = (positions[0, -1] - origin) / (depth - 1)
        flaw = _unevenness([slices[k] for k in numbers[0]], positions, even_step)
        step = step if flaw else even_step
    in_plane = first.directions * np.reshape(first.pixel_size or (1, 1), (2, 1))
    return numbers, Grid((depth, *shape), origin, np.vstack([step, in_plane]), flaw=flaw)


def _are_parallel(a: Slice, b: Slice) -> bool:
    if len(a.pixel_size) != len(b.pixel_size):
        return False
    same_size = all(abs(p - q) <= 1e-3 * p for p, q in zip(a.pixel_size, b.pixel_size, strict=True))
    return same_size and abs(a.directions - b.directions).max() <= 1e-3


def _places(slices: Sequence[Slice]) -> list[list[int]]:
    """Return the numbers of the slices at each height, from the lowest, in their order."""
    heights = np.array([each.position for each in slices]) @ slices[0].normal
    upwards = heights.argsort(kind="stable")
    starts = 1 + np.flatnonzero(np.diff(heights[upwards]) >= _SAME_PLACE)
    return [sorted(at.tolist(), key=lambda k: slices[k].order) for at in np.split(upwards, starts)]


def _are_volumes(slices: Sequence[Slice], places: list[list[int]]) -> bool:
    """Whether each position has one slice, or else the same contrasts, and no copy of a slice."""
    if len(places) == len(slices):
        return True
    contrasts = {tuple(slices[k].contrast for k in place) for place in places}
    pairs = (pair for place in places for pair in pairwise(place))
    return len(contrasts) == 1 and all(slices[a].order != slices[b].order for a, b in pairs)


def _passes(stack: list[Slice]) -> list[list[Slice]]:
    """Passes of equal length that overlap only in part are images of their own."""
    if _are_volumes(stack, _places(stack)):
        return [stack]
    visits = defaultdict(list)
    for each in stack:
        visits[each.contrast, each.acquisition].append(each)
    passes = list(visits.values())
    are_sound = all(len(_places(one)) == len(one) == len(passes[0]) > 1 for one in passes)
    return passes if are_sound else [stack]


def _unevenness(volume: list[Slice], positions: np.ndarray, step: np.ndarray) -> str | None:
    """Say why the positions, ``(volumes, depth, 3)``, do not follow each other at this step."""
    gaps = np.diff(positions[0] @ volume[0].normal)
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    even = positions[0, 0] + np.arange(len(volume))[:, None] * step
    if np.linalg.norm(positions - even, axis=2).max() <= _UNEVEN * usual:
        return None
    worst = abs(gaps - usual).argmax()
    if abs(gaps[worst] - usual) < _SAME_PLACE:
        return "has slices that are shifted sideways from each other; resample it."
    return (
        f"lacks a slice, or is unevenly spaced: most slices are {usual:.4g} mm apart, but the "
        f"one after {volume[worst].name} is {gaps[worst]:.4g} mm away; "
        "add what is missing, or resample it."
    )
