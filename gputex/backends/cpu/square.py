"""Codes of the 3×3 square."""

import numpy as np

from gputex.backends.cpu.flat import Flat, aligned
from gputex.patterns import rules


def binary(pixels: np.ndarray) -> np.ndarray:
    """``(tiles, H - 2, W - 2)`` uint8 codes."""
    flat, line = Flat(pixels.shape, 1), pixels.reshape(-1)
    code, bit = aligned(2, flat.length)
    centre, test = flat.at(line), bit.view(bool)
    np.greater_equal(flat.at(line, *rules.SQUARE[7]), centre, out=code.view(bool))
    for offset in rules.SQUARE[6::-1]:
        np.greater_equal(flat.at(line, *offset), centre, out=test)
        code += code
        code += bit
    return flat.crop(code)


def ternary(pixels: np.ndarray, rule: rules.Ternary) -> np.ndarray:
    """``(tiles, H - 2, W - 2)`` uint16 codes, built as two bytes of four digits each."""
    flat, line = Flat(pixels.shape, 1), pixels.reshape(-1)
    reaches, passes = np.greater_equal, np.greater
    if line.dtype.kind == "f" and rule.threshold:
        line = line.astype(np.float64, copy=False)
        low, high = flat.at(line) - rule.threshold, flat.at(line) + rule.threshold
        reaches, passes = np.greater, np.greater_equal  # type: ignore[assignment]
    elif rule.zero or (line.dtype.kind == "f" and rule.sigma):
        line, low, high = _float_band(flat, line, rule)
    else:
        low, high = rule.band(flat.at(line))
    *halves, bit = aligned(3, flat.length)
    test = bit.view(bool)
    for half, offsets in zip(halves, (rules.SQUARE[3::-1], rules.SQUARE[:3:-1]), strict=True):
        for k, offset in enumerate(offsets):
            neighbour = flat.at(line, *offset)
            if k:
                half *= 3
                reaches(neighbour, low, out=test)
                half += bit
            else:
                reaches(neighbour, low, out=half.view(bool))
            passes(neighbour, high, out=test)
            half += bit
    code = halves[1].astype(np.uint16)
    code *= 81
    code += halves[0]
    return flat.crop(code)


def _float_band(flat: Flat, line: np.ndarray, rule: rules.Ternary) -> tuple[np.ndarray, ...]:
    """The line, and the ends of each position's band, in the same units.

    A pixel of up to 32 bits times ``q`` is exact in float64, so only float64 needs a division.
    """
    p, q = rule.sigma.as_integer_ratio()
    scaled = line.astype(np.float64)
    high = abs(flat.at(scaled) - rule.zero if rule.zero else flat.at(scaled))
    high *= p
    scaled *= q
    low = flat.at(scaled) - high
    high += flat.at(scaled)
    if line.dtype != np.float64:
        return scaled, low, high
    low /= q
    high /= q
    return line, low, high
