"""Codes of interpolated circles."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from gputex.backends.block import mark
from gputex.backends.cpu.flat import Flat, aligned
from gputex.backends.cpu.median import median
from gputex.patterns import rules
from gputex.patterns.circle import UNIT, Taps, sample


def circle(pixels: np.ndarray, rule: rules.Circle) -> np.ndarray:
    """``(tiles, h, w)`` codes."""
    flat, line = Flat(pixels.shape, rule.reach), pixels.reshape(-1)
    bits = aligned(rule.taps.points, flat.length, bool)
    if line.dtype.kind == "f":
        line = line.astype(np.float64, copy=False)
        for p, difference in _float_samples(flat, line, rule.taps, flat.at(line)):
            np.greater_equal(difference, 0, out=bits[p])
    else:
        for p, offset in rule.taps.on_pixels:
            np.greater_equal(flat.at(line, *offset), flat.at(line), bits[p])
        wide = _widened(line)
        centre = flat.at(wide) * UNIT
        for p, value in _integer_samples(flat, wide, rule.taps, skip_whole=True):
            np.greater_equal(value, centre, out=bits[p])
    return flat.crop(_CODES[rule.code](bits.view(np.uint8)))


def _differences(pixels: np.ndarray, ring: Taps) -> Iterator[tuple[int, np.ndarray]]:
    """Each point's number and ``UNIT * (sample - centre)``, flat, in a buffer that is reused."""
    flat, line = Flat(pixels.shape, ring.reach), _widened(pixels.reshape(-1))
    return _samples(flat, line, ring, flat.at(line), exact=pixels.dtype.kind != "f")


def magnitudes(pixels: np.ndarray, ring: Taps, scale: np.ndarray) -> np.ndarray:
    """``(tiles, h, w)`` int64: each circle's sum of ``floor(abs(difference) * scale)``."""
    flat, is_float = Flat(pixels.shape, ring.reach), pixels.dtype.kind == "f"
    scales = flat.spread(scale) if is_float or (scale != 1).any() else None
    steps = np.zeros(flat.length, np.int64)
    for _, difference in _differences(pixels, ring):
        size = np.abs(difference, out=difference)
        if scales is not None:
            size = size * scales
            size[~(size < 2.0**53)] = 0
        np.add(steps, size, out=steps, dtype=np.int64, casting="unsafe")
    return flat.view(steps)


def variances(pixels: np.ndarray, ring: Taps, scale: np.ndarray) -> np.ndarray:
    """``(tiles, h, w)``: that of ``scale`` times each circle's samples, as a whole number."""
    flat = Flat(pixels.shape, ring.reach)
    scales, (total, squares, sample) = flat.spread(scale), np.zeros((3, flat.length))
    for _, difference in _differences(pixels, ring):
        total += np.multiply(difference, scales, sample)
        squares += np.square(sample, sample)
    steps = np.rint(squares / ring.points - np.square(total / ring.points))
    return flat.view(np.where((steps > 0) & (steps < 2.0**53), steps, 0))


def completed(pixels: np.ndarray, rule: rules.Completed, limits: np.ndarray) -> np.ndarray:
    """``(tiles, h, w)`` CLBP labels."""
    flat = Flat(pixels.shape, rule.reach)
    signs, sizes = (aligned(rule.taps.points, flat.length, bool) for _ in range(2))
    mean = flat.spread(limits[:, 2].astype(np.int32 if pixels.dtype == np.uint8 else np.float64))
    for p, difference in _differences(pixels, rule.taps):
        np.greater_equal(difference, 0, out=signs[p])
        np.greater_equal(np.abs(difference, out=difference), mean, out=sizes[p])
    return _joint(flat, signs, sizes, flat.view(flat.at(pixels.reshape(-1))), limits)


def median_rings(pixels: np.ndarray, rule: rules.MedianRings, limits: np.ndarray) -> np.ndarray:
    """``(tiles, h, w)`` MRELBP labels."""
    inputs, exact = rule.inputs(pixels), pixels.dtype.kind != "f"
    planes = {window: median(cut, window) for window, cut in {w: c for c, w in inputs}.items()}
    outer, inner, middle = (_widened(planes[window].reshape(-1)) for _, window in inputs)
    flat = Flat(planes[rule.window].shape, rule.taps.reach)
    centre = flat.at(middle)
    ring = np.empty((8, flat.length))
    for p, value in _samples(flat, outer, rule.taps, centre, exact):
        ring[p] = value
    if rule.inner is None:
        radial = ring >= 0
    else:
        radial = np.empty(ring.shape, bool)
        for p, value in _samples(flat, inner, rule.inner, centre, exact):
            np.greater_equal(ring[p], value, out=radial[p])
    opposite = ring[:4] + ring[4:]  # summed in an order that quarter turns do not change
    mean = ((opposite[0] + opposite[2]) + (opposite[1] + opposite[3])) / 8
    return _joint(flat, ring >= mean, radial, flat.view(centre), limits)


def _widened(line: np.ndarray) -> np.ndarray:
    """The pixels in a type that holds them times ``UNIT``, exactly if they are integers."""
    return line.astype(np.int32 if line.dtype == np.uint8 else np.float64, copy=False)


def _joint(
    flat: Flat, first: np.ndarray, second: np.ndarray, centre: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    code = _ones(first.view(np.uint8)).astype(np.uint16)
    code *= len(first) + 2
    code += _ones(second.view(np.uint8))
    code += code
    return flat.view(code) + (centre - limits[:, 0, None, None] >= limits[:, 1, None, None])


def _samples(
    flat: Flat, line: np.ndarray, ring: Taps, base: np.ndarray, exact: bool
) -> Iterator[tuple[int, np.ndarray]]:
    """``UNIT * (sample - base)`` of each point. ``exact`` says that the values are 16-bit."""
    if not exact:
        yield from _float_samples(flat, line, ring, base)
        return
    scaled = base * UNIT
    for p, value in _integer_samples(flat, line, ring):
        value -= scaled
        yield p, value


def _float_samples(
    flat: Flat, line: np.ndarray, ring: Taps, base: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    for p, offsets in enumerate(ring.offsets.tolist()):
        yield p, sample([flat.at(line, *offset) for offset in offsets], ring.weights[p], base)


def _integer_samples(
    flat: Flat, line: np.ndarray, ring: Taps, skip_whole: bool = False
) -> Iterator[tuple[int, np.ndarray]]:
    """``UNIT * sample`` of each point.

    Nothing is rounded, so the order of summing is free. Mirror images of a point have the same
    weights: they share the weighted images, and the sums along the upper and the lower row.
    """
    value, near_row, far_row, *weighted = aligned(7, len(line), line.dtype)
    value = value[: flat.length]
    for p, near in () if skip_whole else ring.on_pixels:
        yield p, np.multiply(flat.at(line, *near), UNIT, value)
    for weights, sides in _orbits(ring):
        images = {
            w: np.multiply(line, w, out) for w, out in zip(set(weights), weighted, strict=False)
        }
        for (step, beside, below), points in sides.items():
            _shifted_sum(images[weights[0]], images[beside], step, near_row)
            _shifted_sum(images[below], images[weights[1]], step, far_row)
            for p, near, under in points:
                yield p, np.add(flat.at(near_row, *near), flat.at(far_row, *under), value)


def _shifted_sum(first: np.ndarray, second: np.ndarray, step: int, out: np.ndarray) -> None:
    """``out[i] = first[i] + second[i + step]``, wherever both exist."""
    start, stop = max(0, -step), len(out) - max(0, step)
    np.add(first[start:stop], second[start + step : stop + step], out[start:stop])


_Sides = dict[tuple[int, int, int], list[tuple[int, list[int], list[int]]]]


@lru_cache(maxsize=64)
def _orbits(ring: Taps) -> list[tuple[tuple[int, ...], _Sides]]:
    """The points between pixels, by their weights and then by the row sums that they need."""
    orbits: dict[tuple[int, ...], _Sides] = {}
    for p, (near, far, _, under) in enumerate(ring.offsets.tolist()):
        first, last, beside, below = ring.weights[p].tolist()
        sides = orbits.setdefault((first, last, *sorted((beside, below))), {})
        sides.setdefault((far[1] - near[1], beside, below), []).append((p, near, under))
    return [(weights, sides) for weights, sides in orbits.items() if weights[0] != UNIT]


def _bits(bits: np.ndarray) -> np.ndarray:
    """The ``(points, positions)`` bits as numbers."""
    code = np.zeros(bits.shape[1], np.min_scalar_type(2 ** len(bits) - 1))
    for first in range(0, len(bits), 8):
        byte, *rest = bits[first : first + 8][::-1]
        for bit in rest:
            byte += byte
            byte += bit
        code |= byte.astype(code.dtype, copy=False) << first
    return code


def _starts(bits: np.ndarray) -> np.ndarray:
    """For each point, whether an arc of ones starts there."""
    starts = aligned(len(bits), bits.shape[1], bool)
    np.greater(bits[1:], bits[:-1], starts[1:])
    np.greater(bits[0], bits[-1], starts[0])
    return starts.view(np.uint8)


def _ones(bits: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
    arcs = np.add.reduce(_starts(bits) if starts is None else starts, 0, np.uint8)
    return mark(np.add.reduce(bits, 0, np.uint8), arcs <= 1, len(bits) + 1)


def _arc(bits: np.ndarray) -> np.ndarray:
    points, starts = len(bits), _starts(bits)
    code = _ones(bits, starts).astype(np.uint16)
    code *= points
    starts *= np.arange(points, dtype=np.uint8)[:, None]
    code += starts.max(0)
    return np.minimum(code, np.full_like(code, points**2 + 1))  # the others have points + 1 ones


_CODES = {"bits": _bits, "ones": _ones, "arc": _arc}
