"""Samples on interpolated circles, and the codes that are made from them."""

from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np

from gputex.backends.block import mark
from gputex.backends.cpu.flat import Flat, aligned
from gputex.backends.cpu.median import median_line
from gputex.patterns import rules
from gputex.patterns.circle import UNIT, Taps, sample


class Circles:
    """Contiguous ``(tiles, H, W)`` pixels. Their signs and medians are kept for the next rule.

    Whole numbers are compared as they are at the points that lie on a pixel. Only the other points
    need the wide type that holds a pixel times ``UNIT``.
    """

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels, self.line, self.is_whole = pixels, pixels.reshape(-1), pixels.dtype.kind != "f"
        self._signs: dict[Taps, np.ndarray] = {}
        self._medians: dict[int, Circles] = {}

    def codes(self, rule: rules.Circle) -> np.ndarray:
        """Return the ``(tiles, h, w)`` codes of a circle."""
        flat, ring = Flat(self.pixels.shape, rule.reach), rule.taps
        if ring not in self._signs:
            signs = self._new_signs(flat, ring)
            if self.is_whole:
                centre = flat.at(self._scaled)
                for p, value in _integer_samples(flat, self._wide, ring):
                    np.greater_equal(value, centre, out=signs[p])
            else:
                for p, difference in self._differences(flat, ring):
                    np.greater_equal(difference, 0, out=signs[p])
        return flat.crop(_CODES[rule.code](self._signs[ring].view(np.uint8)))

    def magnitudes(self, ring: Taps, scale: np.ndarray) -> np.ndarray:
        """``(tiles, h, w)`` int64: each circle's sum of ``floor(abs(difference) * scale)``."""
        flat, is_plain = Flat(self.pixels.shape, ring.reach), self.is_whole and (scale == 1).all()
        if not is_plain:
            scales, steps = flat.spread(scale), np.zeros(flat.length, np.int64)
            for _, difference in self._all_differences(flat, ring):
                size = np.abs(difference, out=difference) * scales
                size[~(size < 2.0**53)] = 0
                np.add(steps, size, out=steps, dtype=np.int64, casting="unsafe")
            return flat.view(steps)
        gaps = np.zeros(flat.length, f"u{2 * self.line.itemsize}")
        for _, gap in self._gaps(flat, ring):
            gaps += gap
        steps = np.multiply(gaps, UNIT, dtype=np.int64)
        for _, difference in self._differences(flat, ring):
            np.add(
                steps, np.abs(difference, out=difference), steps, dtype=np.int64, casting="unsafe"
            )
        return flat.view(steps)

    def variances(self, ring: Taps, scale: np.ndarray) -> np.ndarray:
        """``(tiles, h, w)``: the variance of ``scale`` times each circle's samples, rounded."""
        flat = Flat(self.pixels.shape, ring.reach)
        scales, (total, squares, scaled) = flat.spread(scale), np.zeros((3, flat.length))
        for _, difference in self._all_differences(flat, ring):
            total += np.multiply(difference, scales, scaled)
            squares += np.square(scaled, scaled)
        steps = np.rint(squares / ring.points - np.square(total / ring.points))
        return flat.view(np.where((steps > 0) & (steps < 2.0**53), steps, 0))

    def completed(self, rule: rules.Completed, limits: np.ndarray) -> np.ndarray:
        """``(tiles, h, w)`` CLBP labels."""
        flat, ring = Flat(self.pixels.shape, rule.reach), rule.taps
        signs, sizes = self._new_signs(flat, ring), aligned(ring.points, flat.length, bool)
        if self.is_whole:
            least = flat.spread(np.ceil(limits[:, 2] / UNIT).astype(self.line.dtype))
            for p, gap in self._gaps(flat, ring):
                np.greater_equal(gap, least, out=sizes[p])
        mean = flat.spread(limits[:, 2].astype(self._wide.dtype))
        for p, difference in self._differences(flat, ring):
            np.greater_equal(difference, 0, out=signs[p])
            np.greater_equal(np.abs(difference, out=difference), mean, out=sizes[p])
        return self._joint(flat, signs, sizes, limits)

    def median_rings(self, rule: rules.MedianRings, limits: np.ndarray) -> np.ndarray:
        """``(tiles, h, w)`` MRELBP labels."""
        flat, middle = Flat(self.pixels.shape, rule.reach), self._median(3)
        # Whole numbers are not rounded, so nothing is gained by taking the centre from them.
        base = None if self.is_whole else flat.at(middle._wide)
        ring = aligned(8, flat.length, self._wide.dtype)
        for p, value in self._median(rule.window)._samples(flat, rule.taps, base):
            ring[p] = value
        if rule.inner is None:
            radial = ring >= (flat.at(middle._scaled) if self.is_whole else 0)
        else:
            radial = aligned(8, flat.length, bool)
            for p, value in self._median(rule.window - 2)._samples(flat, rule.inner, base):
                np.greater_equal(ring[p], value, out=radial[p])
        if ring.dtype == np.int32:  # the mean, rounded up; eighths and their rests cannot overflow
            mean = np.add.reduce(ring >> 3, 0, np.int32)
            mean += (np.add.reduce(ring, 0, np.int32) - (mean << 3) + 7) >> 3
        else:
            opposite = ring[:4] + ring[4:]  # summed in an order that quarter turns do not change
            mean = ((opposite[0] + opposite[2]) + (opposite[1] + opposite[3])) / 8
        return middle._joint(flat, ring >= mean, radial, limits)

    @cached_property
    def _wide(self) -> np.ndarray:
        """The pixels in a type that holds them times ``UNIT``, exactly if they are whole."""
        return self.line.astype(np.int32 if self.line.dtype == np.uint8 else np.float64, copy=False)

    @cached_property
    def _scaled(self) -> np.ndarray:
        return self._wide * UNIT

    def _median(self, window: int) -> "Circles":
        """Return the medians in the pixels' own shape, with nonsense on the border."""
        if window not in self._medians:
            line, found = np.zeros_like(self.line), median_line(self.pixels, window)
            line[Flat(self.pixels.shape, window // 2).first :][: len(found)] = found
            self._medians[window] = Circles(line.reshape(self.pixels.shape))
        return self._medians[window]

    def _new_signs(self, flat: Flat, ring: Taps) -> np.ndarray:
        """Whether each point is at least the centre, but for those that ``_differences`` gives."""
        signs = self._signs[ring] = aligned(ring.points, flat.length, bool)
        if self.is_whole:
            for p, offset in ring.on_pixels:
                np.greater_equal(flat.at(self.line, *offset), flat.at(self.line), signs[p])
        return signs

    def _gaps(self, flat: Flat, ring: Taps) -> Iterator[tuple[int, np.ndarray]]:
        """How far each point that lies on a pixel is from the centre."""
        for p, offset in ring.on_pixels:
            pair = flat.at(self.line, *offset), flat.at(self.line)
            gap = np.maximum(*pair)
            yield p, np.subtract(gap, np.minimum(*pair), gap)

    def _differences(self, flat: Flat, ring: Taps) -> Iterator[tuple[int, np.ndarray]]:
        """``UNIT * (sample - centre)``, in a buffer that is reused.

        For whole numbers, the points that lie on a pixel are left out.
        """
        if not self.is_whole:
            yield from _float_samples(flat, self._wide, ring, flat.at(self._wide))
            return
        for p, value in _integer_samples(flat, self._wide, ring):
            yield p, np.subtract(value, flat.at(self._scaled), value)

    def _all_differences(self, flat: Flat, ring: Taps) -> Iterator[tuple[int, np.ndarray]]:
        if self.is_whole:
            for p, offset in ring.on_pixels:
                yield p, flat.at(self._scaled, *offset) - flat.at(self._scaled)
        yield from self._differences(flat, ring)

    def _samples(
        self, flat: Flat, ring: Taps, base: np.ndarray | None
    ) -> Iterator[tuple[int, np.ndarray]]:
        """``UNIT * (sample - base)`` of floats, or ``UNIT * sample`` of whole numbers."""
        if base is not None:
            yield from _float_samples(flat, self._wide, ring, base)
            return
        yield from ((p, flat.at(self._scaled, *offset)) for p, offset in ring.on_pixels)
        yield from _integer_samples(flat, self._wide, ring)

    def _joint(
        self, flat: Flat, first: np.ndarray, second: np.ndarray, limits: np.ndarray
    ) -> np.ndarray:
        """Return the joint labels of two rings of bits, with these pixels as the centres."""
        code = _ones(first.view(np.uint8)).astype(np.min_scalar_type(2 * (len(first) + 2) ** 2))
        code *= len(first) + 2
        code += _ones(second.view(np.uint8))
        code += code
        low, above = limits[:, 0], limits[:, 1]
        if self.is_whole:
            bright = flat.at(self.line) >= flat.spread(
                (low + np.ceil(above)).astype(self.line.dtype)
            )
        else:
            bright = flat.at(self._wide) - flat.spread(low) >= flat.spread(above)
        code += bright.view(np.uint8)
        return flat.crop(code)


def _float_samples(
    flat: Flat, line: np.ndarray, ring: Taps, base: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    for p, offsets in enumerate(ring.offsets.tolist()):
        yield p, sample([flat.at(line, *offset) for offset in offsets], ring.weights[p], base)


def _integer_samples(flat: Flat, line: np.ndarray, ring: Taps) -> Iterator[tuple[int, np.ndarray]]:
    """``UNIT * sample`` of each point that lies between pixels.

    Nothing is rounded, so the order of summing is free. Mirror images of a point have the same
    weights: they share the weighted images, and the sums along the upper and the lower row.
    """
    value, near_row, far_row, *weighted = aligned(7, len(line), line.dtype)
    value = value[: flat.length]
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
