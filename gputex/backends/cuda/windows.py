"""The sums of every window of a label image, for all offsets at once."""

import math
from collections.abc import Collection

import numpy as np

from gputex.backends import sums
from gputex.backends.cells import Cells, Offsets
from gputex.backends.cuda.card import Card
from gputex.backends.cuda.plans import windows as plan
from gputex.backends.cuda.plans.pairs import sum_bits
from gputex.backends.cuda.source import c_type
from gputex.backends.grid import Windows, fixed_logs, fixed_weights, log_unit
from gputex.core.arrays import Array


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
    """Return the wanted sums, each ``(rows, columns, offsets)``, of ``(H, W)`` labels."""
    xp, shape = card.cupy, (*windows.grid(labels.shape), len(offsets))
    job = plan.Slide(labels.shape[1], cells.levels, *windows.size, *windows.step, *shape, 0)
    padded = xp.empty(labels.size + job.width + plan.BATCH, np.uint16)  # the kernel reads ahead
    padded[: labels.size] = labels.reshape(-1)
    names = [name for name in sums.KERNEL_SUMS if name in wanted]
    out = xp.empty((len(names), *shape))

    tall, wide = windows.size
    pairs = max(max(1, tall - abs(dy)) * max(1, wide - abs(dx)) for dy, dx in offsets)
    for each in plan.passes(wanted, cells, pairs, card.limits):
        slide, launch = plan.sliding(job, each, card.limits)
        spare = None
        if each.bins and not launch.shared_bytes:
            spare = xp.zeros((each.bins, launch.blocks * launch.threads[0]), each.counter)
        card.launch(
            "sliding",
            each.variant,
            launch,
            padded,
            slide,
            card.constant(np.int32, offsets),
            np.uint32(sum_bits(wanted)),
            card.constant(_shortfalls, cells.levels),
            each.bins,
            each.most,
            card.constant(_gains, each.most),
            np.float64(1 / log_unit(each.most)),
            spare,
            out,
        )
    return dict(zip(names, out, strict=True))


def _shortfalls(levels: int) -> np.ndarray:
    """Return the weights that are fractions, in fixed point, each less its value at no gap."""
    names = list(sums.difference_weights(levels))[2:]
    weights = np.array([fixed_weights(levels, name) for name in names], np.int64)
    return weights - weights[:, :1]


def _gains(most: int) -> np.ndarray:
    """Return what c log2 c gains on reaching each count up to ``most``, in fixed point."""
    return np.diff(fixed_logs(most), prepend=0)
