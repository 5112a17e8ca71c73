"""Where the families' kernels count: pure functions of the boxes' sizes and of what is wanted."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gputex.backends.cuda.plans.launch import PIXEL_TYPES
from gputex.backends.families import SIZE_FAMILIES, Requests, directions

CHUNK = 1024
"""The voxels that a block takes."""
MOST_VOXELS = 2**28
"""In one box, so that the pairs of 13 directions fit a 32-bit counter."""
VOXEL_BYTES = 14
"""A level, a parent, an area and a depth."""
_TONE_COLUMNS = 27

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


class Layout(NamedTuple):
    levels: int
    directions: int
    words: int
    wides: int
    pairs: int
    pair_matrices: int
    offsets: int
    has_tones: int


class Sizes(NamedTuple):
    matrices: int = 0
    start: int = 0
    columns: int = 0
    list: int = 0
    room: int = 0


def box_table(
    starts: np.ndarray, ids: np.ndarray, sides: np.ndarray
) -> tuple[np.ndarray, int, int]:
    """The table of ``units.cuh`` for boxes of ``(units, 3)`` sides; their voxels; their blocks."""
    voxels = sides.prod(1)
    blocks = -(-voxels // CHUNK)
    columns = [voxels.cumsum() - voxels, blocks.cumsum() - blocks, starts, ids, sides]
    return np.column_stack(columns).astype(np.int64), int(voxels.sum()), int(blocks.sum())


@lru_cache(maxsize=256)
def lay_out(
    requests: Requests, levels: int, ndim: int, voxels: int, longest: int, thickest: int
) -> tuple[Layout, dict[str, Sizes]]:
    """For boxes of up to so many voxels, whose longest and shortest sides are up to so long.

    Sizes past a matrix's columns go in a list, which is short because each takes so many voxels.
    """
    wanted, turns = {request.family: request for request in requests}, len(directions(ndim))
    pairs, has_tones = wanted.get("pairs"), int("tones" in wanted)
    matrices, offsets = (pairs.matrices(ndim), len(pairs.offsets(ndim))) if pairs else (0, 0)
    words, wides = levels + matrices * levels**2, has_tones * levels * _TONE_COLUMNS
    most = {"runs": longest, "zones": voxels}
    most |= {"distances": (thickest + 1) // 2, "dependences": 3**ndim}
    sizes = dict.fromkeys(SIZE_FAMILIES, Sizes())
    for family in filter(wanted.__contains__, SIZE_FAMILIES):
        count, columns, room = wanted[family].matrices(ndim), most[family], 0
        if (
            family in ("runs", "zones")
            and (fair := max(16, math.isqrt(voxels // levels))) < columns
        ):
            columns, room = fair, voxels // (fair + 1) * (turns // count if family == "runs" else 1)
        sizes[family] = Sizes(count, words, columns, wides, room)
        words, wides = words + count * columns * levels, wides + count * (1 + room)
    if max(words, wides) >= 2**31:
        raise ValueError("a GPU takes up to 8 GB of matrices for one region; use the device cpu.")
    return Layout(levels, turns, words, wides, levels, matrices, offsets, has_tones), sizes


def shares(costs: np.ndarray, budget: int) -> list[slice]:
    """The units in runs that each cost about so much, and hold at least one."""
    cuts = np.flatnonzero(np.diff((costs.cumsum() - costs) // budget)) + 1
    return list(map(slice, [0, *cuts.tolist()], [*cuts.tolist(), len(costs)]))
