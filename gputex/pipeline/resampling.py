"""Linear or cubic resampling of a part of a volume, which gives the voxels that the whole would."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from gputex.core.pixels import Pixels
from gputex.core.slices import batches
from gputex.pipeline import splines

_VOXELS_AT_ONCE = 1 << 20
_TIE_DIGITS = 6  # so that a value of exactly one half is not decided by the order of the sums


class Axis(NamedTuple):
    """Some new voxels along one axis, as their positions in the old ones."""

    positions: np.ndarray
    spline_length: int = 0
    """How many old voxels there are, if a cubic spline runs through them."""
    unclipped: np.ndarray | None = None
    """A spline's positions, of which the outer ones may lie past the edge's centre."""

    @classmethod
    def of(cls, length: int, old: float, new: float, is_cubic: bool = False) -> Self:
        """Return all ⌈length·old/new⌉ new voxels, with the centres of the two grids aligned."""
        count = math.ceil(length * old / new * (1 - 1e-6))  # headers round the old spacing
        positions = (length - 1) / 2 + (np.arange(count) - (count - 1) / 2) * (new / old)
        positions = positions.round(12)
        if is_cubic and new != old:
            return cls(positions.clip(0, length - 1), length, positions)
        return cls(positions.clip(0, length - 1))

    def part(self, some: slice) -> "Axis":
        """Return some of the new voxels."""
        unclipped = None if self.unclipped is None else self.unclipped[some]
        return Axis(self.positions[some], self.spline_length, unclipped)

    def near(self, start: int, size: int) -> "Axis":
        """Return the new voxels that any of these old ones contributes to, or else the next."""
        positions = self.positions
        first = min(int(positions.searchsorted(start - 1, "right")), len(positions) - 1)
        return self.part(slice(first, max(int(positions.searchsorted(start + size)), first + 1)))

    @property
    def span(self) -> slice:
        """The old voxels that the new ones need."""
        start, stop = math.floor(self.positions[0]), math.ceil(self.positions[-1]) + 1
        if not self.spline_length:
            return slice(start, stop)
        return slice(max(start - splines.REACH, 0), min(stop + splines.REACH, self.spline_length))


def resample(pixels: Pixels, axes: Sequence[Axis], is_whole: bool) -> Pixels:
    """From the box of the axes' spans. A voxel counts only if all next to it do."""
    values, valid, _ = pixels.without_nan()
    is_cubic = any(axis.spline_length for axis in axes)
    if is_cubic and values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        valid = ~infinite if valid is None else valid & ~infinite
    out = np.empty([len(axis.positions) for axis in axes], values.dtype)
    filled = values if valid is None else np.where(valid, values, 0)
    for some, mixed in _spline_slabs(filled, valid, axes) if is_cubic else _slabs(filled, axes):
        if is_cubic and out.dtype.kind in "iu":  # a spline overshoots at edges
            mixed = mixed.clip(np.iinfo(out.dtype).min, np.iinfo(out.dtype).max)
        out[some] = np.rint(mixed.round(_TIE_DIGITS)) if is_whole else mixed
    return Pixels(out, None if valid is None else ~_at_least(~valid, axes, 10**-_TIE_DIGITS))


def resample_mask(mask: np.ndarray, axes: Sequence[Axis]) -> np.ndarray:
    """The new voxels that are at least half inside."""
    return _at_least(mask, axes, 0.5)


def _at_least(mask: np.ndarray, axes: Sequence[Axis], share: float) -> np.ndarray:
    return np.concatenate([mixed.round(_TIE_DIGITS) >= share for _, mixed in _slabs(mask, axes)])


def _slabs(values: np.ndarray, axes: Sequence[Axis]) -> Iterator[tuple[slice, np.ndarray]]:
    """A few new slices at a time, as float64."""
    depths, rows, columns = (axis.positions - axis.span.start for axis in axes)
    for some in _few_slices(values, axes):
        yield some, _mix(_mix(_mix(values, depths[some], 0), rows, 1), columns, 2)


def _spline_slabs(
    values: np.ndarray, valid: np.ndarray | None, axes: Sequence[Axis]
) -> Iterator[tuple[slice, np.ndarray]]:
    """As ``_slabs``. The weight of the voxels with no data, which are 0, goes to the others."""
    starts, gaps = [axis.span.start for axis in axes], None if valid is None else ~valid

    def mixed(array: np.ndarray, some: slice) -> np.ndarray:
        for k, axis in enumerate([axes[0].part(some), *axes[1:]]):
            if axis.unclipped is None:
                array = _mix(array, axis.positions - starts[k], k)
            else:
                array = splines.along(array, axis.unclipped, starts[k], k)
        return array

    for some in _few_slices(values, axes):
        # Wherever the new voxel counts, its old neighbours alone outweigh this floor.
        weight = 1 if gaps is None else np.maximum(1 - mixed(gaps, some), 0.1)
        yield some, mixed(values, some) / weight


def _few_slices(values: np.ndarray, axes: Sequence[Axis]) -> Iterable[slice]:
    depth, height, width = (len(axis.positions) for axis in axes)
    area = max(height, values.shape[1]) * max(width, values.shape[2])
    return batches(depth, _VOXELS_AT_ONCE // area)


def _mix(values: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    before, after = np.floor(positions), np.ceil(positions)
    low, high = (values.take(at.astype(np.intp), axis).astype(float) for at in (before, after))
    with np.errstate(invalid="ignore"):  # infinite values have no mean, and become NaN
        return low + (high - low) * (positions - before).reshape(-1, *[1] * (2 - axis))
