"""Launch plans for the kernels that slide windows over an image."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from gputex.backends.cells import Cells
from gputex.backends.cuda.plans.launch import (
    THREADS,
    WARP,
    Launch,
    Limits,
    divide_up,
    each,
    padded,
    power_below,
)

BATCH = 5
"""The pairs that ``windows.cuh`` reads at once."""
MOMENTS, DIAGONALS, CELLS, LABELS = "MOMENTS", "DIAGONALS", "CELLS", "LABELS"
"""The parts of ``sliding.cu``."""
_SUMS_OF_PART = {
    DIAGONALS: {"s_logs", "d_logs"},
    CELLS: {"c_logs", "c_squares"},
    LABELS: {"x_logs"},
}
_COUNTERS = {1: "u8", 2: "u16", 4: "u32"}
_PARTS = [(MOMENTS, DIAGONALS, CELLS), (MOMENTS, DIAGONALS), (MOMENTS, CELLS), (CELLS,), (LABELS,)]


class Pass(NamedTuple):
    """What one launch of ``sliding.cu`` slides."""

    parts: tuple[str, ...]
    bins: int = 0
    """The bins in all of a thread's histograms."""
    most: int = 1
    """The greatest count."""

    @property
    def counter(self) -> np.dtype:
        return np.min_scalar_type(self.most)

    @property
    def thread_bytes(self) -> int:
        return self.bins * self.counter.itemsize

    @property
    def variant(self) -> str:
        return f"{_COUNTERS[self.counter.itemsize]}, {' | '.join(self.parts)}"


VARIANTS = {
    "sliding": [
        *(f"{counter}, {' | '.join(parts)}" for parts in _PARTS for counter in _COUNTERS.values()),
        Pass((MOMENTS,)).variant,
    ],
    "boxes": list(_COUNTERS.values()),
}


class Slide(NamedTuple):
    """The kernels' struct of this name."""

    width: int
    levels: int
    tall: int
    wide: int
    down: int
    across: int
    rows: int
    columns: int
    offsets: int
    stretch: int


class Boxes(NamedTuple):
    """The kernels' struct of this name."""

    outer: int
    length: int
    inner: int
    size: int
    step: int
    windows: int
    stretch: int


def passes(wanted: Collection[str], cells: Cells, pairs: int, limits: Limits) -> list[Pass]:
    """Return the launches that give the wanted sums of windows with up to so many pairs.

    The cells join the first launch if that leaves room for enough threads.
    """
    needed = {part for part, names in _SUMS_OF_PART.items() if not names.isdisjoint(wanted)}
    found = [Pass((MOMENTS,))]
    if DIAGONALS in needed:
        found = [Pass((MOMENTS, DIAGONALS), 3 * cells.levels, pairs)]
    if CELLS in needed:
        joined = Pass((*found[0].parts, CELLS), found[0].bins + cells.count, pairs)
        if THREADS * joined.thread_bytes <= limits.shared_bytes:
            found = [joined]
        else:
            found.append(Pass((CELLS,), cells.count, pairs))
    if LABELS in needed:
        found.append(Pass((LABELS,), cells.levels, 2 * pairs))
    return found


def sliding(slide: Slide, work: Pass, limits: Limits) -> tuple[Slide, Launch]:
    """Return the slide with its stretch set, and the launch.

    If the launch has no shared memory, the histograms need room in global memory.
    """
    shares_gains = work.bins > 0 and work.counter.itemsize == 1
    gains_bytes = padded(8 * (work.most + 1)) if shares_gains else 0
    thread_bytes = max(work.thread_bytes, 1)
    fitting = (limits.shared_bytes - gains_bytes) // thread_bytes
    if fitting >= 2 * WARP:
        threads = min(4 * WARP, power_below(fitting))
        shared = gains_bytes + padded(threads * work.thread_bytes)
    else:
        threads, shared = 2 * WARP, 0
    # Enough threads to fill the card, each with enough windows to pay for its first one.
    wanted = min(limits.processors * 1024, 2**30 // thread_bytes)
    line = slide.columns * slide.offsets
    stretch = max(
        divide_up(2 * slide.tall, slide.down), divide_up(slide.rows, max(1, wanted // line))
    )
    blocks = divide_up(line * divide_up(slide.rows, stretch), threads)
    return slide._replace(stretch=stretch), Launch(blocks, (threads, 1), shared)


def boxes(shape: tuple[int, int, int], size: int, step: int) -> tuple[Boxes, Launch]:
    outer, length, inner = shape
    windows, stretch = (length - size) // step + 1, divide_up(size, step)
    launch = each(outer * divide_up(windows, stretch) * inner)
    return Boxes(*shape, size, step, windows, stretch), launch
