"""The grey range and the zero of each channel of a run or a model."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from gputex.core.colours import Channel
from gputex.core.errors import UnusableError
from gputex.core.pixels import is_8_bit, pixel_type
from gputex.descriptors import FeatureSet
from gputex.filters import Bank, Filter
from gputex.texture.ranges import Range, Sample, percentile_range

Binned = TypeVar("Binned", bound=Any)
"""A pattern, or a set of features."""

FLOAT = np.dtype(float)


def zero_of(ends: Range) -> float | None:
    """Return the value that means no signal in pixels of this range, if they go negative."""
    return float(ends[0]) if ends[0] < 0 else None


def sampled_zero(samples: Sequence[Sample]) -> float | None:
    """Return the zero of all that the samples stand for."""
    if not any((sample.values < 0).any() for sample in samples):  # which spares sorting them
        return None
    return zero_of(percentile_range(samples))


def can_be_negative(dtype: np.dtype) -> bool:
    """Whether pixels of this type take a data set's zero. Unsigned ones start at their own."""
    return dtype.kind in "if"


class GrayRanges(NamedTuple):
    """How a run bins grey levels, and what means no signal, where its features leave that open."""

    ends: tuple[Range | None, ...] = ()
    """For each channel; None for one of 8 bits, and none at all if all are."""
    by_tile: bool = False
    """Deeper pixels take each tile's own range, as in models of format 1."""
    zeros: tuple[float | None, ...] = ()
    """For each channel; None for one that does not go negative."""
    responses: tuple[dict[str, Range], ...] = ()
    """For each channel, the range of each filter's response, by the filter's text."""

    @classmethod
    def of(
        cls, stored_ends: Any, stored_zeros: Any = (), stored_responses: Any = ()
    ) -> "GrayRanges":
        """From the ends, the zeros and the responses' ends as JSON gives them back."""
        ends = tuple(each and (float(each[0]), float(each[1])) for each in stored_ends or ())
        zeros = tuple(None if each is None else float(each) for each in stored_zeros or ())
        responses = tuple(
            {text: (float(low), float(high)) for text, (low, high) in each.items()}
            for each in stored_responses or ()
        )
        return cls(ends, zeros=zeros, responses=responses)

    def of_channel(self, channel: int) -> Range | None:
        """The range of the ``channel``-th of the run's channels, if it has one."""
        return self.ends[channel] if channel < len(self.ends) else None

    def of_responses(self, chosen: FeatureSet, channel: int = 0) -> dict[Filter, Range]:
        """Return the ranges by which some features bin a channel's responses."""
        return self._of_filters(chosen.unbinned_responses, channel)

    def _of_filters(self, filters: Bank, channel: int) -> dict[Filter, Range]:
        stored = self.responses[channel] if channel < len(self.responses) else {}
        try:
            return {each: stored[str(each)] for each in filters}
        except KeyError:
            raise UnusableError("has a channel whose responses have no grey range.") from None

    def fill(self, what: Binned, dtype: np.dtype, channel: int = 0) -> Binned:
        """The pattern or features for the ``channel``-th of the run's channels."""
        if isinstance(what, FeatureSet) and what.open_responses:
            ranges = self._of_filters(what.open_responses, channel)
            what = cast(Binned, what.with_response_ranges(ranges))
        zero = self.zeros[channel] if channel < len(self.zeros) else None
        if zero is not None and can_be_negative(dtype):
            what = what.with_zero(zero)
        own = self.of_channel(channel)
        if not what.lacks_range(FLOAT) or (is_8_bit(dtype) and not own):
            return what
        if self.by_tile:
            return what.with_range(None)
        if self.ends and channel >= len(self.ends):
            raise UnusableError(f"has more channels than the {len(self.ends)} that have a range.")
        if is_8_bit(dtype) or not own:
            raise UnusableError(
                f"has {pixel_type(dtype)} pixels, but the grey levels were set for "
                f"{'deeper' if own else '8-bit'} ones; convert it, or keep the two apart."
            )
        return what.with_range(own)

    def announce(
        self, listed: Sequence[Channel] | None = None, how: str = "the 0.1th to 99.9th percentile"
    ) -> None:
        """Tell the user."""
        spans = []
        for channel, ends in zip(listed or range(len(self.ends)), self.ends, strict=False):
            if ends:
                which = f" in channel {channel}" if len(self.ends) > 1 else ""
                spans.append(f"{ends[0]:.7g} to {ends[1]:.7g}{which}")
        if spans:
            text = f"Grey levels are binned from {', '.join(spans)} ({how})."
            logging.getLogger("gputex").warning(text)
        if every := [pair for ranges in self.responses for pair in ranges.items()]:
            first, (low, high) = every[0]
            more = ", and each other response its own" if every[1:] else ""
            text = f"The response of {first} has the range {low:.7g} to {high:.7g}{more} ({how})."
            logging.getLogger("gputex").warning(text)
        zeros = []
        for channel, zero in zip(listed or range(len(self.zeros)), self.zeros, strict=False):
            if zero is not None:
                which = f" in channel {channel}" if len(self.zeros) > 1 else ""
                zeros.append(f"zero={zero:.7g}{which}")
        if zeros:
            text = f"The pixels go negative, so oltp takes their low end: {', '.join(zeros)}."
            logging.getLogger("gputex").warning(text)
