"""Counting the families on a card: a fixed list of launches for any number of tiles or objects."""

from typing import Any

import numpy as np

from gputex.backends import sums
from gputex.backends.block import Block, working_type
from gputex.backends.cells import layout as cell_layout
from gputex.backends.cuda.card import Card
from gputex.backends.cuda.plans import families as plan
from gputex.backends.cuda.plans.families import Frame, Layout, Sizes
from gputex.backends.cuda.plans.launch import THREADS, WARP, Launch
from gputex.backends.cuda.source import c_type
from gputex.backends.families import (
    HISTOGRAM_SUMS,
    SIZE_FAMILIES,
    SIZE_SUMS,
    STATISTICS,
    TONE_SUMS,
    Requests,
    Scales,
    concatenated,
    directions,
)
from gputex.core.arrays import Array, to_host
from gputex.patterns.rules import Bins

_REDUCED = {
    "pairs": sums.KERNEL_SUMS,
    **dict.fromkeys(SIZE_FAMILIES, SIZE_SUMS),
    "tones": TONE_SUMS,
    "levels": HISTOGRAM_SUMS,
}
"""What ``family_sums.cu`` writes, in the order of its outputs."""
_BLOCK_SUMS_BYTES = 8 * THREADS // WARP
_SELECTION_BYTES = 14 * (4 * 256 + 8)


def family_sums(card: Card, block: Block, bins: Bins, requests: Requests) -> dict[str, sums.Sums]:
    """The host waits only if the bins depend on each unit's own values."""
    job = _Job(card, block)
    ends = np.zeros((2, len(job.sides))) if bins.is_fixed else job.extents()
    scales, voxels = Scales.of(bins, block, *ends), job.sides.prod(1)
    own_sides = job.sides[:, -job.ndim :]
    bounds = map(int, (voxels.max(), own_sides.max(), own_sides.min(1).max()))
    laid, sizes = plan.lay_out(requests, int(scales.tops.max()), job.ndim, *bounds)
    costs = 4 * laid.words + 8 * laid.wides + plan.VOXEL_BYTES * voxels
    return concatenated(
        [
            job.count(some, bins.size, scales.take(some), requests, laid, sizes)
            for some in plan.shares(costs, card.memory // 16)
        ]
    )


class _Job:
    """A block's arrays as the kernels take them, and its tiles or objects as boxes."""

    def __init__(self, card: Card, block: Block) -> None:
        self.card, self.xp, self.ndim = card, card.cupy, block.pixels.ndim - 1
        dtype, (count, *shape) = block.pixels.dtype, block.pixels.shape
        sides = block.objects.sizes if block.objects else np.tile(shape, (count, 1))
        if sides.prod(1).max() > plan.MOST_VOXELS:
            raise ValueError(
                f"a GPU takes regions of up to {plan.MOST_VOXELS:,} pixels; use the device cpu."
            )
        self.pixels = self.xp.ascontiguousarray(
            block.pixels, dtype if dtype == np.int16 else working_type(dtype)
        )
        self.mask, self.outline = (
            None if each is None else self.xp.ascontiguousarray(each)
            for each in (block.mask, block.outline)
        )
        self.variant, self.plane = c_type(self.pixels.dtype), shape[-2:]
        if block.objects:
            regions, self.ids, corners, *_ = block.objects
            self.regions = self.xp.ascontiguousarray(regions)
            self.starts = np.ravel_multi_index(tuple(corners.T), shape)
        else:
            self.regions, self.ids = None, np.zeros(count, int)
            self.starts = np.arange(count) * sides.prod(1)
        self.sides = np.pad(sides, ((0, 0), (3 - self.ndim, 0)), constant_values=1)

    def _boxes(self, some: slice) -> tuple[Launch, list[Any], int]:
        """A block for each chunk, the arguments that every kernel starts with, and the voxels."""
        table, voxels, blocks = plan.box_table(self.starts[some], self.ids[some], self.sides[some])
        arguments = [self.xp.asarray(table, order="C"), Frame(len(table), *self.plane)]
        return Launch(blocks, (THREADS, 1), 0), arguments, voxels

    def extents(self) -> np.ndarray:
        """``(2, units)`` on the host: the least and greatest finite values, or 0 and 0."""
        chunks, boxes, _ = self._boxes(slice(None))
        out = self.xp.zeros((len(self.sides), 2), np.uint64)
        inputs = self.pixels, self.regions, self.mask
        self.card.launch("extents", self.variant, chunks, *boxes, *inputs, out)
        least, most = to_host(out).T
        ranks, sign = np.array([~least, most]), np.uint64(1 << 63)
        return np.where(most, np.where(ranks & sign, ranks ^ sign, ~ranks).view(np.float64), 0)

    def count(
        self,
        some: slice,
        bins: int,
        scales: Scales,
        requests: Requests,
        laid: Layout,
        sizes: dict[str, Sizes],
    ) -> dict[str, sums.Sums]:
        xp, launch, wanted = self.xp, self.card.launch, {each.family: each for each in requests}
        chunks, boxes, voxels = self._boxes(some)
        units, ends = len(scales.tops), xp.asarray(np.column_stack(scales), np.float64, "C")
        levels = xp.empty(voxels, np.uint16)
        areas = xp.zeros(voxels, np.uint32) if "zones" in wanted else None
        depths = xp.empty(voxels, np.uint32) if "distances" in wanted else None
        parents = xp.empty(voxels, np.uint32) if wanted.keys() & {"zones", "distances"} else None
        counters = (
            xp.zeros((units, laid.words), np.uint32),
            xp.zeros(units * laid.wides + 1, np.uint64),
        )

        inputs = self.pixels, self.regions, self.mask, self.outline, ends, bins
        launch("quantise", self.variant, chunks, *boxes, *inputs, levels, parents, depths)
        offsets = wanted["pairs"].offsets(self.ndim) if "pairs" in wanted else ()
        steps = self.card.constant(_in_three_axes, directions(self.ndim) + offsets)
        along = laid, sizes["runs"], sizes["dependences"]
        launch("neighbours", "", chunks, *boxes, levels, steps, *along, parents, *counters)
        for axis in range(3 - self.ndim, 3) if depths is not None else ():
            launch("distances", "", chunks, *boxes, axis, depths)
        for is_second in (False, True) if parents is not None else ():
            zones = laid, sizes["zones"], sizes["distances"], parents, areas, depths
            launch("zones", "", chunks, *boxes, levels, is_second, *zones, *counters)

        outs = {
            family: xp.empty((len(names), units, wanted[family].matrices(self.ndim)))
            for family, names in _REDUCED.items()
            if family in wanted
        }
        jobs = sum(out.shape[2] for out in outs.values())
        threads = min(THREADS, -(-laid.levels // WARP) * WARP)
        blocks = Launch(units * jobs, (threads, 1), _BLOCK_SUMS_BYTES + 16 * -(-laid.levels // 2))
        shapes = units, jobs, laid, *sizes.values()
        launch("family_sums", "", blocks, *shapes, ends, *counters, *map(outs.get, _REDUCED))
        found = {family: _named(_REDUCED[family], out) for family, out in outs.items()}
        if "values" in wanted:
            both = [xp.empty((len(STATISTICS), units, 1)) for _ in range(2)]
            blocks = Launch(2 * units, (THREADS, 1), _BLOCK_SUMS_BYTES + _SELECTION_BYTES)
            launch("statistics", self.variant, blocks, *boxes, self.pixels, levels, *both)
            found["values"] = _named(STATISTICS, both[0])
            found["levels"] |= _named(STATISTICS, both[1])
        if "pairs" in wanted and "c_singular" in wanted["pairs"].sums:
            found["pairs"]["c_singular"] = xp.asarray(_second_singular(counters[0], laid))
        return found


def _named(names: tuple[str, ...], out: Array) -> sums.Sums:
    return {name: out[k] for k, name in enumerate(names)}


def _in_three_axes(steps: tuple[tuple[int, ...], ...]) -> np.ndarray:
    return np.array([(0, *step)[-3:] for step in steps], np.int32)


def _second_singular(words: Array, laid: Layout) -> np.ndarray:
    """On the host, whose libraries have the decomposition."""
    stop, cells = laid.pairs + laid.pair_matrices * laid.levels**2, cell_layout(laid.levels, True)
    squares = to_host(words[:, laid.pairs : stop]).reshape(-1, laid.levels, laid.levels)
    squares = squares + np.triu(squares, 1).swapaxes(1, 2)
    return sums.second_singular(squares[:, *cells.labels.T], cells).reshape(len(words), -1)
