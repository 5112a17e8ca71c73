"""Co-occurrence matrices of tiles on a card, and their sums."""

from collections.abc import Collection

import numpy as np

from gputex.backends import sums
from gputex.backends.block import Block
from gputex.backends.cells import Cells, Offsets
from gputex.backends.counting import Orders
from gputex.backends.cuda.card import unsigned
from gputex.backends.cuda.fusion import StackedSums
from gputex.backends.cuda.labels import LabelCounting
from gputex.backends.cuda.plans import pairs as plan
from gputex.backends.cuda.prepared import Prepared
from gputex.backends.cuda.source import c_type
from gputex.core.arrays import Array
from gputex.patterns import rules

_MATRIX_SUMS = (*sums.KERNEL_SUMS, "x1", "x2", "y2", "y_logs")


class PairCounting(LabelCounting):
    """Adds pairs of labels to a card's counting."""

    def pair_counts(self, block: Block, rule: rules.Rule, offsets: Offsets, cells: Cells) -> Array:
        may_lack_data = block.mask is not None or block.pixels.dtype.kind == "f"
        labels = self.labels(block, rule, rule.label_type(may_lack_data))
        pairs, launch = plan.cooccurrence(labels.shape, len(offsets), cells, self.card.limits)
        out = self.xp.zeros((len(labels), len(offsets), cells.count), np.int64)
        steps = self.card.constant(np.int32, offsets)
        variant = c_type(labels.dtype)
        self.card.launch("cooccurrence", variant, launch, labels, pairs, steps, unsigned(out))
        return out

    def pair_sums(
        self,
        block: Block,
        rule: rules.Rule,
        offsets: Offsets,
        cells: Cells,
        wanted: Collection[str],
    ) -> sums.FinishedSums:
        fused, ready = None, Prepared(self.card, block)
        is_square = not isinstance(rule, rules.Circle | rules.Joint)
        if cells.symmetric and is_square and "c_singular" not in wanted:
            variant, job = ready.variant(rule)
            fused = plan.haralick(job, offsets, plan.sum_bits(wanted), self.card.limits)
        if not fused:
            return self.sums_through_counts(block, rule, offsets, cells, wanted)
        shape, launch, tile, shifts = fused
        out = self.xp.empty((len(sums.KERNEL_SUMS), shape.tiles, len(offsets)), np.float64)
        self.card.launch(
            "haralick",
            variant,
            launch,
            *self._inputs(ready, rule),
            shape,
            tile,
            self.card.constant(np.int32, shifts),
            self.card.constant(_fixed_logs),
            out,
        )
        return StackedSums(sums.KERNEL_SUMS, out)

    def matrix_sums(
        self, counts: Array, cells: Cells, wanted: Collection[str], orders: Orders | None = None
    ) -> sums.FinishedSums:
        if "c_singular" in wanted:
            return super().matrix_sums(counts, cells, wanted, orders)
        labels = self.card.constant(_cell_labels, cells, orders)
        out = self.xp.empty((len(_MATRIX_SUMS), len(counts), len(labels)))
        self.card.launch(
            "matrix_sums",
            "",
            plan.matrix_sums(len(counts) * len(labels), cells),
            unsigned(self.xp.ascontiguousarray(counts, np.int64)),
            labels,
            *labels.shape,
            cells.levels,
            bool(cells.symmetric),
            np.uint32(plan.sum_bits(wanted)),
            self.card.constant(sums.log_table, 17),
            out,
        )
        return StackedSums(_MATRIX_SUMS, out)


def _cell_labels(cells: Cells, orders: Orders | None) -> np.ndarray:
    """Return the two labels of each count in one word, as ``(matrices, cells)``."""
    labels = cells.labels[np.argsort(orders(), axis=1)] if orders else cells.labels[None]
    return labels[..., 0] + (labels[..., 1].astype(np.uint32) << 16)


def _fixed_logs() -> np.ndarray:
    """Return c log2 c of every count that a tile can give, in the steps of ``haralick.cu``."""
    return np.rint(sums.log_table(17) * 2.0**42).astype(np.uint64)
