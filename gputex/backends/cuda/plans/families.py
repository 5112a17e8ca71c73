"""Where the families' kernels count: pure functions of the boxes' sizes and of what is wanted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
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
    padded,
)
from gputex.backends.families import SIZE_FAMILIES, Requests, directions

CHUNK = 4 * THREADS
"""The voxels that a block takes, if there are enough to fill the card."""
MOST_VOXELS = 2**28
"""In one box, so that the pairs of 13 directions fit a 32-bit counter."""
MOST_COUNTS = 2**31 - 1
"""The most counts of either width for one unit, so that an ``int`` can index them."""
VOXEL_BYTES = 14
"""A level, a parent, an area and a depth."""
SPARE_BYTES = 2**24
"""The unused counts that cost about as much as the launches of one more group of units."""
PASS_COUNTS = 14 * 256
"""The counts of one of the passes in which ``statistics.cu`` finds a byte of the percentiles."""
PASS_SUMS = 5
"""The sums of one of its two passes that add up."""
_TONE_COLUMNS = 27
_BLOCK_SUMS_BYTES = 8 * THREADS // WARP
_MANY_SUMS_BYTES = 16 * _BLOCK_SUMS_BYTES
_MOST_SORTED = 2048  # items of a list, in shared memory
_MOST_UNSHARED = 8192  # voxels for which the statistics' further launches would not pay

VARIANTS = {
    "extents": [*PIXEL_TYPES, "i16"],
    "quantise": [*PIXEL_TYPES, "i16"],
    "statistics": [*PIXEL_TYPES, "i16"],
    "neighbours": [""],
    "distances": [""],
    "zones": [""],
    "family_sums": [""],
}


# The next three are the kernels' structs of the same names.


class Frame(NamedTuple):
    units: int
    height: int
    width: int


class CountsLayout(NamedTuple):
    levels: int
    directions: int
    counts32: int
    counts64: int
    pairs: int
    pair_matrices: int
    pair_distances: int
    has_tones: int

    @property
    def nbytes(self) -> int:
        """The size of one unit's counts."""
        return 4 * self.counts32 + 8 * self.counts64


class Sizes(NamedTuple):
    matrices: int = 0
    start: int = 0
    columns: int = 0
    list: int = 0
    capacity: int = 0


class Bounds(NamedTuple):
    """The measures that size a unit's matrices, or the greatest of each among several units."""

    levels: int
    voxels: int
    longest: int
    """The longest side of the box."""
    thickness: int
    """The shortest side of the box."""


class UnitGroup(NamedTuple):
    """Units that share their launches, and the layout of each one's counts."""

    units: np.ndarray
    layout: CountsLayout
    sizes: dict[str, Sizes]


@dataclass
class _Group:
    """Units whose matrices are of about the same size."""

    units: np.ndarray
    bounds: Bounds
    needed_bytes: int
    """What their counts would take if only like units shared a layout."""


def chunk_size(voxels: np.ndarray, limits: Limits) -> int:
    """Return the voxels that a block takes: one for each thread, if there are few in all."""
    return THREADS if voxels.sum() < 8 * limits.processors * CHUNK else CHUNK


def box_table(
    units: np.ndarray, starts: np.ndarray, ids: np.ndarray, sides: np.ndarray, chunk: int
) -> tuple[np.ndarray, int]:
    """Return the table of ``units.cuh`` for some of the ``(boxes, 3)`` sides, and its blocks."""
    voxels = sides[units].prod(1)
    blocks = -(-voxels // chunk)
    firsts = voxels.cumsum() - voxels, blocks.cumsum() - blocks
    columns = *firsts, np.full(len(units), chunk), units, starts[units], ids[units], sides[units]
    return np.column_stack(columns).astype(np.int64), int(blocks.sum())


@lru_cache(maxsize=1024)
def lay_out(requests: Requests, ndim: int, bounds: Bounds) -> tuple[CountsLayout, dict[str, Sizes]]:
    """Return where the matrices of a unit within these bounds are counted.

    Sizes past a matrix's columns go in a list, which is short because each takes so many voxels.
    """
    levels, voxels = bounds.levels, bounds.voxels
    wanted, turns = {request.family: request for request in requests}, len(directions(ndim))
    pairs, has_tones = wanted.get("pairs"), int("tones" in wanted)
    pair_matrices, distances = (pairs.matrices(ndim), len(pairs.distances)) if pairs else (0, 0)
    counts32, counts64 = levels + pair_matrices * levels**2, has_tones * levels * _TONE_COLUMNS
    greatest = {
        "runs": bounds.longest,
        "zones": voxels,
        "distances": (bounds.thickness + 1) // 2,
        "dependences": 3**ndim,
    }
    balanced = max(16, math.isqrt(voxels // levels))  # as many cells as the list has items
    sizes = dict.fromkeys(SIZE_FAMILIES, Sizes())
    for family in filter(wanted.__contains__, SIZE_FAMILIES):
        matrices, columns, capacity = wanted[family].matrices(ndim), greatest[family], 0
        if family in ("runs", "zones") and balanced < columns:
            merged = turns // matrices if family == "runs" else 1
            columns, capacity = balanced, voxels // (balanced + 1) * merged
        sizes[family] = Sizes(matrices, counts32, columns, counts64, capacity)
        counts32 += matrices * columns * levels
        counts64 += matrices * (1 + capacity)
    layout = CountsLayout(
        levels, turns, counts32, counts64, levels, pair_matrices, distances, has_tones
    )
    return layout, sizes


def batches(
    requests: Requests, sides: np.ndarray, levels: np.ndarray, budget: int
) -> list[UnitGroup]:
    """Return the batches that count units with these ``(units, ndim)`` sides and numbers of levels.

    A batch takes about ``budget`` bytes at most, unless one unit needs more. Its units all get the
    largest one's matrices, so units that differ much go in different batches.
    """
    voxels, ndim = sides.prod(1), sides.shape[1]
    measures = np.column_stack([levels, voxels, sides.max(1), sides.min(1)])
    found = []
    for group in _groups(requests, ndim, measures):
        layout, sizes = lay_out(requests, ndim, group.bounds)
        if max(layout.counts32, layout.counts64) > MOST_COUNTS:
            raise MemoryError("a GPU takes up to 8 GB of matrices for one region")
        costs = layout.nbytes + VOXEL_BYTES * voxels[group.units]
        cuts = np.flatnonzero(np.diff((costs.cumsum() - costs) // budget)) + 1
        found += [UnitGroup(units, layout, sizes) for units in np.split(group.units, cuts)]
    return found


def _groups(requests: Requests, ndim: int, measures: np.ndarray) -> list[_Group]:
    """Return a few groups, in each of which one layout takes at most twice what is needed.

    ``measures`` has the fields of :class:`Bounds` for each unit. A group may also leave
    ``SPARE_BYTES`` unused.
    """

    def nbytes(units: int, bounds: Bounds) -> int:
        return units * lay_out(requests, ndim, bounds)[0].nbytes

    kinds = []
    for units in _alike(measures):
        bounds = Bounds(*measures[units].max(0).tolist())
        kinds.append(_Group(units, bounds, nbytes(len(units), bounds)))
    groups: list[_Group] = []
    for kind in sorted(kinds, key=lambda kind: nbytes(1, kind.bounds)):
        for group in groups:
            bounds = Bounds(*map(max, group.bounds, kind.bounds))
            needed = group.needed_bytes + kind.needed_bytes
            if nbytes(len(group.units) + len(kind.units), bounds) <= 2 * needed + SPARE_BYTES:
                group.units = np.concatenate([group.units, kind.units])
                group.bounds, group.needed_bytes = bounds, needed
                break
        else:
            groups.append(kind)
    return groups


def _alike(measures: np.ndarray) -> list[np.ndarray]:
    """Return the units in sets, within which each measure differs by less than a factor of two."""
    bit_lengths = np.frexp(measures)[1]
    keys = bit_lengths @ 32 ** np.arange(measures.shape[1])
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def tally_bytes(layout: CountsLayout) -> int:
    """Return the shared memory of ``neighbours.cu``: two counts for each level."""
    return 2 * padded(4 * layout.levels)


def reduction(batch: UnitGroup, jobs: int, limits: Limits) -> tuple[Launch, int]:
    """Return the launch of ``family_sums.cu``, and the items that it can sort in shared memory."""
    levels, blocks = batch.layout.levels, len(batch.units) * jobs
    columns = max(sizes.columns for sizes in batch.sizes.values())
    warps = divide_up(max(levels, levels * columns // 64), WARP)
    threads = THREADS if blocks <= 2 * limits.processors else min(THREADS, warps * WARP)
    capacity = max(sizes.capacity for sizes in batch.sizes.values())
    sorted_items = min(capacity, _MOST_SORTED * threads // THREADS)
    of_sizes = padded(4 * levels) + padded(8 * sorted_items)
    shared = _BLOCK_SUMS_BYTES + _MANY_SUMS_BYTES
    shared += padded(4 * levels) + max(of_sizes, padded(8 * levels))
    return Launch(blocks, (threads, 1), shared), sorted_items


class Shares(NamedTuple):
    """How the blocks of ``statistics.cu`` share the units."""

    table: np.ndarray
    """``(blocks, 4)``: the kernel's ``Share`` for each block. Those that share a unit are first."""
    shared_units: int
    sharing_blocks: int
    threads: int

    def launches(self, itemsize: int) -> Iterator[Launch]:
        """Yield one launch of all blocks, and then those that only shared units need."""
        shared_bytes = _MANY_SUMS_BYTES + 4 * PASS_COUNTS
        yield Launch(len(self.table), (self.threads, 1), shared_bytes)
        if self.shared_units:
            for _ in range(itemsize + 2):
                yield Launch(self.sharing_blocks, (self.threads, 1), shared_bytes)


def shares(voxels: np.ndarray, limits: Limits) -> Shares:
    """Return a block for each unit, or several for one that would keep the card waiting."""
    fair = max(2 * CHUNK, divide_up(int(voxels.sum()), 3 * limits.processors))
    parts = np.where(voxels > _MOST_UNSHARED, -(-voxels // fair), 1)
    order = np.argsort(parts == 1, kind="stable")
    parts = parts[order]
    slots = np.repeat(np.arange(len(parts)), parts)
    part = np.arange(len(slots)) - (parts.cumsum() - parts)[slots]
    table = np.column_stack([order[slots], part, parts[slots], slots]).astype(np.int32)
    threads = THREADS if voxels.max() > 2 * CHUNK else THREADS // 4
    return Shares(table, int((parts > 1).sum()), int(parts[parts > 1].sum()), threads)
