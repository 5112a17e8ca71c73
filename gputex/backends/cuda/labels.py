"""Labels and their histograms on a card."""

import numpy as np

from gputex.backends import tile_stats
from gputex.backends.block import Block, Objects
from gputex.backends.counting import Counting
from gputex.backends.cuda.card import Card, unsigned
from gputex.backends.cuda.plans import labels as plan
from gputex.backends.cuda.prepared import Inputs, Prepared
from gputex.backends.cuda.source import c_type
from gputex.core.arrays import Array
from gputex.patterns import rules


class LabelCounting(Counting):
    """The part of a card's counting that needs no pairs of labels."""

    def __init__(self, card: Card) -> None:
        self.card, self.xp = card, card.cupy

    def _inputs(self, ready: Prepared, rule: rules.Rule) -> Inputs:
        if isinstance(rule, rules.Bins) and rule.needs_tile:
            return ready.inputs(rule)._replace(limits=tile_stats.limits(self, ready.block, rule))
        return ready.inputs(rule)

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
        self.card.launch("histogram", variant, launch, *inputs, shape, copies, unsigned(out))
        return out

    def fractions(self, counts: Array, parts: int, out: Array) -> None:
        counts, (rows, size) = self.xp.ascontiguousarray(counts), out.shape
        counts = counts.view(f"u{counts.itemsize}")
        lanes, launch = plan.fractions(rows, size)
        arguments = counts, rows, size, parts, lanes, *self.card.rows_of(out)
        self.card.launch("fractions", c_type(counts.dtype), launch, *arguments)

    def variances(self, block: Block, rule: rules.Circle, scale: Array) -> Array:
        ready = Prepared(self.card, block)
        shape, launch = plan.variances(ready.variant(rule)[1], self.card.limits)
        inputs, out = ready.inputs(rule), self.xp.zeros((shape.units, 3, rule.size), np.int64)
        variant = c_type(inputs.pixels.dtype)
        self.card.launch("variances", variant, launch, *inputs, shape, scale, unsigned(out))
        return out

    def median(self, pixels: Array, window: int) -> Array:
        inner = slice(window // 2, -(window // 2))
        return Prepared(self.card, Block(pixels)).median(window)[:, inner, inner]
