"""Launch plans for the kernels that count and reduce co-occurrence matrices of tiles."""

from functools import lru_cache
from typing import NamedTuple

from gputex.backends.cells import Cells, Offsets
from gputex.backends.cuda.plans.labels import SQUARE_RULES, STRIP, Labelling, Shape
from gputex.backends.cuda.plans.launch import (
    THREADS,
    WARP,
    Launch,
    Limits,
    divide_up,
    padded,
    power_above,
)

PITCH = WARP + 1
MOST_SQUARE = 64
"""Up to so many levels, ``haralick.cu`` counts in a whole matrix."""

VARIANTS = {"haralick": SQUARE_RULES, "cooccurrence": ["u8", "u16"], "matrix_sums": [""]}


class Pairs(NamedTuple):
    """The kernels' struct of this name."""

    height: int
    width: int
    levels: int
    offsets: int
    symmetric: int
    cells: int
    stretch: int
    stretches: int
    shared: int


@lru_cache(maxsize=256)
def haralick(
    job: Labelling, offsets: Offsets, limits: Limits
) -> tuple[Shape, Launch, int, tuple[int, ...]] | None:
    """Also the pitch of the labels' rows and each offset's shift; None if a tile does not fit."""
    height, width = job.labels
    inside = [abs(dy) < height and abs(dx) < width for dy, dx in offsets]
    spare = max((abs(dx) for (_, dx), ok in zip(offsets, inside, strict=True) if ok), default=0)
    pitch = divide_up(width + spare, STRIP) * STRIP
    area = height * pitch
    side = job.size + 1
    cells = side * (side | 1) if job.size <= MOST_SQUARE else PITCH * job.size
    shared = job.packed_bytes + 2 * area + padded(4 * (cells + 4 * job.size))
    shared += 24 * THREADS // WARP
    if height * width >= 2**16 or shared > limits.shared_bytes:
        return None
    threads = min(THREADS, max(WARP, power_above(max(area // 32, job.size))))
    run = divide_up(height, max(1, threads // divide_up(width, STRIP if job.packed_bytes else 1)))
    shifts = tuple(
        abs(dy * pitch + dx) if ok else area for (dy, dx), ok in zip(offsets, inside, strict=True)
    )
    return job.cut(height, width, run), Launch(job.shape[0], (threads, 1), shared), pitch, shifts


def cooccurrence(
    shape: tuple[int, int, int], offsets: int, cells: Cells, limits: Limits
) -> tuple[Pairs, Launch]:
    tiles, height, width = shape
    area, room = height * width, padded(4 * cells.count)
    shared = room <= limits.shared_bytes and cells.count <= 4 * area
    stretches = divide_up(area, max(2**14, 8 * cells.count * shared))
    threads = min(THREADS, max(WARP, power_above(area // 8)))
    layout = int(cells.symmetric), cells.count
    pairs = Pairs(
        height, width, cells.levels, offsets, *layout, divide_up(area, stretches), stretches, shared
    )
    return pairs, Launch(tiles * offsets * stretches, (threads, 1), room * shared)


def matrix_sums(matrices: int, cells: Cells) -> Launch:
    threads = min(THREADS, max(WARP, power_above(cells.count // 16)))
    return Launch(matrices, (threads, 1), 8 * THREADS // WARP + padded(40 * cells.levels))
