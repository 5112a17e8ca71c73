"""Tiles that are in memory as rows of features, like those that their files would give."""

import numpy as np

from gputex.core.colours import TINTS, derive, with_one_mask
from gputex.core.pixels import Pixels, to_gray
from gputex.descriptors.columns import Columns
from gputex.files.read import Channel
from gputex.learning.data.cuts import Tiles
from gputex.texture import vectors
from gputex.texture.channel_ranges import GrayRanges


def has_tints(columns: Columns) -> bool:
    """Whether these are the columns of a grey image and its tints."""
    return columns.channels == (None, *TINTS)


def sources_of(columns: Columns) -> tuple[Channel, ...]:
    """The channels to read for these columns. Tints are derived after any change to the tiles."""
    return (0, 1, 2) if has_tints(columns) else columns.channels


def grey_of(colours: Tiles) -> Pixels:
    """Return the grey of red, green and blue."""
    grey = to_gray(np.stack([each.values for each in colours]), 0)
    return Pixels(grey, with_one_mask(colours)[0].valid)


def features_of(tiles: Tiles, columns: Columns, ranges: GrayRanges, device: str) -> np.ndarray:
    """``(n, columns)``, from the tiles of each of the columns' ``sources_of``."""
    if has_tints(columns):
        tiles = [grey_of(tiles), *(derive(name, tiles) for name in TINTS)]
    found = []
    for k, ((values, valid, _), measure) in enumerate(zip(tiles, columns, strict=True)):
        chosen = ranges.fill(measure.features, values.dtype, k)
        # The extra axis says that narrow tiles are not channels.
        mask = None if valid is None else valid[:, None]
        found.append(vectors.features(values[:, None], chosen, mask=mask, device=device)[:, 0])
    return np.hstack(found)
