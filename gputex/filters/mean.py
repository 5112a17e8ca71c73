"""The mean filter."""

from typing import ClassVar

from gputex.core.arrays import Array
from gputex.filters.base import Filter
from gputex.filters.field import Field
from gputex.filters.lengths import Spacing
from gputex.patterns.spec import number, option

_ODD = number("an odd number of pixels, from 3", lambda size: size % 2 == 1 and size >= 3)


class Mean(Filter):
    """The mean of the square or cube round each pixel.

    Parameters
    ----------
    size : int
        Its side, as an odd number of pixels.
    """

    kind: ClassVar[str] = "mean"
    example: ClassVar[str] = "mean:size=5"
    needs: ClassVar[tuple[str, ...]] = ("size",)

    size: int = option(_ODD, default=None)

    def margins(self, ndim: int, spacing: Spacing) -> tuple[int, ...]:
        return (self.size // 2,) * ndim

    def apply(self, field: Field) -> Array:
        return box_mean(field, self.size)


def box_mean(field: Field, size: int) -> Array:
    """Return the mean of each square or cube. Integers are summed exactly, so ties stay ties."""
    ones = (1.0,) * size
    sums = field.convolved(((ones,),) * field.ndim)
    sums /= size**field.ndim
    return sums
