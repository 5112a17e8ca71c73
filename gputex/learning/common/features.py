"""The features of tiles in memory, as their files would give them."""

import numpy as np

from gputex.core.colours import TINTS, derive
from gputex.descriptors.columns import Columns
from gputex.learning.common.tiles import Tiles, grey_of
from gputex.texture import vectors
from gputex.texture.channel_ranges import GrayRanges


def has_tints(columns: Columns) -> bool:
    """Whether these are the columns of a grey image and its tints."""
    return columns.channels == (None, *TINTS)


def features_of(
    tiles: Tiles, columns: Columns, ranges: GrayRanges, device: str, threads: int | None = None
) -> np.ndarray:
    """Return ``(n, columns)`` features, of each channel or, for tints, of the three colours."""
    if has_tints(columns):
        tiles = [grey_of(tiles), *(derive(name, tiles) for name in TINTS)]
    found = []
    for k, ((values, valid, _), measure) in enumerate(zip(tiles, columns, strict=True)):
        chosen = ranges.fill(measure.features, values.dtype, k)
        # The extra axis says that narrow tiles are not channels.
        mask = None if valid is None else valid[:, None]
        rows = vectors.features(values[:, None], chosen, mask=mask, device=device, threads=threads)
        found.append(rows[:, 0])
    return np.hstack(found)
