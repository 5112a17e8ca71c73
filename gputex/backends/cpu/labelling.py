"""Labels of a piece, by whichever rule."""

from functools import lru_cache

import numpy as np

from gputex.backends.cells import Grouping
from gputex.backends.cpu import square, tally
from gputex.backends.cpu.circles import Circles
from gputex.backends.tile_stats import count_valid
from gputex.patterns import rules

_IN_TWOS = 2**16  # from so many codes on, a table of pairs pays for itself


def labels(pixels: np.ndarray, rule: rules.Rule, limits: np.ndarray | None) -> np.ndarray:
    """``(tiles, h, w)`` labels of the rule's smallest type. They may be the pixels themselves."""
    return _look_up(*_codes(Circles(pixels), rule, limits), rule)


def histogram(
    circles: Circles,
    valid: np.ndarray | None,
    rule: rules.Rule,
    limits: np.ndarray | None,
) -> np.ndarray:
    """``(tiles, rule.size)`` counts."""
    codes, table = _codes(circles, rule, limits)
    if table is None or len(table) > 2 * codes[0].size or (fold := _fold(rule)) is None:
        return tally.count(_look_up(codes, table, rule), valid, rule.size)
    # Looks up each bin instead of each pixel. The label with the most codes gets what is left.
    grouping, commonest = fold
    counter = np.int16 if codes[0].size < 2**15 else np.int32
    counts = grouping.sum(tally.count(codes, valid, len(table), counter))
    counts[:, commonest] += count_valid(codes, valid) - counts.sum(1)
    return counts


def _codes(
    circles: Circles, rule: rules.Rule, limits: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Codes, and the table that turns them into labels unless they are labels already."""
    pixels = circles.pixels
    match rule:
        case rules.Binary():
            return square.binary(pixels), _table(rule)
        case rules.Ternary():
            return square.ternary(pixels, rule), _table(rule)
        case rules.Circle():
            return circles.codes(rule), rule.table
        case rules.Bins() if limits is None:
            if pixels.dtype.kind == "f":
                return rule.label(pixels, rule.low, rule.high), None
            if pixels.dtype == np.uint8 and (width := _bin_width(rule)):
                return (pixels if width == 1 else pixels // width), None
            return pixels, rule.table
    assert limits is not None
    match rule:
        case rules.Bins():
            return rule.label(pixels, *limits.T[:2].reshape(2, -1, *[1] * (pixels.ndim - 1))), None
        case rules.Completed():
            return circles.completed(rule, limits), None
    assert isinstance(rule, rules.MedianRings)
    return circles.median_rings(rule, limits), None


def _look_up(codes: np.ndarray, table: np.ndarray | None, rule: rules.Rule) -> np.ndarray:
    if table is None:
        return codes.astype(rule.label_type(masked=False), copy=False)
    if codes.itemsize == table.itemsize == 1 and codes.size >= _IN_TWOS and codes.size % 2 == 0:
        twos = codes.reshape(-1).view(np.uint16)
        return (
            _in_twos(table[:256].tobytes())
            .take(twos, mode="wrap")
            .view(np.uint8)
            .reshape(codes.shape)
        )
    return table.take(codes, mode="wrap")


@lru_cache(maxsize=16)
def _in_twos(table: bytes) -> np.ndarray:
    """The table that looks up two bytes at once."""
    labels = np.frombuffer(table.ljust(256, b"\0"), np.uint8)
    return labels.take(np.arange(2**16, dtype=np.uint16).view(np.uint8)).view(np.uint16)


@lru_cache(maxsize=256)
def _table(rule: rules.Binary | rules.Ternary) -> np.ndarray | None:
    return None if np.array_equal(rule.table, np.arange(len(rule.table))) else rule.table


@lru_cache(maxsize=256)
def _fold(
    rule: rules.Binary | rules.Ternary | rules.Circle | rules.Bins,
) -> tuple[Grouping, int] | None:
    """Sums codes into labels, if every label has one, but takes only one of the commonest's."""
    assert rule.table is not None
    labels, firsts, sizes = np.unique(rule.table, return_index=True, return_counts=True)
    if len(labels) < rule.size:
        return None
    commonest = int(sizes.argmax())
    codes = np.append(np.flatnonzero(rule.table != commonest), firsts[commonest])
    return Grouping.by(rule.table[codes], codes), commonest


@lru_cache(maxsize=256)
def _bin_width(rule: rules.Bins) -> int:
    """The divisor that bins 8-bit pixels, or 0 if none does."""
    width = 256 // rule.size
    fits = 0 < width < 256 and np.array_equal(rule.table[:256], np.arange(256) // width)
    return width if fits else 0
