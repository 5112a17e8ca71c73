"""What some rules must know of a whole tile before they label it: its range and its means.

A mean of floats would depend on the order of summing, and so on the device. Values are therefore
summed as integers, in steps so fine (a power of two, up to 2**-52 of the tile's range) that
8-bit and 16-bit tiles of ordinary size lose nothing. ``tile_stats.cuh`` takes the same steps.
"""

import math

import numpy as np

from gputex.backends.block import Block, Piece
from gputex.backends.counting import Counting
from gputex.core.arrays import Array, on_gpu, to_host
from gputex.patterns import rules
from gputex.patterns.circle import UNIT


def limits(counting: Counting, block: Block, rule: rules.Rule) -> Array | None:
    """``(tiles, 3)`` float64 for the rule, or None if it needs nothing.

    ``Bins``: low, high, unused. ``Joint`` rules: the tile's minimum, the centres' mean above
    that, and the mean magnitude.
    """
    xp = counting.xp
    if isinstance(rule, rules.Bins) and not rule.is_fixed:
        least, most = extent(counting, block)
        if rule.width:
            rule.tops(to_host(least), to_host(most))
        low, high = rule.ends(least, most)
        return xp.stack([low, high, high], axis=1)
    if not isinstance(rule, rules.Joint):
        return None
    low, high = extent(counting, block)
    centre = magnitude = _mean_centre(counting, block, int(isinstance(rule, rules.MedianRings)))
    if isinstance(rule, rules.Completed):
        scale = _scale(counting, block, (high - low) * UNIT, rule.taps.points)
        if block.pixels.dtype.kind != "f":
            scale = xp.minimum(scale, 1)  # the differences are whole numbers already
        total, count = counting.magnitudes(block, rule, scale)
        magnitude = _mean(total, count * rule.taps.points, scale)
    return xp.stack([low, centre, magnitude], axis=1)


def extent(counting: Counting, block: Block) -> tuple[Array, Array]:
    """Each tile's least and greatest finite, unmasked value; 0 and 0 if it has none."""
    if found := counting.extent(block):
        return found
    if "extent" not in block.stats:
        low, high = raw_extent(counting, block)
        block.stats["extent"] = tuple(counting.xp.where(low <= high, end, 0) for end in (low, high))
    return block.stats["extent"]


def raw_extent(counting: Counting, block: Block) -> tuple[Array, Array]:
    """Return each tile's least and greatest finite, unmasked value; inf and -inf if it has none."""
    xp = counting.xp

    def measure(piece: Piece) -> tuple[Array, Array]:
        pixels, valid = block.read(0, piece)
        if valid is not None and len(pixels) == 1 and not on_gpu(valid) and valid.any():
            pixels, valid = pixels[valid][None], None  # quicker than filling in the others
        if valid is None:
            low, high = per_tile("min", pixels), per_tile("max", pixels)
            if pixels.dtype.kind != "f" or (xp.isfinite(low) & xp.isfinite(high)).all():
                return low, high
        valid = xp.isfinite(pixels) if valid is None else valid & xp.isfinite(pixels)
        pixels = pixels.astype(np.promote_types(pixels.dtype, np.float32), copy=False)
        return (
            per_tile("min", xp.where(valid, pixels, np.inf)),
            per_tile("max", xp.where(valid, pixels, -np.inf)),
        )

    low, high = xp.full(len(block.pixels), np.inf), xp.full(len(block.pixels), -np.inf)
    for piece, (least, most) in counting.over_pieces(block, 0, measure):
        low[piece.tiles] = xp.minimum(low[piece.tiles], least)
        high[piece.tiles] = xp.maximum(high[piece.tiles], most)
    return low, high


def _mean_centre(counting: Counting, block: Block, reach: int) -> Array:
    """Each tile's mean above its minimum, after a median filter of this reach."""
    xp = counting.xp
    low, high = extent(counting, block)
    scale = _scale(counting, block, high - low, 1)

    def measure(piece: Piece) -> tuple[Array, Array]:
        pixels, valid = block.read(reach, piece)
        if reach:
            pixels = counting.median(pixels, 2 * reach + 1)
        above = pixels - low[piece.tiles, None, None]
        return total_steps(above, valid, scale[piece.tiles]), count_valid(above, valid)

    if ("centre", reach) not in block.stats:
        total, count = xp.zeros((2, len(low)), np.int64)
        for piece, (more, counted) in counting.over_pieces(block, reach, measure):
            total[piece.tiles] += more
            count[piece.tiles] += counted
        block.stats["centre", reach] = _mean(total, count, scale)
    return block.stats["centre", reach]


def total_steps(values: Array, valid: Array | None, scale: Array) -> Array:
    """Each tile's sum of ``floor(values * scale)``. What is not finite adds nothing."""
    steps = values * scale[:, None, None]
    usable = abs(steps) < 2.0**53
    usable = usable if valid is None else usable & valid
    steps[~usable] = 0
    return per_tile("sum", steps.astype(np.int64))


def count_valid(labels: Array, valid: Array | None) -> Array:
    """How many of each tile's labels count."""
    return labels[0].size if valid is None else per_tile("sum", valid)


def per_tile(reduction: str, values: Array) -> Array:
    """The ``min``, ``max`` or ``sum`` of each tile."""
    if on_gpu(values) and values[0].size > 2**16:
        # CuPy gives each result one block of threads, so a large tile goes row by row first.
        values = getattr(values, reduction)(-1, keepdims=True)
    return getattr(values, reduction)(tuple(range(1, values.ndim)))


def _scale(counting: Counting, block: Block, span: Array, per_pixel: int) -> Array:
    """The steps in a unit, such that a tile's sum of values up to ``span`` fits in 62 bits."""
    bits = min(52, 62 - (math.prod(block.pixels.shape[1:]) * per_pixel).bit_length())
    exponent = counting.xp.maximum(counting.xp.frexp(span)[1], -960)
    return counting.xp.ldexp(counting.xp.ones_like(span), bits - exponent)


def _mean(total: Array, count: Array, scale: Array) -> Array:
    """The least whole step that is not below the mean."""
    count = count + (count == 0)
    return ((total + count - 1) // count) / scale
