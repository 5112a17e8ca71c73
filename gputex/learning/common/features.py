"""The features of tiles in memory, as their files would give them."""

import math
from functools import partial

import numpy as np

from gputex.core.arrays import to_host
from gputex.core.colours import TINTS, derive
from gputex.core.pixels import Pixels
from gputex.descriptors.columns import Columns
from gputex.learning.common.tiles import Tiles, grey_of
from gputex.texture.channel_ranges import GrayRanges
from gputex.texture.ranges import check_range, check_responses
from gputex.texture.stack import Stack
from gputex.texture.vectors import tile_features


def has_tints(columns: Columns) -> bool:
    """Whether these are the columns of a grey image and its tints."""
    return columns.channels == (None, *TINTS)


def features_of(
    tiles: Tiles, columns: Columns, ranges: GrayRanges, device: str, threads: int | None = None
) -> np.ndarray:
    """Return ``(n, columns)`` features, of each channel or, for tints, of the three colours."""
    if has_tints(columns):
        tiles = [grey_of(tiles), *(derive(name, tiles) for name in TINTS)]
    return measured(tiles, columns, ranges, device, threads)


def measured(
    tiles: Tiles,
    columns: Columns,
    ranges: GrayRanges,
    device: str,
    threads: int | None = None,
    ceiling: float = math.inf,
) -> np.ndarray:
    """Return ``(n, columns)`` features of each channel. Values over ``ceiling`` were dropped."""
    found = []
    for k, (pixels, measure) in enumerate(zip(tiles, columns, strict=True)):
        chosen = ranges.fill(measure.features, pixels.values.dtype, k)
        if pixels.outline is None and pixels.valid is not None and pixels.valid.all():
            pixels = Pixels(pixels.values)  # quicker with no mask
        stack = Stack.of_tiles(pixels, ceiling)
        for feature in chosen:
            stack.check_size(feature.reach, feature, "valid")
            check_range(stack, feature)
        check_responses(stack, chosen)
        job = partial(tile_features, stack=stack, chosen=chosen)
        found.append(to_host(stack.run(job, device, threads, chosen.cost, chosen.kernels)))
    return np.hstack(found)
