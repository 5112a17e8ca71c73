"""Trilinear resampling of a part of a volume, which gives the voxels that the whole would."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from gputex.core.pixels import Pixels
from gputex.core.slices import batches

_VOXELS_AT_ONCE = 1 << 20
_TIE_DIGITS = 6  # so that a value of exactly one half is not decided by the order of the sums


class Axis(NamedTuple):
    """Some new voxels along one axis, as their positions in the old ones."""

    positions: np.ndarray

    @classmethod
    def of(cls, length: int, old: float, new: float) -> Self:
        """Return all ⌈length·old/new⌉ new voxels, with the centres of the two grids aligned."""
        count = math.ceil(length * old / new * (1 - 1e-6))  # headers round the old spacing
        positions = (length - 1) / 2 + (np.arange(count) - (count - 1) / 2) * (new / old)
        return cls(positions.round(12).clip(0, length - 1))

    def near(self, start: int, size: int) -> "Axis":
        """Return the new voxels that any of these old ones contributes to, or else the next."""
        positions = self.positions
        first = min(int(positions.searchsorted(start - 1, "right")), len(positions) - 1)
        return Axis(positions[first : max(int(positions.searchsorted(start + size)), first + 1)])

    @property
    def span(self) -> slice:
        """The old voxels that the new ones need."""
        return slice(math.floor(self.positions[0]), math.ceil(self.positions[-1]) + 1)


def resample(pixels: Pixels, axes: Sequence[Axis], is_whole: bool) -> Pixels:
    """From the box of the axes' spans. A voxel counts only if all that contribute to it do."""
    values, valid, _ = pixels.without_nan()
    out = np.empty([len(axis.positions) for axis in axes], values.dtype)
    for some, mixed in _slabs(values if valid is None else np.where(valid, values, 0), axes):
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
    area = max(len(rows), values.shape[1]) * max(len(columns), values.shape[2])
    for some in batches(len(depths), _VOXELS_AT_ONCE // area):
        yield some, _mix(_mix(_mix(values, depths[some], 0), rows, 1), columns, 2)


def _mix(values: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    before, after = np.floor(positions), np.ceil(positions)
    low, high = (values.take(at.astype(np.intp), axis).astype(float) for at in (before, after))
    with np.errstate(invalid="ignore"):  # infinite values have no mean, and become NaN
        return low + (high - low) * (positions - before).reshape(-1, *[1] * (2 - axis))
