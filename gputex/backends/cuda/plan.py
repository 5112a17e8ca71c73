"""Launch planning: pure functions of shapes and a card's limits."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gputex.backends.cells import Cells, Offsets

THREADS = 256
WARP = 32
PITCH = WARP + 1
MOST_SQUARE = 64
"""Up to so many levels, ``haralick.cu`` counts in a whole matrix."""
STRIP = 16
"""The labels in a row that a thread of a packed rule makes."""
OBJECT_PATCH = 32
"""The longest side of a patch of an object."""
COUNTER_BYTES = 2**15
"""Shared memory for a block's histograms: little enough that several blocks share a processor."""


class Limits(NamedTuple):
    shared_bytes: int  # for a block that opts in
    processors: int


class Launch(NamedTuple):
    blocks: int
    threads: tuple[int, int]  # in a team, and teams
    shared_bytes: int


# The next four are the kernels' structs of the same names.


class Shape(NamedTuple):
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


class Pairs(NamedTuple):
    height: int
    width: int
    levels: int
    offsets: int
    symmetric: int
    cells: int
    stretch: int
    stretches: int
    shared: int


class Slide(NamedTuple):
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
    outer: int
    length: int
    inner: int
    size: int
    step: int
    windows: int
    stretch: int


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

    def cut(self, rows: int, columns: int, run: int) -> Shape:
        units = self.objects or self.shape[0]
        patch = rows, columns, run
        return Shape(*self.shape, self.reach, self.size, *patch, units, self.listed, self.one_mask)

    @property
    def labels(self) -> tuple[int, int]:
        return self.shape[1] - 2 * self.reach, self.shape[2] - 2 * self.reach


def each(items: int) -> Launch:
    """A thread for each item."""
    return Launch(max(1, _up(items, THREADS)), (THREADS, 1), 0)


@lru_cache(maxsize=256)
def patches(job: Labelling, least_team: int = 1, run: int = 8) -> tuple[Shape, Launch]:
    """Cut the labels into patches, each for a team whose threads take about ``run`` turns."""
    height, width = (OBJECT_PATCH, OBJECT_PATCH) if job.listed else job.labels
    strip = STRIP if job.packed_bytes else 1
    strips = _up(width, strip)
    strips = strips if strips <= 64 else _up(strips, _up(strips, 64))
    most_rows = THREADS // strips * run
    rows = _up(height, _up(height, most_rows))
    team = min(THREADS, max(least_team, _power_above(strips * _up(rows, run))))
    run = _up(rows, max(1, team // strips))
    columns = min(width, strips * strip)
    count = job.listed or job.shape[0] * _up(height, rows) * _up(width, columns)
    teams = min(THREADS // team, max(count, _up(WARP, team)))
    return job.cut(rows, columns, run), Launch(_up(count, teams), (team, teams), job.packed_bytes)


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


def _least_team(job: Labelling, limits: Limits) -> int:
    """Tiles too few to fill the card each get a whole block, which shortens the wait."""
    return THREADS if (job.listed or job.shape[0]) < limits.processors else 1


@lru_cache(maxsize=256)
def labels(job: Labelling, label_bytes: int, limits: Limits) -> tuple[Shape, Launch]:
    # Long runs spread the cost of copying the table, where three such blocks fit on a processor.
    has_room = 3 * (job.packed_bytes + 2**16 + 2**12) <= limits.shared_bytes
    run = (16 if has_room and _is_large(job, limits) else 8) // label_bytes
    run = run if job.packed_bytes else 16
    shape, launch = patches(job, _least_team(job, limits), run)
    if not job.packed_bytes:
        return shape, launch
    pitch = shape.patch_columns + (job.labels[1] - shape.patch_columns) % 16
    room = _padded(shape.patch_rows * pitch * label_bytes) + 16
    return shape, launch._replace(shared_bytes=job.packed_bytes + room * launch.threads[1])


@lru_cache(maxsize=256)
def histogram(job: Labelling, limits: Limits) -> tuple[Shape, Launch, int]:
    """Also the number of copies of a team's histogram, which is 0 if not even one fits."""
    one_copy = 4 * (job.size + 1)
    if job.packed_bytes + _padded(one_copy) > limits.shared_bytes:
        return *patches(job), 0
    teams = _power_below(max(1, COUNTER_BYTES // one_copy))
    # Long runs spread the cost of clearing and adding up, where there is work enough for the card.
    run = 32 if _is_large(job, limits) and job.labels[0] >= 256 else 8
    least_team = max(_up(THREADS, teams), _least_team(job, limits))
    shape, launch = patches(job, least_team, run if job.packed_bytes else 32)
    team, teams = launch.threads
    affordable = shape.patch_rows * shape.patch_columns // one_copy  # a counter for 4 labels
    copies = _power_below(max(1, min(WARP, team, affordable, COUNTER_BYTES // (one_copy * teams))))
    shared = job.packed_bytes + _padded(one_copy * copies * teams)
    return shape, launch._replace(shared_bytes=shared), copies


def variances(job: Labelling) -> tuple[Shape, Launch]:
    shape, launch = patches(job, WARP, run=32)
    return shape, launch._replace(shared_bytes=_padded(24 * job.size * launch.threads[1]))


@lru_cache(maxsize=256)
def haralick(
    job: Labelling, offsets: Offsets, limits: Limits
) -> tuple[Shape, Launch, int, tuple[int, ...]] | None:
    """Also the pitch of the labels' rows and each offset's shift; None if a tile does not fit."""
    height, width = job.labels
    inside = [abs(dy) < height and abs(dx) < width for dy, dx in offsets]
    spare = max((abs(dx) for (_, dx), ok in zip(offsets, inside, strict=True) if ok), default=0)
    pitch = _up(width + spare, STRIP) * STRIP
    area = height * pitch
    side = job.size + 1
    cells = side * (side | 1) if job.size <= MOST_SQUARE else PITCH * job.size
    shared = job.packed_bytes + 2 * area + _padded(4 * (cells + 4 * job.size))
    shared += 24 * THREADS // WARP
    if height * width >= 2**16 or shared > limits.shared_bytes:
        return None
    threads = min(THREADS, max(WARP, _power_above(max(area // 32, job.size))))
    run = _up(height, max(1, threads // _up(width, STRIP if job.packed_bytes else 1)))
    shifts = tuple(
        abs(dy * pitch + dx) if ok else area for (dy, dx), ok in zip(offsets, inside, strict=True)
    )
    return job.cut(height, width, run), Launch(job.shape[0], (threads, 1), shared), pitch, shifts


def cooccurrence(
    shape: tuple[int, int, int], offsets: int, cells: Cells, limits: Limits
) -> tuple[Pairs, Launch]:
    tiles, height, width = shape
    area, room = height * width, _padded(4 * cells.count)
    shared = room <= limits.shared_bytes and cells.count <= 4 * area
    stretches = _up(area, max(2**14, 8 * cells.count * shared))
    threads = min(THREADS, max(WARP, _power_above(area // 8)))
    layout = int(cells.symmetric), cells.count
    pairs = Pairs(
        height, width, cells.levels, offsets, *layout, _up(area, stretches), stretches, shared
    )
    return pairs, Launch(tiles * offsets * stretches, (threads, 1), room * shared)


def sliding(slide: Slide, each: int, limits: Limits) -> tuple[Slide, Launch]:
    """Sets the stretch, for threads whose histograms take so many bytes each.

    With no shared memory, the histograms need room in global memory.
    """
    shared = WARP * each <= limits.shared_bytes // 2
    threads = min(128, _power_below(limits.shared_bytes // 2 // max(each, 1))) if shared else 64
    # Enough threads to fill the card, each with enough windows to pay for its first one.
    wanted, line = (
        min(limits.processors * 1024, 2**30 // max(each, 1)),
        slide.columns * slide.offsets,
    )
    stretch = max(_up(2 * slide.tall, slide.down), _up(slide.rows, max(1, wanted // line)))
    blocks = _up(line * _up(slide.rows, stretch), threads)
    launch = Launch(blocks, (threads, 1), _padded(threads * each) * shared)
    return slide._replace(stretch=stretch), launch


def matrix_sums(matrices: int, cells: Cells) -> Launch:
    threads = min(THREADS, max(WARP, _power_above(cells.count // 16)))
    return Launch(matrices, (threads, 1), 8 * THREADS // WARP + _padded(40 * cells.levels))


def fractions(rows: int, size: int) -> tuple[int, Launch]:
    """Also the lanes that share a row."""
    lanes = min(WARP, _power_above(size // 2))
    return lanes, each(rows * lanes)


def boxes(shape: tuple[int, int, int], size: int, step: int) -> tuple[Boxes, Launch]:
    outer, length, inner = shape
    windows, stretch = (length - size) // step + 1, _up(size, step)
    launch = each(outer * _up(windows, stretch) * inner)
    return Boxes(*shape, size, step, windows, stretch), launch


def _up(count: int, step: int) -> int:
    return -(-count // step)


def _padded(size: int) -> int:
    return _up(size, 16) * 16


def _power_above(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def _power_below(number: int) -> int:
    return 1 << number.bit_length() - 1
