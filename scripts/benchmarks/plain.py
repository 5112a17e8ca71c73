"""Each kernel's job in plain array operations, as a CuPy user would write it, on uint8 stacks."""

import itertools
import math
from functools import cache
from typing import Any, cast

import numpy as np

from gputex.backends.cells import pair_slices
from gputex.core.arrays import Array, namespace
from gputex.descriptors.cooccurrence import DIRECTIONS
from gputex.patterns import parse_pattern
from gputex.patterns.circle import UNIT, taps
from gputex.patterns.rules import SQUARE


@cache
def table(pattern: str) -> np.ndarray:
    """Return the label of each code of a 3×3 pattern."""
    return cast(Any, parse_pattern(pattern).rule(np.dtype(np.uint8))).table


def shifted(tiles: Array, reach: int, dy: int = 0, dx: int = 0) -> Array:
    height, width = tiles.shape[-2:]
    return tiles[..., reach + dy : height - reach + dy, reach + dx : width - reach + dx]


def neighbours(tiles: Array) -> list[Array]:
    return [shifted(tiles, 1, *step) for step in SQUARE]


def binary(tiles: Array, pattern: str) -> Array:
    bits = ((each >= shifted(tiles, 1)).view(np.uint8) for each in neighbours(tiles))
    return namespace(tiles).asarray(table(pattern))[sum(bit << k for k, bit in enumerate(bits))]


def ulbp(tiles: Array) -> Array:
    return binary(tiles, "ulbp")


def ternary_codes(ring: list[Array], centre: Array, band: Array | int) -> Array:
    """Return the ring as a number in base 3, by which side of the centre's band each pixel is."""
    wide = centre.astype(np.int16)
    low, high, codes = wide - band, wide + band, namespace(wide).zeros_like(wide)
    for neighbour in reversed(ring):
        codes *= 3
        codes += neighbour >= low
        codes += neighbour > high
    return codes


def ternary(tiles: Array, pattern: str, band: Array | int) -> Array:
    codes = ternary_codes(neighbours(tiles), shifted(tiles, 1), band)
    return namespace(tiles).asarray(table(pattern))[codes]


def oltp(tiles: Array) -> Array:
    return ternary(tiles, "oltp", shifted(tiles, 1) // 20)


def circle(tiles: Array, points: int, radius: int) -> list[Array]:
    """Return ``UNIT`` times the value at each point of the circle."""
    ring, wide = taps(points, radius), tiles.astype(np.int32)
    return [
        sum(w * shifted(wide, radius, *at) for at, w in zip(steps, weights, strict=True) if w)
        for steps, weights in zip(ring.offsets.tolist(), ring.weights.tolist(), strict=True)
    ]


def differences(tiles: Array, points: int, radius: int) -> list[Array]:
    """Return ``UNIT`` times each point of the circle less the centre."""
    centre = UNIT * shifted(tiles, radius).astype(np.int32)
    return [point - centre for point in circle(tiles, points, radius)]


def uniform_ones(ring: list[Array]) -> Array:
    """Return the ``riu2`` label of a ring of truth values."""
    bits = [each.view(np.uint8) for each in ring]
    changes = sum(bits[k] ^ bits[k - 1] for k in range(len(bits)))
    return namespace(bits[0]).where(changes <= 2, sum(bits), np.uint8(len(bits) + 1))


def riu2(tiles: Array, points: int, radius: int) -> Array:
    return uniform_ones([each >= 0 for each in differences(tiles, points, radius)])


def magnitudes(tiles: Array, points: int, radius: int) -> Array:
    return sum(abs(each).sum((1, 2), np.int64) for each in differences(tiles, points, radius))


def lbpv(tiles: Array, points: int, radius: int) -> Array:
    xp, labels = namespace(tiles), riu2(tiles, points, radius)
    variances = xp.stack(differences(tiles, points, radius)).var(0)
    weights = xp.stack([(variances * (labels == k)).sum((1, 2)) for k in range(points + 2)], axis=1)
    return weights / weights.sum(1, keepdims=True)


def masked(labels: Array, mask: Array, size: int) -> Array:
    """The labels of a 3×3 pattern, and ``size`` where the square holds a masked pixel."""
    valid = shifted(mask, 1)
    for step in SQUARE:
        valid = valid & shifted(mask, 1, *step)
    return namespace(labels).where(valid, labels, np.uint8(size))


def median(tiles: Array, window: int) -> Array:
    """By an odd-even sort of whole planes, which spares CuPy a sort along a short axis."""
    xp, reach = namespace(tiles), window // 2
    steps = itertools.product(range(-reach, reach + 1), repeat=2)
    planes = [shifted(tiles, reach, *step) for step in steps]
    for turn in range(len(planes)):
        for k in range(turn % 2, len(planes) - 1, 2):
            pair = planes[k : k + 2]
            planes[k : k + 2] = xp.minimum(*pair), xp.maximum(*pair)
    return planes[len(planes) // 2]


def histogram(labels: Array, bins: int) -> Array:
    """``(..., H, W)`` to ``(..., bins)``."""
    xp, front = namespace(labels), labels.shape[:-2]
    starts = xp.arange(math.prod(front)).reshape(*front, 1, 1) * bins
    counts = xp.zeros(math.prod(front) * bins, np.int32)
    np.add.at(counts, (labels + starts).ravel(), 1)  # CuPy takes the call over, with atomics
    return counts.reshape(*front, bins)


def cooccurrence(labels: Array, levels: int) -> Array:
    """``(..., H, W)`` to symmetric ``(..., 4, levels, levels)``."""
    wide = labels.astype(np.uint16)
    pairs = (pair_slices(labels.shape[-2:], offset) for offset in DIRECTIONS)
    flat = [histogram(wide[a] * levels + wide[b], levels**2) for a, b in pairs]
    counts = namespace(labels).stack(flat, axis=-2).reshape(*labels.shape[:-2], 4, levels, levels)
    return counts + counts.swapaxes(-1, -2)


def haralick(labels: Array, levels: int) -> Array:
    """ASM, contrast and entropy, averaged over the directions. Our kernel gives ten more."""
    return matrix_features(cooccurrence(labels, levels))


def matrix_features(counts: Array) -> Array:
    """Return ASM, contrast and entropy of ``(..., directions, levels, levels)`` counts."""
    xp, levels = namespace(counts), counts.shape[-1]
    shares = counts / counts.sum((-1, -2), keepdims=True)
    gaps = (xp.arange(levels)[:, None] - xp.arange(levels)) ** 2
    terms = shares * shares, shares * gaps, -shares * xp.log2(xp.maximum(shares, 1e-300))
    return xp.stack([term.sum((-1, -2)).mean(-1) for term in terms], axis=-1)


def window_map(image: Array, levels: int, window: int) -> Array:
    xp = namespace(image)
    padded = xp.pad(image // (256 // levels), window // 2, "reflect")
    shape = *image.shape, window, window
    return haralick(xp.lib.stride_tricks.as_strided(padded, shape, padded.strides * 2), levels)


def histogram_map(image: Array, levels: int, window: int) -> Array:
    """By integral images."""
    xp, n = namespace(image), window
    bins = xp.pad(image // (256 // levels), window // 2, "reflect")
    found = xp.pad(bins[..., None] == xp.arange(levels), ((1, 0), (1, 0), (0, 0)))
    sums = found.cumsum(0, np.int32).cumsum(1, np.int32)
    return (sums[n:, n:] - sums[:-n, n:] - sums[n:, :-n] + sums[:-n, :-n]) / n**2


def contrast_map(image: Array, levels: int, window: int) -> Array:
    """By integral images."""
    xp = namespace(image)
    bins = xp.pad(image // (256 // levels), window // 2, "reflect").astype(np.int32)
    total = xp.zeros(image.shape)
    for offset in DIRECTIONS:
        here, there = pair_slices(bins.shape, offset)
        sums = xp.pad((bins[here] - bins[there]) ** 2, (1, 0)).cumsum(0).cumsum(1)
        h, w = (window - abs(step) for step in offset)
        total += (sums[h:, w:] - sums[:-h, w:] - sums[h:, :-w] + sums[:-h, :-w]) / (4 * h * w)
    return total[..., None]
