"""Counting on a card: choosing a kernel's variant, planning its launch and packing arguments."""

import math
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from gputex.arrays import Array
from gputex.backends import sums, tile_stats
from gputex.backends.block import Block, Piece
from gputex.backends.cells import Cells, Offsets
from gputex.backends.counting import Counting, Result
from gputex.backends.cuda import families, plan
from gputex.backends.cuda.card import Card
from gputex.backends.cuda.rules import Packing, pack
from gputex.backends.cuda.source import c_type
from gputex.backends.families import Requests
from gputex.backends.grid import Windows, log_gains
from gputex.patterns import rules

_pack = lru_cache(maxsize=256)(pack)


class CudaCounting(Counting):
    batch_bytes = 2**28
    piece_pixels = 2**25
    takes_objects = True

    def __init__(self, card: Card) -> None:
        self.card, self.xp = card, card.cupy

    def over_pieces(
        self, block: Block, reach: int, function: Callable[[Piece], Result]
    ) -> Iterator[tuple[Piece, Result]]:
        return ((piece, function(piece)) for piece in block.pieces(reach, self.piece_pixels))

    def _prepare(self, block: Block, rule: rules.Rule) -> tuple[str, plan.Labelling, list[Array]]:
        """The variant, the job to plan, and the arrays that every labelling kernel starts with."""
        pixels, valid = block.read(rule.reach)
        reach = rule.reach
        if isinstance(rule, rules.MedianRings):
            planes = [self.median(*cut) for cut in rule.inputs(pixels)]
            pixels, reach = self.xp.stack(planes), rule.taps.reach
        width = pixels.shape[-1] if isinstance(rule, rules.Circle | rules.Joint) else 0
        key = rule, pixels.dtype, valid is not None, width
        packing = _pack(*key)
        job = plan.Labelling(pixels.shape[-3:], reach, min(rule.size, 2**30), packing.packed_bytes)
        tables = [self.card.constant(_packed, name, *key) for name in Packing._fields[1:]]
        return packing.variant, job, [pixels, valid, *tables]

    def labels(self, block: Block, rule: rules.Rule, dtype: np.dtype) -> Array:
        variant, job, inputs = self._prepare(block, rule)
        self.card.load("labels", variant)  # before CuPy's own kernels, so that a wait is announced
        limits = tile_stats.limits(self, block, rule)
        written = rule.label_type(masked=False) if job.packed_bytes else dtype
        shape, launch = plan.labels(job, written.itemsize, self.card.limits)
        out = self.xp.empty(block.shape(rule.reach), written)
        last = np.uint32(rule.size - 1)
        self.card.launch(
            "labels", variant, launch, *inputs, limits, shape, last, written.itemsize, out
        )
        return out.astype(dtype, copy=False)

    def histogram(self, block: Block, rule: rules.Rule) -> Array:
        variant, job, inputs = self._prepare(block, rule)
        self.card.load("histogram", variant)
        shape, launch, copies = plan.histogram(job, self.card.limits)
        limits = tile_stats.limits(self, block, rule)
        is_written = copies and (shape.patch_rows, shape.patch_columns) == job.labels
        out = (self.xp.empty if is_written else self.xp.zeros)((shape.tiles, rule.size), np.int64)
        self.card.launch(
            "histogram", variant, launch, *inputs, limits, shape, copies, _unsigned(out)
        )
        return out

    def pair_counts(self, block: Block, rule: rules.Rule, offsets: Offsets, cells: Cells) -> Array:
        may_lack_data = block.mask is not None or block.pixels.dtype.kind == "f"
        labels = self.labels(block, rule, rule.label_type(may_lack_data))
        pairs, launch = plan.cooccurrence(labels.shape, len(offsets), cells, self.card.limits)
        out = self.xp.zeros((len(labels), len(offsets), cells.count), np.int64)
        steps = self.card.constant(_int32, offsets)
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
        fused = None
        is_square = not isinstance(rule, rules.Circle | rules.Joint)
        if cells.symmetric and is_square and "c_singular" not in wanted:
            variant, job, inputs = self._prepare(block, rule)
            fused = plan.haralick(job, offsets, self.card.limits)
        if not fused:
            return self.sums_through_counts(block, rule, offsets, cells, wanted)
        shape, launch, pitch, shifts = fused
        out = self.xp.empty((len(sums.KERNEL_SUMS), shape.tiles, len(offsets)), np.float64)
        self.card.launch(
            "haralick",
            variant,
            launch,
            *inputs,
            tile_stats.limits(self, block, rule),
            shape,
            pitch,
            self.card.constant(_int32, shifts),
            len(offsets),
            "x_logs" in wanted,
            self.card.constant(sums.log_table, 17),
            self.card.constant(_weights, rule.size),
            out,
        )
        return {name: out[sums.KERNEL_SUMS.index(name)] for name in wanted}

    def family_sums(
        self, block: Block, bins: rules.Bins, requests: Requests
    ) -> dict[str, sums.Sums]:
        return families.family_sums(self.card, block, bins, requests)

    def variances(self, block: Block, rule: rules.Circle, scale: Array) -> Array:
        _, job, inputs = self._prepare(block, rule)
        shape, launch = plan.variances(job)
        out = self.xp.zeros((shape.tiles, 3, rule.size), np.int64)
        variant = c_type(inputs[0].dtype)
        self.card.launch("variances", variant, launch, *inputs, None, shape, scale, _unsigned(out))
        return out

    def median(self, pixels: Array, window: int) -> Array:
        job = plan.Labelling(pixels.shape, window // 2)
        shape, launch = plan.patches(job, run=2)
        out = self.xp.empty((len(pixels), *job.labels), pixels.dtype)
        self.card.launch("median", c_type(pixels.dtype), launch, pixels, shape, out)
        return out

    def magnitudes(self, block: Block, rule: rules.Completed, scale: Array) -> tuple[Array, Array]:
        _, job, inputs = self._prepare(block, rule)
        pixels, valid = inputs[:2]
        shape, launch = plan.patches(job, plan.WARP)
        out = self.xp.zeros(shape.tiles, np.int64)
        variant = c_type(pixels.dtype)
        self.card.launch("magnitudes", variant, launch, *inputs, None, shape, scale, _unsigned(out))
        return out, math.prod(job.labels) if valid is None else tile_stats.per_tile("sum", valid)

    def box_sums(self, values: Array, windows: Windows) -> Array:
        values = self.xp.ascontiguousarray(values)
        for axis, size, step in zip((0, 1), *windows, strict=True):
            front, (length, *back) = values.shape[:axis], values.shape[axis:]
            boxes, launch = plan.boxes((math.prod(front), length, math.prod(back)), size, step)
            out = self.xp.empty((*front, boxes.windows, *back), values.dtype)
            self.card.launch("boxes", c_type(values.dtype), launch, values, boxes, out)
            values = out
        return values

    def sliding_sums(
        self, keys: Array, windows: Windows, bins: int, doubled: int
    ) -> tuple[Array, Array]:
        grid, area = windows.grid(keys.shape), math.prod(windows.size)
        counter = np.min_scalar_type(area)
        slide = plan.Slide(keys.shape[1], *windows.size, *windows.step, *grid, 0, bins, doubled)
        slide, launch = plan.sliding(slide, counter.itemsize, self.card.limits)
        spare = None
        if not launch.shared_bytes:
            spare = self.xp.empty((bins, launch.blocks * launch.threads[0]), counter)
        logs, squares = self.xp.empty(grid, np.int64), self.xp.empty(grid, np.int64)
        keys, gains = (
            self.xp.ascontiguousarray(keys, np.uint16),
            self.card.constant(log_gains, area),
        )
        self.card.launch(
            "sliding", c_type(counter), launch, keys, slide, gains, spare, logs, squares
        )
        return logs, squares


def _unsigned(counts: Array) -> Array:
    """CUDA adds only unsigned 64-bit integers atomically."""
    return counts.view(np.uint64)


def _packed(field: str, *key: Any) -> np.ndarray:
    return getattr(_pack(*key), field)


def _int32(values: tuple[Any, ...]) -> np.ndarray:
    return np.array(values, np.int32)


def _weights(levels: int) -> np.ndarray:
    return np.array(list(sums.difference_weights(levels).values()))
