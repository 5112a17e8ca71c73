"""Laws's kernels, and their texture energy."""

import math
import re
from dataclasses import replace
from itertools import combinations_with_replacement, product
from typing import ClassVar, Self

from gputex.core.arrays import Array
from gputex.filters.base import Filter
from gputex.filters.field import Box, Field, Separable, grown, relative
from gputex.filters.lengths import Spacing
from gputex.filters.mean import box_mean
from gputex.filters.rotations import rotations
from gputex.patterns.spec import flag, option, whole

_TAPS = {
    "L3": (1, 2, 1),
    "E3": (-1, 0, 1),
    "S3": (-1, 2, -1),
    "L5": (1, 4, 6, 4, 1),
    "E5": (-1, -2, 0, 2, 1),
    "S5": (-1, 0, 2, 0, -1),
    "W5": (-1, 2, 0, -2, 1),
    "R5": (1, -4, 6, -4, 1),
}


def _kernel_name(text: str) -> str:
    if not re.fullmatch(f"({'|'.join(_TAPS)})+", text.upper()):
        raise ValueError(f"one of {', '.join(_TAPS)} for each axis, as in L5E5")
    return text.upper()


class Laws(Filter):
    """Laws's kernels for level, edge, spot, wave and ripple, each with norm 1.

    Parameters
    ----------
    kernel : str, optional
        One of L3, E3, S3, L5, E5, S5, W5 and R5 for each of x, y and z, as in ``L5E5``. By
        default every choice of those of length 5 gives a response.
    invariant : bool
        Take the greatest response over the kernel's right-angle rotations.
    energy : int, optional
        Then take the mean absolute value within so many pixels along each axis.
    """

    kind: ClassVar[str] = "laws"
    example: ClassVar[str] = "laws:kernel=L5E5:energy=7"

    kernel: str = option(_kernel_name, default="")
    invariant: bool = option(flag, default=False)
    energy: int | None = option(whole(0, 1000), default=None)

    def expanded(self, ndim: int) -> list[Self]:
        if not self.kernel:
            fives = [name for name in _TAPS if name.endswith("5")]
            choices = combinations_with_replacement(fives, ndim)
            every = choices if self.invariant else product(fives, repeat=ndim)
            return [replace(self, kernel="".join(names)) for names in every]
        if len(self.kernel) != 2 * ndim:
            raise ValueError(
                f"laws: a kernel in {ndim}-D has {ndim} parts, as in {'L5E5E5'[: 2 * ndim]}; "
                f"not {self.kernel}."
            )
        return [self]

    @property
    def _separable(self) -> Separable:
        return tuple((_TAPS[name],) for name in reversed(re.findall("..", self.kernel)))

    def margins(self, ndim: int, spacing: Spacing) -> tuple[int, ...]:
        own = [len(taps) // 2 + (self.energy or 0) for [taps] in self._separable]
        return (max(own),) * ndim if self.invariant else tuple(own)

    def apply(self, field: Field) -> Array:
        box = grown(field.box, [self.energy or 0] * field.ndim, field.sides)
        response = self._unscaled(field, box)
        if self.energy is not None:
            sizes = Field(field.xp.abs(response, out=response), relative(field.box, box))
            response = box_mean(sizes, 2 * self.energy + 1)
        # Dividing last keeps the sums of integers exact.
        response /= math.prod(math.hypot(*taps) for [taps] in self._separable)
        return response

    def _unscaled(self, field: Field, box: Box) -> Array:
        if not self.invariant:
            return field.convolved(self._separable, box)
        responses = (field.convolved(kernel, box) for kernel in rotations(self._separable))
        greatest = next(responses)
        for response in responses:
            field.xp.maximum(greatest, response, out=greatest)
        return greatest

    def cost(self, ndim: int) -> float:
        turns = len(rotations(self._separable)) if self.invariant else 1
        return 2 * turns + (2 * ndim if self.energy else 0)
