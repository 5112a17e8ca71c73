"""Pixels without data, whose values a filter must not read."""

import math
from collections.abc import Sequence

import numpy as np

from gputex.core.arrays import Array, namespace, to_host
from gputex.filters.field import Box


def within(box: Box, pixels: Array, valid: Array | None) -> Array | None:
    """Return where a box of each tile has no finite, valid pixel; or None if it has no gap."""
    valid = None if valid is None else valid[:, *box]
    if pixels.dtype.kind == "f":
        finite = namespace(pixels).isfinite(pixels[:, *box])
        valid = finite if valid is None else finite & valid
    return None if valid is None or valid.all() else ~valid


def filled(pixels: Array, gaps: Array) -> Array:
    """Return ``(tiles, ...)`` pixels as float64, with the nearest one's value in each gap."""
    from scipy.ndimage import distance_transform_edt

    xp, values = namespace(pixels), pixels.astype(float, order="C")
    gaps = to_host(gaps)  # so that every device breaks ties alike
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
