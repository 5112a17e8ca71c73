"""The features of tiles in memory, as their files would give them."""

from typing import Any

import numpy as np

from gputex.core.arrays import to_host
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
    return measured(tiles, columns, ranges, device=device, threads=threads)


def measured(tiles: Tiles, columns: Columns, ranges: GrayRanges, **options: Any) -> np.ndarray:
    """Return ``(n, columns)`` features of each channel. ``options`` are those of ``features``."""
    found = []
    for k, ((values, valid, _), measure) in enumerate(zip(tiles, columns, strict=True)):
        chosen = ranges.fill(measure.features, values.dtype, k)
        # The extra axis says that narrow tiles are not channels.
        pixels = values[:, None]
        if valid is not None:  # a filter reads round a mask, but not what a masked array hides
            pixels = np.ma.array(pixels, mask=~valid[:, None])
        rows = vectors.features(pixels, chosen, ndim=values.ndim - 1, **options)
        found.append(to_host(rows)[:, 0])
    return np.hstack(found)
