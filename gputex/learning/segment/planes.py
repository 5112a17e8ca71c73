"""What a segmenter reads of an image: the chosen channels and then, for colour, the two tints."""

from collections.abc import Iterable, Sequence

from gputex.core.colours import TINTS
from gputex.core.pixels import Pixels
from gputex.files.read.raster import Raster

Planes = Sequence[Pixels]
"""The pixels of each of these, all of one shape."""


def offers_tints(raster: Raster) -> bool:
    """Whether the image is in colour, and no channel was chosen."""
    return raster.page.is_colour and tuple(raster.channels) == (None,)


def with_tints(raster: Raster) -> Raster:
    return Raster(raster.page, (*raster.channels, *TINTS))


def joined(stacks: Iterable[Planes]) -> list[Pixels]:
    """Stacks of squares of one size, as one stack for each plane."""
    return list(map(Pixels.joined, zip(*stacks, strict=True)))
