"""The pairs of labels at an offset, as two contiguous slices."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gputex.backends.cells import Offsets


class Shift(NamedTuple):
    """The pairs at one offset, as two slices of a stack of labels that is seen as one line.

    The slices also pair labels across the tiles' edges, which :meth:`crop` drops.
    """

    first: slice
    second: slice
    shape: tuple[int, ...]
    """The shape of the true pairs, each at the corner of its bounding box."""
    start: int
    strides: tuple[int, ...]

    def crop(self, values: np.ndarray) -> np.ndarray:
        """Return the view of the true pairs, given a value for each pair of the slices."""
        size = values.itemsize
        strides = [size * stride for stride in self.strides]
        return np.ndarray(self.shape, values.dtype, values, size * self.start, strides)

    def both(self, valid: np.ndarray | None) -> np.ndarray | None:
        """Return which true pairs count, given the line of which labels do."""
        return None if valid is None else self.crop(valid[self.first] & valid[self.second])


@lru_cache(maxsize=256)
def shifts(
    shape: tuple[int, ...], offsets: Offsets, own: tuple[int, ...] | None = None
) -> list[Shift]:
    """Return each offset's pairs. With ``own``, only those in the first so many of each axis."""
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    size, found = math.prod(shape), []
    for offset in offsets:
        sides, step, start = [shape[0]], 0, 0
        for axis, move in enumerate(offset, 1):
            length = max(0, shape[axis] - abs(move))
            sides.append(min(length, own[axis - 1]) if own else length)
            step += move * strides[axis]
            if move < 0:
                start -= move * strides[axis]
        back, ahead = (-step, 0) if step < 0 else (0, step)
        if all(sides):
            first, second = slice(back, size - ahead), slice(ahead, size - back)
            found.append(Shift(first, second, tuple(sides), start - back, strides))
        else:
            found.append(Shift(slice(0, 0), slice(0, 0), tuple(sides), 0, strides))
    return found
