"""The sums of every window of a label image, for all offsets at once."""

import math
from collections.abc import Collection

import numpy as np

from gputex.backends import sums
from gputex.backends.cells import Cells, Offsets
from gputex.backends.cuda.card import Card
from gputex.backends.cuda.plans import windows as plan
from gputex.backends.cuda.source import c_type
from gputex.backends.grid import WEIGHT_UNIT, Windows, fixed_weights, log_gains, log_unit
from gputex.core.arrays import Array

_POWERS = ("pairs", "s1", "s2", "s3", "s4")
_WHOLE = ("d1", "d2")
_KEYS = "sdxc"
"""The histograms that slide, in the order of ``Key`` in ``sliding.cu``."""


def box_sums(card: Card, values: Array, windows: Windows) -> Array:
    """Return each window's sum of ``(H, W, ...)`` unsigned values. Each axis is one launch."""
    values = card.cupy.ascontiguousarray(values)
    for axis, size, step in zip((0, 1), *windows, strict=True):
        front, (length, *back) = values.shape[:axis], values.shape[axis:]
        boxes, launch = plan.boxes((math.prod(front), length, math.prod(back)), size, step)
        out = card.cupy.empty((*front, boxes.windows, *back), values.dtype)
        card.launch("boxes", c_type(values.dtype), launch, values, boxes, out)
        values = out
    return values


def window_sums(
    card: Card,
    labels: Array,
    offsets: Offsets,
    cells: Cells,
    windows: Windows,
    wanted: Collection[str],
) -> sums.Sums:
    """One launch for the linear sums, and one for each histogram."""
    xp, grid = card.cupy, windows.grid(labels.shape)
    shape = *grid, len(offsets)
    job = plan.Slide(labels.shape[1], cells.levels, *windows.size, *windows.step, *shape, 0)
    labels, steps = xp.ascontiguousarray(labels, np.uint16), card.constant(np.int32, offsets)

    weighted = tuple(name for name in sums.difference_weights(cells.levels) if name in wanted)
    out = xp.empty((len(_POWERS + weighted), *shape))
    tables = card.constant(_weights, cells.levels, weighted), card.constant(_fractions, weighted)
    slide, launch = plan.sliding(job, 0, card.limits)
    card.launch("moments", "", launch, labels, slide, steps, len(weighted), *tables, out)
    found = dict(zip(_POWERS + weighted, out, strict=True))

    tall, wide = windows.size
    pairs = max(max(1, tall - abs(dy)) * max(1, wide - abs(dx)) for dy, dx in offsets)
    for key, kind in enumerate(_KEYS):
        names = ["c_logs", "c_squares"] if kind == "c" else [f"{kind}_logs"]
        if not any(name in wanted for name in names):
            continue
        bins, most = cells.count if kind == "c" else cells.bins(kind), pairs * (1 + (kind == "x"))
        counter = np.min_scalar_type(most)
        slide, launch = plan.sliding(job, bins * counter.itemsize, card.limits)
        threads = launch.blocks * launch.threads[0]
        spare = None if launch.shared_bytes else xp.zeros((bins, threads), counter)
        found |= {name: xp.empty(shape) for name in names}
        logs = card.constant(log_gains, most), np.float64(1 / log_unit(most))
        outs = found[names[0]], found.get("c_squares")
        arguments = labels, slide, steps, key, bins, *logs, spare, *outs
        card.launch("sliding", c_type(counter), launch, *arguments)
    return found


def _weights(levels: int, names: tuple[str, ...]) -> np.ndarray:
    whole = sums.difference_weights(levels)
    columns = [whole[name] if name in _WHOLE else fixed_weights(levels, name) for name in names]
    return np.array(columns, np.int64).T


def _fractions(names: tuple[str, ...]) -> np.ndarray:
    return np.array([1 if name in _WHOLE else 1 / WEIGHT_UNIT for name in names], np.float64)
