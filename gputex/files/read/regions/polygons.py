"""Filling polygons row by row, in a time that grows with their outlines plus their pixels."""

from collections.abc import Sequence

import numpy as np

_NEAR = 0.01  # of a pixel: files round their numbers


def edges_of(rings: Sequence[np.ndarray]) -> np.ndarray:
    """Return the ``(n, 2, 2)`` ends of the sides of some rings of ``(y, x)`` points.

    Each has its upper end first, so a side that two polygons share is the same in both.
    """
    starts = np.concatenate(rings)
    ends = np.concatenate([part for ring in rings for part in (ring[1:], ring[:1])])
    edges = np.stack([starts, ends], axis=1)
    return np.where((starts[:, 0] > ends[:, 0])[:, None, None], edges[:, ::-1], edges)


def filled(edges: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
    """Return the pixels of a window whose centres are inside an odd number of the rings.

    Pixel (0, 0) reaches from 0 to 1 on both axes. A centre on the outline goes to the area below it
    or to its left, as in GDAL, so areas that touch share no pixel. The window changes no pixel.
    """
    height, width = rows.stop - rows.start, columns.stop - columns.start
    first, last = np.ceil(edges[:, :, 0].T - 0.5).clip(rows.start, rows.stop).astype(np.intp)
    counts = last - first
    y = np.repeat(first, counts) + _counting(counts)
    (y0, x0), (y1, x1) = np.repeat(edges, counts, axis=0).transpose(1, 2, 0)
    crossings = x0 + (y + 0.5 - y0) * (x1 - x0) / (y1 - y0)
    x = np.floor(crossings + 0.5).clip(columns.start, columns.stop).astype(np.intp)
    # Each row has an even number of crossings, so in reading order they part outside from inside.
    changes = np.sort((y - rows.start) * width + x - columns.start)
    lengths = np.diff(changes, prepend=0, append=height * width)
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(height, width)


def centres_on(edges: np.ndarray) -> np.ndarray:
    """Return the ``(n, 2)`` pixels on those sides that run from one pixel's centre to another's."""
    ends = np.floor(edges).astype(np.intp)
    ends = ends[(abs(edges - ends - 0.5) < _NEAR).all(axis=(1, 2))]
    starts, spans = ends[:, 0], ends[:, 1] - ends[:, 0]
    counts = np.gcd(*spans.T).clip(1)
    side, step = np.repeat(np.arange(len(ends)), counts + 1), _counting(counts + 1)
    return starts[side] + spans[side] // counts[side, None] * step[:, None]


def _counting(counts: np.ndarray) -> np.ndarray:
    """Return the numbers below each count, one range after another."""
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)


def pixels_under(low: np.ndarray, high: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
    """Return the ``(..., 2, 2)`` start and stop, by axis, of the part of a window in each box."""
    ends = np.stack([np.floor(low), np.ceil(high)], axis=-1)
    return ends.clip([[rows.start], [columns.start]], [[rows.stop], [columns.stop]]).astype(np.intp)
