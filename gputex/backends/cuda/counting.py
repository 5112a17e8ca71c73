"""Counting on a card: choosing a kernel's variant, planning its launch and packing arguments."""

import math
from collections.abc import Callable, Collection, Hashable, Iterator

import numpy as np

from gputex.backends import sums, tile_stats
from gputex.backends.block import Block, Objects, Piece
from gputex.backends.cells import Cells, Offsets
from gputex.backends.counting import Counting, Orders, Result
from gputex.backends.cuda import families, maps, plan
from gputex.backends.cuda.card import Card
from gputex.backends.cuda.prepared import Inputs, Prepared
from gputex.backends.cuda.source import c_type
from gputex.backends.families import Requests
from gputex.backends.grid import Windows
from gputex.core.arrays import Array
from gputex.patterns import rules

_MATRIX_SUMS = (*sums.KERNEL_SUMS, "x1", "x2", "y2", "y_logs")


class CudaCounting(Counting):
    batch_bytes = 2**28
    piece_pixels = 2**25
    takes_objects = slides_pairs = True

    def __init__(self, card: Card) -> None:
        self.card, self.xp = card, card.cupy

    def over_pieces(
        self, block: Block, reach: int, function: Callable[[Piece], Result]
    ) -> Iterator[tuple[Piece, Result]]:
        return ((piece, function(piece)) for piece in block.pieces(reach, self.piece_pixels))

    def _inputs(self, ready: Prepared, rule: rules.Rule) -> Inputs:
        if isinstance(rule, rules.Bins) and rule.needs_tile:
            return ready.inputs(rule)._replace(limits=tile_stats.limits(self, ready.block, rule))
        return ready.inputs(rule)

    def constant(self, make: Callable[..., np.ndarray], *arguments: Hashable) -> Array:
        return self.card.constant(make, *arguments)

    def extent(self, block: Block) -> tuple[Array, Array]:
        low, high = Prepared(self.card, block).ends()
        return low, high

    def labels(self, block: Block, rule: rules.Rule, dtype: np.dtype) -> Array:
        ready = Prepared(self.card, block)
        variant, job = ready.variant(rule)
        self.card.load("labels", variant)  # before CuPy's own kernels, so that a wait is announced
        inputs = self._inputs(ready, rule)
        written = dtype if dtype.itemsize <= 2 or isinstance(rule, rules.Circle) else np.dtype("u2")
        shape, launch = plan.labels(job, written.itemsize, self.card.limits)
        out = self.xp.empty(block.shape(rule.reach), written)
        if block.objects:
            out.fill(rule.size)
        last = np.uint32(rule.size - 1)
        self.card.launch("labels", variant, launch, *inputs, shape, last, written.itemsize, out)
        return out.astype(dtype, copy=False)

    def labelled(self, block: Block, rule: rules.Rule) -> Block:
        if not (objects := block.objects):
            return super().labelled(block, rule)
        labels, reach = self.labels(block, rule, rule.label_type(masked=True)), rule.reach
        (_, height, width), outline = labels.shape, block.outline
        if outline is not None:
            outline = Prepared(self.card, block).eroded(outline, reach)[:, :height, :width]
        regions = objects.regions[reach : reach + height, reach : reach + width]
        corners = np.minimum(objects.corners, [height - 1, width - 1])
        sizes = np.maximum(objects.sizes - 2 * reach, 1)
        objects = Objects(regions, objects.ids, corners, sizes, objects.areas)
        return Block(labels, labels < rule.size, outline, objects=objects)

    def histogram(self, block: Block, rule: rules.Rule) -> Array:
        ready = Prepared(self.card, block)
        variant, job = ready.variant(rule)
        self.card.load("histogram", variant)
        inputs = self._inputs(ready, rule)
        shape, launch, copies = plan.histogram(job, self.card.limits)
        is_whole = not block.objects and (shape.patch_rows, shape.patch_columns) == job.labels
        make = self.xp.empty if copies and is_whole else self.xp.zeros
        out = make((shape.units, rule.size), np.int64)
        self.card.launch("histogram", variant, launch, *inputs, shape, copies, _unsigned(out))
        return out

    def fractions(self, counts: Array, parts: int, out: Array) -> None:
        counts, (rows, size) = self.xp.ascontiguousarray(counts), out.shape
        counts = counts.view(f"u{counts.itemsize}")
        lanes, launch = plan.fractions(rows, size)
        arguments = counts, rows, size, parts, lanes, *self.card.rows_of(out)
        self.card.launch("fractions", c_type(counts.dtype), launch, *arguments)

    def pair_counts(self, block: Block, rule: rules.Rule, offsets: Offsets, cells: Cells) -> Array:
        may_lack_data = block.mask is not None or block.pixels.dtype.kind == "f"
        labels = self.labels(block, rule, rule.label_type(may_lack_data))
        pairs, launch = plan.cooccurrence(labels.shape, len(offsets), cells, self.card.limits)
        out = self.xp.zeros((len(labels), len(offsets), cells.count), np.int64)
        steps = self.card.constant(np.int32, offsets)
        variant = c_type(labels.dtype)
        self.card.launch("cooccurrence", variant, launch, labels, pairs, steps, _unsigned(out))
        return out

    def pair_sums(
        self,
        block: Block,
        rule: rules.Rule,
        offsets: Offsets,
        cells: Cells,
        wanted: Collection[str],
    ) -> sums.Sums:
        fused, ready = None, Prepared(self.card, block)
        is_square = not isinstance(rule, rules.Circle | rules.Joint)
        if cells.symmetric and is_square and "c_singular" not in wanted:
            variant, job = ready.variant(rule)
            fused = plan.haralick(job, offsets, self.card.limits)
        if not fused:
            return self.sums_through_counts(block, rule, offsets, cells, wanted)
        shape, launch, pitch, shifts = fused
        out = self.xp.empty((len(sums.KERNEL_SUMS), shape.tiles, len(offsets)), np.float64)
        self.card.launch(
            "haralick",
            variant,
            launch,
            *self._inputs(ready, rule),
            shape,
            pitch,
            self.card.constant(np.int32, shifts),
            len(offsets),
            "x_logs" in wanted,
            self.card.constant(sums.log_table, 17),
            self.card.constant(_weights, rule.size),
            out,
        )
        return {name: out[sums.KERNEL_SUMS.index(name)] for name in wanted}

    def matrix_sums(
        self, counts: Array, cells: Cells, wanted: Collection[str], orders: Orders | None = None
    ) -> sums.Sums:
        if "c_singular" in wanted:
            return super().matrix_sums(counts, cells, wanted, orders)
        labels = self.card.constant(_cell_labels, cells, orders)
        out = self.xp.empty((len(_MATRIX_SUMS), len(counts), len(labels)))
        self.card.launch(
            "matrix_sums",
            "",
            plan.matrix_sums(len(counts) * len(labels), cells),
            _unsigned(self.xp.ascontiguousarray(counts, np.int64)),
            labels,
            *labels.shape[:2],
            cells.levels,
            bool(cells.symmetric),
            self.card.constant(_weights, cells.levels),
            out,
        )
        return {name: out[_MATRIX_SUMS.index(name)] for name in wanted}

    def family_sums(
        self, block: Block, bins: rules.Bins, requests: Requests
    ) -> dict[str, sums.Sums]:
        return families.family_sums(self.card, block, bins, requests)

    def variances(self, block: Block, rule: rules.Circle, scale: Array) -> Array:
        ready = Prepared(self.card, block)
        shape, launch = plan.variances(ready.variant(rule)[1])
        inputs, out = ready.inputs(rule), self.xp.zeros((shape.units, 3, rule.size), np.int64)
        variant = c_type(inputs.pixels.dtype)
        self.card.launch("variances", variant, launch, *inputs, shape, scale, _unsigned(out))
        return out

    def median(self, pixels: Array, window: int) -> Array:
        inner = slice(window // 2, -(window // 2))
        return Prepared(self.card, Block(pixels)).median(window)[:, inner, inner]

    def box_sums(self, values: Array, windows: Windows) -> Array:
        values = self.xp.ascontiguousarray(values)
        for axis, size, step in zip((0, 1), *windows, strict=True):
            front, (length, *back) = values.shape[:axis], values.shape[axis:]
            boxes, launch = plan.boxes((math.prod(front), length, math.prod(back)), size, step)
            out = self.xp.empty((*front, boxes.windows, *back), values.dtype)
            self.card.launch("boxes", c_type(values.dtype), launch, values, boxes, out)
            values = out
        return values

    def window_sums(
        self,
        labels: Array,
        offsets: Offsets,
        cells: Cells,
        windows: Windows,
        wanted: Collection[str],
    ) -> sums.Sums:
        return maps.window_sums(self.card, labels, offsets, cells, windows, wanted)


def _unsigned(counts: Array) -> Array:
    """CUDA adds only unsigned 64-bit integers atomically."""
    return counts.view(np.uint64)


def _cell_labels(cells: Cells, orders: Orders | None) -> np.ndarray:
    """``(matrices, cells, 2)``: the two labels of each count."""
    labels = cells.labels[np.argsort(orders(), axis=1)] if orders else cells.labels[None]
    return labels.astype(np.uint16)


def _weights(levels: int) -> np.ndarray:
    return np.array(list(sums.difference_weights(levels).values()))
