"""Lengths in millimetres or pixels, and the size of a pixel that relates the two."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gputex.core.errors import UnusableError
from gputex.patterns.spec import number

Spacing: TypeAlias = tuple[float, ...] | None
"""The millimetres between pixels along each axis of a tile, if they are known."""

_UNITS = ("mm", "px")
_POSITIVE = number("a length above 0, such as 2, 2mm or 2px", lambda value: 0 < value <= 1e6)


class Length(NamedTuple):
    value: float
    unit: str = ""
    """Without one, it is in millimetres if the spacing is known, and else in pixels."""
    pixel_size: Spacing = None
    """What stands in for the spacing of a length in ``mm``, in an image that is no scan."""

    def __str__(self) -> str:
        return f"{self.value}{self.unit}"

    def steps(self, ndim: int, spacing: Spacing) -> tuple[float, ...]:
        """Return the distance between pixels along each axis, in this length's unit."""
        spacing = spacing or self.pixel_size
        if spacing is None and self.unit == "mm":
            raise UnusableError(
                f"a length of {self} needs the size of a {'voxel' if ndim == 3 else 'pixel'}, "
                f"which is not known here; give it in pixels, as in {self.value}px."
            )
        return (1,) * ndim if spacing is None or self.unit == "px" else spacing

    def in_pixels(self, ndim: int, spacing: Spacing) -> tuple[float, ...]:
        """Return this length along each axis."""
        return tuple(self.value / step for step in self.steps(ndim, spacing))


def length(text: str) -> Length:
    """Read a number that may end in a unit."""
    unit = text[-2:] if text.endswith(_UNITS) else ""
    return Length(_POSITIVE(text.removesuffix(unit)), unit)


def checked_spacing(given: Any, ndim: int) -> Spacing:
    """Return the spacing in one number for all axes, or in one for each."""
    if given is None:
        return None
    try:
        sizes = tuple(np.broadcast_to(np.asarray(given, float), ndim).tolist())
    except (TypeError, ValueError):
        sizes = (math.nan,)
    if not all(0 < size < math.inf for size in sizes):
        axes = "(z, y, x)" if ndim == 3 else "(y, x)"
        raise ValueError(
            f"`spacing=` must be the millimetres between pixels, as one number or as {axes}; "
            f"not {given!r}."
        )
    return sizes
