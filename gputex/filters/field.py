"""Tiles that are being filtered: the passes along their axes, and what filters share of them."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, TypeAlias

from gputex.core.arrays import Array, namespace, on_gpu
from gputex.filters.lengths import Spacing

Box: TypeAlias = tuple[slice, ...]
"""A slice, with a start and a stop, of each axis of a tile."""
Taps: TypeAlias = tuple[float, ...]
"""A kernel along one axis. Its length is odd."""
Passes: TypeAlias = tuple[Taps, ...]
"""The kernels that one axis is convolved with, in turn."""
Separable: TypeAlias = tuple[Passes, ...]
"""A kernel as its passes along each axis of a tile."""


class Field:
    """``(tiles, ..., H, W)`` float64 values, and the box in each tile whose response is wanted.

    Past their edges the values are mirrored, with the edge pixel twice.
    """

    def __init__(self, values: Array, box: Box, spacing: Spacing = None) -> None:
        self.values, self.box, self.spacing = values, box, spacing
        self.xp, self.ndim, self.sides = namespace(values), len(box), values.shape[1:]
        self._shared: dict[Hashable, tuple[Hashable, Any]] = {}

    def shared(self, slot: Hashable, key: Hashable, make: Callable[[], Any]) -> Any:
        """Return ``make()``, or what the last call for this slot gave if it had the same key.

        So filters that follow one another share their work, in a fixed amount of memory.
        """
        if slot not in self._shared or self._shared[slot][0] != key:
            self._shared.pop(slot, None)  # the old value is freed before the new one is made
            self._shared[slot] = key, make()
        return self._shared[slot][1]

    def forget(self) -> None:
        """Free all that is shared."""
        self._shared.clear()

    def convolved(self, kernel: Separable, box: Box | None = None) -> Array:
        """Return a new array with the response in the field's box, or in another.

        The passes run along x, then y, then z. Those that the last kernel began with are not
        repeated, and each leaves out the margin that only it needed.
        """
        box = box or self.box
        source = grown(box, list(map(margin_of, kernel)), self.sides)
        inner, values = relative(box, source), self.values[:, *source]
        place = tuple((side.start, side.stop) for side in (*box, *source))
        for axis in range(self.ndim - 1, 0, -1):
            make = partial(along, values, axis, kernel[axis], inner[axis])
            values = self.shared(axis, (place, kernel[axis:]), make)
        return along(values, 0, kernel[0], inner[0])


def along(values: Array, axis: int, passes: Passes, kept: slice) -> Array:
    """Return a part of the tiles' convolution along one of their axes."""
    ndimage = import_module("cupyx.scipy.ndimage" if on_gpu(values) else "scipy.ndimage")
    xp = namespace(values)
    for taps in passes:
        out = xp.empty(values.shape)
        ndimage.convolve1d(values, xp.asarray(taps, float), axis + 1, out, "reflect")
        values = out
    return values[(*[slice(None)] * (axis + 1), kept)]


def margin_of(passes: Passes) -> int:
    """Return how many pixels on each side the passes read."""
    return sum(len(taps) // 2 for taps in passes)


def whole(sides: Sequence[int]) -> Box:
    """Return the box that is all of a tile."""
    return tuple(slice(0, side) for side in sides)


def grown(box: Box, margins: Sequence[int], sides: Sequence[int]) -> Box:
    """Return a box with a margin, as far as a tile with these sides has one."""
    return tuple(
        slice(max(0, span.start - margin), min(side, span.stop + margin))
        for span, margin, side in zip(box, margins, sides, strict=True)
    )


def relative(box: Box, outer: Box) -> Box:
    """Return where a box lies within another."""
    return tuple(
        slice(span.start - around.start, span.stop - around.start)
        for span, around in zip(box, outer, strict=True)
    )


def gaussian_margin(sigma: float) -> int:
    """Return the pixels on each side of a Gaussian that is cut at 4σ."""
    return max(1, math.floor(4 * sigma + 0.5))
