"""Sums and histograms of sliding windows."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gputex.backends.cpu import loops
from gputex.backends.grid import Windows, fixed_logs, log_gains
from gputex.core.slices import batches

DOUBLING_SIDE = 255
"""Up to this side, at most 14 vector additions beat NumPy's running sum, which is scalar."""
LANES = 1024
"""Histograms that step together: enough to hide the cost of a NumPy call."""
COUNTER_BYTES = 2**25
COUNTS_AT_ONCE = 16
"""The bytes of each pixel's counts that are summed over windows together."""
MOST_RECOUNTED = 2**19
"""The counts of more pixels would take too much memory."""


def box_sums(values: np.ndarray, windows: Windows) -> np.ndarray:
    """Each window's sum of ``(H, W, ...)`` values. Running sums may wrap round."""
    if max(windows.size) <= DOUBLING_SIDE:
        return _doubled_sums(values, windows)
    for axis, size, step in zip((0, 1), *windows, strict=True):
        running = np.cumsum(values, axis, values.dtype).swapaxes(0, axis)
        values = running[size - 1 :: step].copy("K")
        values[1:] -= running[step - 1 :: step][: len(values) - 1]
        values = values.swapaxes(0, axis)
    return values


def _doubled_sums(values: np.ndarray, windows: Windows) -> np.ndarray:
    """Return each window's sum, from those of runs of 1, 2, 4... rows, and then columns."""
    values = np.ascontiguousarray(values)
    line = values.reshape(-1)
    for size, gap in zip(windows.size, (values[0].size, values[0, 0].size), strict=True):
        single, covered = line, 1
        for digit in f"{size:b}"[1:]:
            line = line[: -covered * gap] + line[covered * gap :]
            covered *= 2
            if digit == "1":
                line = line[:-gap]
                line += single[covered * gap :]
                covered += 1
    row, column, *rest = values.strides
    strides = row * windows.step[0], column * windows.step[1], *rest
    shape = *windows.grid(values.shape), *values.shape[2:]
    return np.ndarray(shape, line.dtype, line, 0, strides).copy()


def sliding_sums(
    keys: np.ndarray, windows: Windows, bins: int, doubled: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of ``Counting.sliding_sums``, by whichever way has less to do."""
    (tall, wide), (rows, columns) = windows.size, windows.grid(keys.shape)
    counter = np.min_scalar_type(tall * wide)
    # Rough nanoseconds: to count every bin of every window, and to move each row in and out.
    recounting = bins * counter.itemsize * (0.4 * keys.size + 0.3 * rows * columns)
    moving = 5 * wide * columns * len(keys)
    if doubled or moving < recounting or keys.size > MOST_RECOUNTED:
        return _moved_sums(keys, windows, bins, doubled)
    logs = _recounted_logs(keys, windows, counter)
    return logs, np.zeros_like(logs)


def _recounted_logs(keys: np.ndarray, windows: Windows, counter: np.dtype) -> np.ndarray:
    """Return each window's sum of fixed-point logs, from its whole histogram of a few bins."""
    table = _log_table(windows.size[0] * windows.size[1], counter.itemsize)
    logs, keys = np.zeros(windows.grid(keys.shape), np.int64), keys.astype(np.intp)
    low, high, step = keys.min(), keys.max() + 1, COUNTS_AT_ONCE // counter.itemsize
    for first in range(low, high, step):
        counts = box_sums(np.eye(high, step, -first, counter).take(keys, axis=0), windows)
        entries = counts.view(np.uint16) if counter.itemsize == 1 else counts
        found = loops.table_sums(table, entries.reshape(logs.size, -1))
        logs += found.reshape(logs.shape)
    return logs


@lru_cache(maxsize=8)
def _log_table(area: int, count_bytes: int) -> np.ndarray:
    """Return the fixed-point c log2 c of each count or, if counts are bytes, of two at once."""
    if count_bytes > 1:
        return fixed_logs(area)
    logs = np.resize(fixed_logs(area), 256)
    return np.add.outer(logs, logs).ravel()


def _moved_sums(
    keys: np.ndarray, windows: Windows, bins: int, doubled: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return both sums from a histogram for each column of windows, which all step together."""
    (tall, wide), (down, across) = windows
    rows, columns = windows.grid(keys.shape)
    most = COUNTER_BYTES // (bins * np.min_scalar_type(tall * wide).itemsize)
    # A narrow image is cut into stretches that slide side by side.
    stretches = max(1, min(min(LANES, most) // columns, rows * down // (2 * tall)))
    stretch = -(-rows // stretches)
    keys = np.pad(keys, ((0, (stretch * stretches - rows) * down), (0, 0)))
    row, item = keys.strides
    shape = (stretch - 1) * down + tall, stretches, keys.shape[1]
    strips = as_strided(keys, shape, (row, row * stretch * down, item))
    out = np.empty((2, stretches, stretch, columns), np.int64)
    for some in batches(columns, most):
        part = strips[..., some.start * across : (some.stop - 1) * across + wide]
        _slide(part, windows, bins, doubled, out[..., some].transpose(2, 0, 1, 3))
    logs, squares = out.reshape(2, -1, columns)[:, :rows]
    return logs, squares


def _slide(strips: np.ndarray, windows: Windows, bins: int, doubled: int, out: np.ndarray) -> None:
    """Slide down ``(rows, stretches, width)`` keys. ``out[i]`` takes the sums of step i."""
    (tall, wide), (down, _) = windows
    count, counter = out[0, 0].size, np.min_scalar_type(tall * wide)
    gains, counts = log_gains(tall * wide), np.zeros(bins * count, counter)
    lane, totals = np.arange(count, dtype=np.int32), np.zeros((2, count), np.int64)
    plus_one = np.ones((wide, count), counter)
    minus_one = -plus_one  # which wraps round, as the counts then do
    odd_type = np.uint16 if 4 * tall * wide**2 < 2**16 else np.uint32

    def change(keys: np.ndarray, repeats: np.ndarray, enters: bool) -> None:
        """Put a row in, or take it out."""
        places = keys.astype(np.int32)
        places *= count
        places += lane
        if not enters:
            loops.add_counts(places[None], minus_one, counts[None])
        seen = counts.take(places, mode="wrap")  # without the row
        seen += repeats
        if enters:
            loops.add_counts(places[None], plus_one, counts[None])
        apply = np.add if enters else np.subtract
        apply(totals[0], gains.take(seen, mode="wrap").sum(0), out=totals[0])
        if doubled:
            odd: np.ndarray = seen.astype(odd_type)  # what each square gains
            odd += odd + 1
            odd += odd * (keys < doubled)
            apply(totals[1], odd.sum(0, odd_type), out=totals[1])

    leaving = _rows(strips, windows, counter)
    for y, entering in enumerate(_rows(strips, windows, counter)):
        if y >= tall:
            change(*next(leaving), enters=False)
        change(*entering, enters=True)
        step, between = divmod(y + 1 - tall, down)
        if step >= 0 and not between:
            out[step] = totals.reshape(out.shape[1:])


def _rows(
    strips: np.ndarray, windows: Windows, counter: np.dtype
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each row, ``(wide, lanes)``: the keys of each lane's window, and how often each has
    already occurred further left in it.
    """
    (_, wide), (_, across) = windows
    firsts = slice(0, strips.shape[2] - wide + 1, across)
    for some in batches(len(strips), 2**20 // (wide * strips[0].size)):
        part = np.ascontiguousarray(strips[some])
        keys = np.empty((len(part), wide, *part[0, :, firsts].shape), part.dtype)
        repeats, equal = np.empty(keys.shape, counter), np.zeros(part.shape, counter)
        for k in range(wide):
            if k:
                equal = equal[..., 1:] + (part[..., k:] == part[..., :-k]).view(np.uint8)
            keys[:, k], repeats[:, k] = part[..., k:][..., firsts], equal[..., firsts]
        shape = len(part), wide, -1
        yield from zip(keys.reshape(shape), repeats.reshape(shape), strict=True)
