"""Several filters: their text form, and their responses one at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import fields
from difflib import get_close_matches
from functools import cached_property, lru_cache
from itertools import groupby, product
from typing import Any, TypeAlias

from gputex.core.arrays import Array, namespace
from gputex.core.errors import UnusableError
from gputex.filters import gaps
from gputex.filters.base import UNFILTERED, Filter, Unfiltered
from gputex.filters.field import Box, Field, grown, relative, whole
from gputex.filters.gabor import Gabor
from gputex.filters.laws import Laws
from gputex.filters.lengths import Spacing
from gputex.filters.log import LoG
from gputex.filters.mean import Mean
from gputex.filters.wavelet import Wavelet
from gputex.patterns.spec import UnknownNameError, split

Filters: TypeAlias = str | Sequence[str]
"""Text such as ``"none,log:sigma=1+2"``, or a sequence of such texts."""
KINDS: dict[str, type[Filter]] = {
    each.kind: each for each in (Unfiltered, Mean, LoG, Laws, Gabor, Wavelet)
}
MAX_RESPONSES = 4096
_SHARED_KERNELS = 10
_ELSEWHERE = {"original": "none", "laplacian": "log", "swt": "wavelet"}


class Bank(tuple[Filter, ...]):
    """Filters that each give one response. ``str`` gives a text that stands for them."""

    def __str__(self) -> str:
        return ",".join(map(str, self))

    def margins(self, ndim: int, spacing: Spacing, has_gaps: bool = False) -> tuple[int, ...]:
        """Return how many pixels on each side of a box its responses depend on, along each axis."""
        margins = tuple(map(max, zip(*(each.margins(ndim, spacing) for each in self), strict=True)))
        return gaps.margins_with_gaps(margins) if has_gaps else margins

    def check(self, sides: Sequence[int], spacing: Spacing) -> None:
        """Refuse a filter that is wider than an image, or in millimetres with no spacing."""
        for each in self:
            widths = each.widths(len(sides), spacing)
            if any(width > side for width, side in zip(widths, sides, strict=True)):
                is_metric = spacing and widths != each.widths(len(sides), (1,) * len(sides))
                unit = " Lengths are millimetres here; write 2px for 2 pixels." if is_metric else ""
                raise UnusableError(
                    f"the filter {each} spans {'×'.join(map(str, widths))} pixels, and so is wider "
                    f"than the image or tile of {'×'.join(map(str, sides))}; use a smaller filter."
                    + unit
                )

    @cached_property
    def least_side(self) -> int:
        """The side of the smallest square tile that all accept, with lengths in pixels."""
        return max((max(each.widths(2, (1, 1))) for each in self), default=1)

    def cost(self, ndim: int) -> float:
        """Return the rough work for a pixel, where a 3×3 pattern is 1."""
        return sum(each.cost(ndim) for each in self)

    def kernels(self, ndim: int) -> int:
        """Return about how many kernels it compiles on a card: one for each width and axis."""
        widths = {each.margins(ndim, (1,) * ndim) for each in self if each != UNFILTERED}
        return _SHARED_KERNELS + ndim * len(widths) if widths else 0

    def responses(
        self, pixels: Array, valid: Array | None, spacing: Spacing, box: Box | None = None
    ) -> Iterator[tuple[int, Array]]:
        """Yield each filter's number and its float64 response, in the order that is quickest.

        ``pixels`` are ``(tiles, ..., H, W)``, in any memory, and the responses are those of a box
        in each. Where pixels are not ``valid`` or not finite, the filters read the nearest that
        is, and the response is NaN.

        A response is rounded to about 12 digits of its tile's largest value. So what should be 0,
        or on the edge of a bin, is so on every device.
        """
        xp, sides = namespace(pixels), pixels.shape[1:]
        ndim, box = len(sides), box or whole(sides)
        source = grown(box, self.margins(ndim, spacing), sides)
        missing = gaps.within(source, pixels, valid)
        if missing is None:
            values = pixels[:, *source].astype(float, order="C")
        else:
            wider = grown(box, self.margins(ndim, spacing, has_gaps=True), sides)
            values = gaps.filled(pixels[:, *wider], gaps.within(wider, pixels, valid))
            values, missing = (
                values[:, *relative(source, wider)],
                missing[:, *relative(box, source)],
            )
        field = Field(values, relative(box, source), spacing)
        largest = abs(field.values).max(tuple(range(1, ndim + 1)), keepdims=True)
        exponents = xp.frexp(largest)[1]
        in_turn = sorted(enumerate(self), key=lambda pair: (pair[1].kind, pair[1].turn))
        for _, of_one_kind in groupby(in_turn, lambda pair: pair[1].kind):
            for number, each in of_one_kind:
                response = each.apply(field)
                if precision := each.precision(ndim, spacing):
                    response = _rounded(response, exponents, precision)
                if missing is not None:
                    response = xp.where(missing, math.nan, response)
                yield number, response
            field.forget()


def _rounded(response: Array, exponents: Array, precision: float) -> Array:
    """Return a contiguous response in steps of about ``precision * 2**exponents``.

    Adding a number whose last digit is one step, and taking it away again, drops the lower digits.
    """
    xp = namespace(response)
    shift = xp.ldexp(1.5, exponents + (52 + round(math.log2(precision))))
    response = xp.add(response, shift, out=response if response.flags.c_contiguous else None)
    response -= shift
    return response


def parse_filters(filters: Filters | Bank, ndim: int) -> Bank:
    """Return the filters in a text, for tiles of so many axes."""
    if isinstance(filters, Bank):
        return filters
    is_several = isinstance(filters, Sequence) and not isinstance(filters, str)
    return _parse_bank(",".join(map(str, filters)) if is_several else str(filters), ndim)


@lru_cache(maxsize=64)
def _parse_bank(text: str, ndim: int) -> Bank:
    found: dict[Filter, None] = {}
    for part in text.split(","):
        for each in (one for given in _parse(part) for one in given.expanded(ndim)):
            if each in found:
                raise ValueError(f"the filter {each} is given twice; leave one out.")
            if len(found) == MAX_RESPONSES:
                raise ValueError(f"the filters give over {MAX_RESPONSES:,} responses; use fewer.")
            found[each] = None
    return Bank(found)


def _parse(text: str) -> Iterator[Filter]:
    """Yield a filter for each choice among the values that are joined by ``+``."""
    name, settings = split(text)
    if name not in KINDS:
        near = [_ELSEWHERE[name]] if name in _ELSEWHERE else get_close_matches(name, KINDS, 1)
        guess = "".join(f" (did you mean {each}?)" for each in near)
        raise UnknownNameError(f"unknown filter {name!r}{guess}; choose from {', '.join(KINDS)}.")
    kind = KINDS[name]
    readers = {each.name: each.metadata["reader"] for each in fields(kind)}
    choices: dict[str, list[Any]] = {}
    for setting in settings:
        key, _, values = (part.strip() for part in setting.partition("="))
        if key not in readers:
            known = ", ".join(readers) or "none"
            raise UnknownNameError(f"{name} has no option {key!r}; it takes {known}.")
        if key in choices:
            raise ValueError(f"{name}: give {key} once, and join its values with +.")
        try:
            choices[key] = [readers[key](value.strip()) for value in values.split("+")]
        except ValueError as wanted:
            raise ValueError(f"{name}: {key} must be {wanted}, not {values!r}.") from None
    for key in kind.needs:
        if key not in choices:
            raise ValueError(f"the filter {name} needs a {key}, as in {kind.example}.")
    for chosen in product(*choices.values()):
        yield kind(**dict(zip(choices, chosen, strict=True)))
