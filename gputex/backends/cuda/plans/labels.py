"""Launch plans for the kernels that label pixels, and for those that prepare them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gputex.backends.cuda.plans.launch import (
    PIXEL_TYPES,
    THREADS,
    WARP,
    Launch,
    Limits,
    divide_up,
    each,
    padded,
    power_above,
    power_below,
)

STRIP = 16
"""The labels in a row that a thread of a packed rule makes."""
ERODED_COLUMNS = 4
"""The columns that a thread of ``erode.cu`` walks down."""
OBJECT_PATCH = 32
"""The longest side of a patch of an object."""
COUNTER_BYTES = 2**15
"""Shared memory for a block's histograms: little enough that several blocks share a processor."""

_PACKED = ["PackedBins", "PackedBinary", "PackedTernary<u8>"]
_PACKED += [f"Masked<{rule}>" for rule in _PACKED]
_WIDE = ["PackedTernary<u16>", "Masked<PackedTernary<u16>>"]
_SQUARE = [f"{rule}<{pixel}>" for rule in ("Bins", "Binary", "Ternary") for pixel in PIXEL_TYPES]
_ROUND = [
    f"{rule}<{pixel}>" for rule in ("Circle", "Completed", "MedianRings") for pixel in PIXEL_TYPES
]
SQUARE_RULES = [*_PACKED, *_SQUARE]
"""The C++ types of the 3×3 and grey rules that have few enough labels for a matrix."""

VARIANTS = {
    "labels": [*_PACKED, *_WIDE, *_SQUARE, *_ROUND],
    "histogram": [*_PACKED, *_WIDE, *_SQUARE, *_ROUND],
    "fractions": ["u8", "u16", "u32", "u64"],
    "erode": ["u8", "float", "double"],
    "tile_stats": list(PIXEL_TYPES),
    "variances": list(PIXEL_TYPES),
    "median": list(PIXEL_TYPES),
}


class Shape(NamedTuple):
    """The kernels' struct of this name."""

    tiles: int
    height: int
    width: int
    reach: int
    size: int
    patch_rows: int
    patch_columns: int
    run: int
    units: int
    listed: int
    one_mask: int


class Labelling(NamedTuple):
    """A stack to be labelled."""

    shape: tuple[int, int, int]
    reach: int
    size: int = 0
    packed_bytes: int = 0
    """The size of a packed rule's table in shared memory, or 0 for another rule."""
    one_mask: bool = False
    objects: int = 0
    listed: int = 0
    """The objects' patches, if the results are for objects."""
    group: int = 1
    """The pixels side by side that a thread takes in one turn, if the rule is not packed."""

    def cut(self, rows: int, columns: int, run: int) -> Shape:
        units = self.objects or self.shape[0]
        patch = rows, columns, run
        return Shape(*self.shape, self.reach, self.size, *patch, units, self.listed, self.one_mask)

    @property
    def labels(self) -> tuple[int, int]:
        return self.shape[1] - 2 * self.reach, self.shape[2] - 2 * self.reach


def group_size(dtype: np.dtype) -> int:
    """Return the ``GROUP`` of ``groups.cuh`` for pixels of this type."""
    return max(2, 8 // dtype.itemsize)


@lru_cache(maxsize=256)
def patches(job: Labelling, least_team: int = 1, run: int = 8) -> tuple[Shape, Launch]:
    """Cut the labels into patches, each for a team whose threads take about ``run`` turns."""
    height, width = (OBJECT_PATCH, OBJECT_PATCH) if job.listed else job.labels
    strip = STRIP if job.packed_bytes else job.group
    strips = divide_up(width, strip)
    strips = strips if strips <= 64 else divide_up(strips, divide_up(strips, 64))
    most_rows = THREADS // strips * run
    rows = divide_up(height, divide_up(height, most_rows))
    team = min(THREADS, max(least_team, power_above(strips * divide_up(rows, run))))
    run = divide_up(rows, max(1, team // strips))
    columns = min(width, strips * strip)
    count = job.listed or job.shape[0] * divide_up(height, rows) * divide_up(width, columns)
    whole_warps = divide_up(count * team, WARP) * WARP
    teams = min(THREADS, whole_warps) // team
    return job.cut(rows, columns, run), Launch(
        divide_up(count, teams), (team, teams), job.packed_bytes
    )


def patch_table(
    ids: np.ndarray, corners: np.ndarray, sizes: np.ndarray, areas: np.ndarray
) -> np.ndarray:
    """The table of ``patches.cuh``, which covers each object's box."""
    grids = -(-sizes // OBJECT_PATCH)
    counts = grids.prod(1)
    unit = np.arange(len(ids)).repeat(counts)
    number = np.arange(len(unit)) - (counts.cumsum() - counts)[unit]
    starts = corners[unit] + OBJECT_PATCH * np.column_stack(np.divmod(number, grids[unit, 1]))
    stops = np.minimum(starts + OBJECT_PATCH, (corners + sizes)[unit])
    return np.column_stack([unit, ids.astype(np.int64)[unit], areas[unit], starts, stops])


def _is_large(job: Labelling, limits: Limits) -> bool:
    return job.shape[0] * job.labels[0] * job.labels[1] > limits.processors * 2**19


def _run(job: Labelling, limits: Limits) -> int:
    """Return a thread's turns, for a rule that is not packed.

    Long runs spread the cost of a thread's start. A small job needs short ones to fill the card.
    """
    pixels = job.listed * OBJECT_PATCH**2 or job.shape[0] * job.labels[0] * job.labels[1]
    share = power_above(pixels // (limits.processors * 4 * THREADS))
    return min(max(share, 16), 64) // job.group


def _least_team(job: Labelling, limits: Limits) -> int:
    """Tiles too few to fill the card each get a whole block, which shortens the wait."""
    return THREADS if (job.listed or job.shape[0]) < limits.processors else 1


@lru_cache(maxsize=256)
def labels(job: Labelling, label_bytes: int, limits: Limits) -> tuple[Shape, Launch]:
    # Long runs spread the cost of copying the table, where three such blocks fit on a processor.
    has_room = 3 * (job.packed_bytes + 2**16 + 2**12) <= limits.shared_bytes
    run = (16 if has_room and _is_large(job, limits) else 8) // label_bytes
    run = run if job.packed_bytes else _run(job, limits)
    shape, launch = patches(job, _least_team(job, limits), run)
    if not job.packed_bytes:
        return shape, launch
    pitch = shape.patch_columns + (job.labels[1] - shape.patch_columns) % 16
    room = padded(shape.patch_rows * pitch * label_bytes) + 16
    return shape, launch._replace(shared_bytes=job.packed_bytes + room * launch.threads[1])


@lru_cache(maxsize=256)
def histogram(job: Labelling, limits: Limits) -> tuple[Shape, Launch, int]:
    """Return the shape, the launch, and the copies of a team's histogram: 0 if none fits."""
    one_copy = 4 * (job.size + 1)
    if job.packed_bytes + padded(one_copy) > limits.shared_bytes:
        return *patches(job), 0
    teams = power_below(max(1, COUNTER_BYTES // one_copy))
    # Long runs spread the cost of clearing and adding up, where there is work enough for the card.
    run = 32 if _is_large(job, limits) and job.labels[0] >= 256 else 8
    least_team = max(divide_up(THREADS, teams), _least_team(job, limits))
    shape, launch = patches(job, least_team, run if job.packed_bytes else _run(job, limits))
    team, teams = launch.threads
    affordable = shape.patch_rows * shape.patch_columns // one_copy  # a counter for 4 labels
    copies = power_below(max(1, min(WARP, team, affordable, COUNTER_BYTES // (one_copy * teams))))
    shared = job.packed_bytes + padded(one_copy * copies * teams)
    return shape, launch._replace(shared_bytes=shared), copies


@lru_cache(maxsize=256)
def tile_stats(job: Labelling, limits: Limits) -> tuple[Shape, Launch]:
    """Return the plan for one pass of sums over each tile or object."""
    return patches(job, max(WARP, _least_team(job, limits)), _run(job, limits))


def erode(job: Labelling) -> tuple[Shape, Launch]:
    """Return the plan for finding the squares that count."""
    return patches(job._replace(group=ERODED_COLUMNS), run=max(16, 4 * job.reach))


def median(job: Labelling, limits: Limits) -> tuple[Shape, Launch]:
    """Return the plan for a median filter, whose pixels are slow enough for shorter runs."""
    return patches(job, run=_run(job, limits) // 2)


def variances(job: Labelling, limits: Limits) -> tuple[Shape, Launch]:
    """Return the plan for LBPV, in which each team keeps three sums for every label."""
    shape, launch = patches(job, WARP, _run(job, limits))
    return shape, launch._replace(shared_bytes=padded(24 * job.size * launch.threads[1]))


def fractions(rows: int, size: int) -> tuple[int, Launch]:
    """Return how many lanes share a row, and the launch."""
    lanes = min(WARP, power_above(size // 2))
    return lanes, each(rows * lanes)
