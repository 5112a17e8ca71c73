"""Pixels without data, whose values a filter must not read."""

import math
from collections.abc import Sequence

import numpy as np

from gputex.core.arrays import Array, namespace, to_host


def filled(values: Array, gaps: Array) -> Array:
    """Give each gap in ``(tiles, ...)`` values that of its tile's nearest pixel, in place."""
    from scipy.ndimage import distance_transform_edt

    xp, gaps = namespace(values), to_host(gaps)  # so that every device breaks ties alike
    for tile in np.flatnonzero(gaps.reshape(len(gaps), -1).any(1)).tolist():
        holes = gaps[tile]
        if holes.all():
            values[tile] = 0
            continue
        nearest = distance_transform_edt(holes, return_distances=False, return_indices=True)
        targets = tuple(map(xp.asarray, holes.nonzero()))
        values[tile][targets] = values[tile][tuple(map(xp.asarray, nearest[:, holes]))]
    return values


def margins_with_gaps(margins: Sequence[int]) -> tuple[int, ...]:
    """Return margins that also hold the pixel nearest to any gap within them."""
    return tuple(margin + math.ceil(math.hypot(*margins)) for margin in margins)
