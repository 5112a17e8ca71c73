"""What is learnt about an image's pixels while they are at hand."""

from collections.abc import Sequence
from typing import NamedTuple

Tally = tuple[int | str, int, int]
"""A channel's number in the plan or a `response_key`, its counted pixels, and those outside its
grey range. Or else a `loss_key`, how many pixels or samples count, and how many suffer it."""
CLIPPED, ONE_BIN = "clipped", "one_bin"
"""What a response may suffer from the user's own binning. Neither fails an image."""
PageSize = tuple[int, dict[str, float]]
"""A page, and the size of the pixels from that page on, by the names of their columns."""


class PixelStats(NamedTuple):
    """Statistics of one page, one part or one file."""

    pixel_type: str
    axes: str = ""
    """Which of ``z`` and ``t`` its pages have."""
    counted: int = 0
    outside: int = 0
    """The counted pixels outside the grey range. Both counts are 0 if there is no range."""
    kept: int = 0
    """The pixels that count, if only a range of values is kept."""
    in_one_bin: int = 0
    """The samples whose values vary, but all fall in one bin of a given width."""
    rows_with_nan: int = 0
    tallies: Sequence[Tally] = ()
    """Those of each channel, and of each response, if it has several with a range."""
    sizes: Sequence[PageSize] = ()

    @classmethod
    def joined(cls, parts: list["PixelStats"]) -> "PixelStats":
        """Return the statistics of several pages or parts together, which are in their order."""
        if len(parts) == 1:
            return parts[0]
        types, axes, *counts, tallies, sizes = zip(*parts, strict=True)
        totals: dict[int | str, Tally] = {}
        for channel, counted, outside in (tally for some in tallies for tally in some):
            _, earlier, beyond = totals.get(channel, (channel, 0, 0))
            totals[channel] = channel, earlier + counted, beyond + outside
        changes: list[PageSize] = []
        for page, size in (each for some in sizes for each in some):
            if not changes or changes[-1][1] != size:
                changes.append((page, size))
        any_has = "".join(sorted(set("".join(axes))))
        return cls._make([types[0], any_has, *map(sum, counts), list(totals.values()), changes])

    @classmethod
    def of_tally(cls, tally: Tally) -> "PixelStats":
        """Return the statistics that hold only a response's tally."""
        key, counted, outside = tally
        if is_loss(key):
            return cls("", tallies=[tally])
        return cls("", "", counted, outside, tallies=[tally])

    def worst_tally(self) -> Tally:
        """Return the tally of the channel with the greatest share outside its range."""
        tallies = [each for each in self.tallies if not is_loss(each[0])]
        tallies = tallies or [(0, self.counted, self.outside)]
        return max(tallies, key=lambda tally: tally[2] / max(tally[1], 1))


def response_key(channel: int, text: str) -> str:
    """Return the key in a tally of a channel's response to the filter with this text."""
    return f"{channel} {text}"


def response_of(key: str) -> tuple[int, str]:
    """Return the channel and the filter in a `response_key`."""
    channel, text = key.split()
    return int(channel), text


def loss_key(loss: str, text: str) -> str:
    """Return the key in a tally of a loss of the response to a filter, in all the channels."""
    return f"{loss} {text}"


def is_loss(key: int | str) -> bool:
    return isinstance(key, str) and key.startswith((CLIPPED, ONE_BIN))


class Rows(NamedTuple):
    """The outcome of a job that gives rows."""

    data: bytes
    """Little-endian float64: the keys and the features of each row."""
    stats: PixelStats
