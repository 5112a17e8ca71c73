"""What a segmenter reads of an image: the chosen channels and then, for colour, the two tints."""

from collections.abc import Iterable, Sequence

import numpy as np

from gputex.colours import TINTS
from gputex.files.read.raster import Raster
from gputex.pixels import Pixels

Planes = Sequence[Pixels]
"""The pixels of each of these, all of one shape."""


def is_colour(raster: Raster) -> bool:
    return raster.page.kind in ("rgb", "cmyk")


def offers_tints(raster: Raster) -> bool:
    """Whether the image is in colour, and no channel was chosen."""
    return is_colour(raster) and tuple(raster.channels) == (None,)


def with_tints(raster: Raster) -> Raster:
    return Raster(raster.page, (*raster.channels, *TINTS))


def joined(stacks: Iterable[Planes]) -> list[Pixels]:
    """Stacks of squares of one size, as one stack for each plane."""

    def join(parts: Planes) -> Pixels:
        values = np.concatenate([part.values for part in parts])
        if all(part.valid is None for part in parts):
            return Pixels(values)
        masks = [np.ones(v.shape, bool) if valid is None else valid for v, valid in parts]
        return Pixels(values, np.concatenate(masks))

    return list(map(join, zip(*stacks, strict=True)))
