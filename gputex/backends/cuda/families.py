"""Counting the families on a card: a fixed list of launches for any number of tiles or objects."""

import numpy as np

from gputex.backends import sums
from gputex.backends.block import Block, working_type
from gputex.backends.cells import layout as cell_layout
from gputex.backends.cuda.card import Card
from gputex.backends.cuda.plans import families as plan
from gputex.backends.cuda.plans.families import CountsLayout, Frame, UnitGroup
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
)
from gputex.core.arrays import Array, to_host
from gputex.patterns.rules import Bins

_REDUCED = {
    "pairs": ("pairs", sums.KERNEL_SUMS),
    **{family: (family, SIZE_SUMS) for family in SIZE_FAMILIES},
    "tones": ("tones", TONE_SUMS),
    "histogram": ("levels", HISTOGRAM_SUMS),
    "levels": ("levels", STATISTICS),
}
"""The outputs of ``family_sums.cu`` in order, each with its family and the names of its sums."""
_OUTPUTS = _REDUCED | {"values": ("values", STATISTICS)}


def family_sums(card: Card, block: Block, bins: Bins, requests: Requests) -> dict[str, sums.Sums]:
    """Return each family's sums. The host waits only if the bins depend on a unit's own values."""
    units = _Units(card, block)
    ends = np.zeros((2, len(units.sides))) if bins.is_fixed else units.extents()
    scales = Scales.of(bins, block, *ends)
    batches = plan.batches(requests, units.sides[:, -units.ndim :], scales.tops, card.memory // 16)
    job = _Job(units, bins.size, scales, requests)
    for batch in batches:
        job.count(batch)
    return job.results()


class _Units:
    """A block's arrays as the kernels take them, and its tiles or objects as boxes."""

    def __init__(self, card: Card, block: Block) -> None:
        self.card, self.xp, self.ndim = card, card.cupy, block.pixels.ndim - 1
        dtype, (count, *shape) = block.pixels.dtype, block.pixels.shape
        sides = block.objects.sizes if block.objects else np.tile(shape, (count, 1))
        if sides.prod(1).max() > plan.MOST_VOXELS:
            raise MemoryError(f"a GPU takes regions of up to {plan.MOST_VOXELS:,} pixels")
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

    def boxes(self, units: np.ndarray, chunk: int) -> tuple[Launch, tuple[Array, Frame]]:
        """Return a block for each chunk of some units, and the kernels' first two arguments."""
        table, blocks = plan.box_table(units, self.starts, self.ids, self.sides, chunk)
        arguments = self.xp.asarray(table, order="C"), Frame(len(table), *self.plane)
        return Launch(blocks, (THREADS, 1), 0), arguments

    def extents(self) -> np.ndarray:
        """Return ``(2, units)`` on the host: the least and greatest finite values, or 0 and 0."""
        chunks, boxes = self.boxes(np.arange(len(self.sides)), plan.CHUNK)
        out = self.xp.zeros((len(self.sides), 2), np.uint64)
        inputs = self.pixels, self.regions, self.mask
        self.card.launch("extents", self.variant, chunks, *boxes, *inputs, out)
        least, most = to_host(out).T
        ranks, sign = np.array([~least, most]), np.uint64(1 << 63)
        return np.where(most, np.where(ranks & sign, ranks ^ sign, ~ranks).view(np.float64), 0)


class _Job:
    """The sums of all units, of which each batch fills in its own rows."""

    def __init__(self, units: _Units, bins: int, scales: Scales, requests: Requests) -> None:
        self.units, self.card, self.xp, self.bins = units, units.card, units.xp, bins
        self.wanted, self.rows = {each.family: each for each in requests}, len(units.sides)
        self.scales = self.xp.asarray(np.column_stack(scales), np.float64, "C")
        self.outputs = {
            output: self.xp.empty((len(names), self.rows, self.wanted[family].matrices(units.ndim)))
            for output, (family, names) in _OUTPUTS.items()
            if family in self.wanted
        }
        self.singular_values = None
        if "pairs" in self.wanted and "c_singular" in self.wanted["pairs"].sums:
            self.singular_values = np.empty(self.outputs["pairs"].shape[1:])

    def count(self, batch: UnitGroup) -> None:
        """Queue the launches for a batch."""
        xp, launch, units, wanted = self.xp, self.card.launch, self.units, self.wanted
        layout, sizes, voxels = batch.layout, batch.sizes, units.sides[batch.units].prod(1)
        chunks, boxes = units.boxes(batch.units, plan.chunk_size(voxels, self.card.limits))
        length = int(voxels.sum())
        levels = xp.empty(length, np.uint16)
        areas = xp.zeros(length, np.uint32) if "zones" in wanted else None
        depths = xp.empty(length, np.uint32) if "distances" in wanted else None
        parents = xp.empty(length, np.uint32) if wanted.keys() & {"zones", "distances"} else None
        counts32 = xp.zeros((len(voxels), layout.counts32), np.uint32)
        counters = counts32, xp.zeros(len(voxels) * layout.counts64 + 1, np.uint64)

        inputs = units.pixels, units.regions, units.mask, units.outline, self.scales, self.bins
        launch("quantise", units.variant, chunks, *boxes, *inputs, levels, parents, depths)
        distances = None
        if "pairs" in wanted:
            distances = self.card.constant(np.array, wanted["pairs"].distances, np.int32)
        along = distances, layout, sizes["runs"], sizes["dependences"]
        tallying = chunks._replace(shared_bytes=plan.tally_bytes(layout))
        launch("neighbours", "", tallying, *boxes, levels, *along, parents, *counters)
        if depths is not None:
            for axis in range(3 - units.ndim, 3):
                launch("distances", "", chunks._replace(threads=(WARP, 1)), *boxes, axis, depths)
        if parents is not None:
            zones = layout, sizes["zones"], sizes["distances"], parents, areas, depths
            for is_second in (False, True):
                launch("zones", "", chunks, *boxes, levels, is_second, *zones, *counters)

        self._reduce(batch, boxes[0], counters)
        if "values" in wanted:
            self._describe_values(voxels, boxes, levels)
        if self.singular_values is not None:
            self.singular_values[batch.units] = _second_singular(counts32, layout)

    def results(self) -> dict[str, sums.Sums]:
        """Return each family's sums, once all batches have been counted."""
        found: dict[str, sums.Sums] = {family: {} for family in self.wanted}
        for output, array in self.outputs.items():
            family, names = _OUTPUTS[output]
            found[family] |= {name: array[k] for k, name in enumerate(names)}
        if self.singular_values is not None:
            found["pairs"]["c_singular"] = self.xp.asarray(self.singular_values)
        return found

    def _reduce(self, batch: UnitGroup, table: Array, counters: tuple[Array, Array]) -> None:
        """Queue the sums of a batch's matrices."""
        outputs = [self.outputs.get(output) for output in _REDUCED]
        jobs = sum(output.shape[2] for output in outputs if output is not None)
        blocks, sorted_items = plan.reduction(batch, jobs, self.card.limits)
        shapes = self.rows, jobs, sorted_items, batch.layout, *batch.sizes.values()
        arrays = self.scales, *counters, *outputs
        self.card.launch("family_sums", "", blocks, table, *shapes, *arrays)

    def _describe_values(
        self, voxels: np.ndarray, boxes: tuple[Array, Frame], levels: Array
    ) -> None:
        """Queue the statistics of the values of a batch whose units have so many voxels."""
        xp, pixels, shares = self.xp, self.units.pixels, plan.shares(voxels, self.card.limits)
        inputs = *boxes, xp.asarray(shares.table, order="C"), pixels, levels
        unit_counts = searches = part_sums = None
        if shares.shared_units:
            passes = shares.shared_units, pixels.itemsize
            unit_counts = xp.zeros((*passes, plan.PASS_COUNTS), np.uint32)
            searches = xp.empty((*passes, WARP, 2), np.uint64)
            part_sums = xp.empty((2, plan.PASS_SUMS, shares.sharing_blocks))
        between = shares.sharing_blocks, unit_counts, searches, part_sums
        outputs = *between, self.rows, self.outputs["values"]
        for number, blocks in enumerate(shares.launches(pixels.itemsize)):
            self.card.launch("statistics", self.units.variant, blocks, *inputs, number, *outputs)


def _second_singular(counts32: Array, layout: CountsLayout) -> np.ndarray:
    """Return each pair matrix's second singular value. Only the host has the decomposition."""
    levels, cells = layout.levels, cell_layout(layout.levels, True)
    stop = layout.pairs + layout.pair_matrices * levels**2
    squares = to_host(counts32[:, layout.pairs : stop]).reshape(-1, levels, levels)
    squares = squares + np.triu(squares, 1).swapaxes(1, 2)
    return sums.second_singular(squares[:, *cells.labels.T], cells).reshape(len(counts32), -1)
