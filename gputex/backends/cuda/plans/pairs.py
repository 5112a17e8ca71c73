"""Launch plans for the kernels that count and reduce co-occurrence matrices of tiles."""

from collections.abc import Collection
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
from gputex.backends.sums import KERNEL_SUMS

MOST_SQUARE = 64
"""Up to so many levels, ``haralick.cu`` counts in a whole matrix."""
BAND_PITCH = WARP + 1
"""With more, it counts in rows of so many cells."""
_SEEN_BYTES = 24
"""The size of ``Seen`` in ``haralick.cu``."""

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


class Tile(NamedTuple):
    """The kernels' struct of this name."""

    pitch: int
    square_pitch: int
    offsets: int
    together: int
    wanted: int


class Fused(NamedTuple):
    """A launch of ``haralick.cu``."""

    shape: Shape
    launch: Launch
    tile: Tile
    shifts: tuple[int, ...]
    """For each offset, how far apart a pair's labels lie in shared memory."""


def sum_bits(wanted: Collection[str]) -> int:
    """Return a bit for each of the kernels' sums that is wanted."""
    return sum(1 << k for k, name in enumerate(KERNEL_SUMS) if name in wanted)


@lru_cache(maxsize=256)
def haralick(job: Labelling, offsets: Offsets, wanted: int, limits: Limits) -> Fused | None:
    """Return the plan for the sums with these bits, or None if a tile does not fit a block."""
    height, width = job.labels
    inside = [abs(dy) < height and abs(dx) < width for dy, dx in offsets]
    spare = max((abs(dx) for (_, dx), ok in zip(offsets, inside, strict=True) if ok), default=0)
    pitch = divide_up(width + spare, 4) * 4
    area = height * pitch
    if job.size <= MOST_SQUARE:
        square_pitch, together = _square_pitch(job.size), 4
        label_bytes, cells = area + 4, (job.size + 1) * square_pitch
    else:
        square_pitch, together = 0, 1
        label_bytes, cells = 2 * area, job.size * BAND_PITCH + 1
    bins = job.size * (4 if wanted & sum_bits(["x_logs"]) else 3)
    shared = job.packed_bytes + padded(label_bytes) + padded(4 * (cells + together * bins))
    threads = _threads_for(shared, limits)
    shared += padded(_SEEN_BYTES * together * threads // WARP)
    if height * width >= 2**16 or shared > limits.shared_bytes:
        return None
    run = divide_up(height, max(1, threads // divide_up(width, STRIP if job.packed_bytes else 1)))
    shifts = tuple(
        abs(dy * pitch + dx) if ok else area for (dy, dx), ok in zip(offsets, inside, strict=True)
    )
    launch = Launch(job.shape[0], (threads, 1), shared)
    tile = Tile(pitch, square_pitch, len(offsets), together, wanted)
    return Fused(job.cut(height, width, run), launch, tile, shifts)


def _square_pitch(levels: int) -> int:
    """Return an odd pitch with a spare column that spreads near-diagonal cells over the banks."""
    pitch = (levels + 1) | 1
    while pitch % WARP in (1, WARP - 1):
        pitch += 2
    return pitch


def _threads_for(shared: int, limits: Limits) -> int:
    """Return the least block with which a processor's shared memory holds 18 warps.

    Small blocks spend less on barriers and on adding up their warps' results.
    """
    blocks = max(1, limits.shared_bytes // (shared + 1024))
    return min(THREADS, WARP * power_above(divide_up(18, blocks)))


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
