"""A block as the labelling kernels take it. What several rules need is computed once."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gputex.backends.block import Block, working_type
from gputex.backends.cuda.card import Card
from gputex.backends.cuda.plans import labels as plan
from gputex.backends.cuda.rules import pack
from gputex.backends.cuda.source import c_type
from gputex.core.arrays import Array
from gputex.patterns import rules

Method = TypeVar("Method", bound=Callable[..., Array])

EXTENT, CENTRES, MEDIANS, MAGNITUDES, ENDS, _ROWS = range(0, 12, 2)
"""The slots of ``tile_stats.cuh``."""
_pack = lru_cache(maxsize=256)(pack)


class Inputs(NamedTuple):
    """The struct of ``patches.cuh``: the arrays that every labelling kernel starts with."""

    pixels: Array
    valid: Array = None
    table: Array = None
    numbers: Array = None
    limits: Array = None
    stats: Array = None
    inner: Array = None
    base: Array = None
    regions: Array = None
    patches: Array = None


def _kept(method: Method) -> Method:
    """The result stays with the block."""

    @wraps(method)
    def once(self: "Prepared", *arguments: int) -> Array:
        key = method.__name__, arguments
        if key not in self.block.stats:
            self.block.stats[key] = method(self, *arguments)
        return self.block.stats[key]

    return once  # type: ignore[return-value]


class Prepared:
    def __init__(self, card: Card, block: Block) -> None:
        self.card, self.xp, self.block = card, card.cupy, block
        self.may_hold_nan, mask = block.pixels.dtype.kind == "f", block.mask
        self.one_mask = mask is not None and not mask.strides[0]
        self.is_masked = mask is not None or self.may_hold_nan or block.objects is not None

    def variant(self, rule: rules.Rule) -> tuple[str, plan.Labelling]:
        """The rule's C++ type and the job to plan. Nothing is launched."""
        packing = _pack(*self._key(rule))
        job = self._job(rule.reach, min(rule.size, 2**30), packing.packed_bytes)
        if isinstance(rule, rules.Circle | rules.Joint):
            job = job._replace(group=plan.group_size(self._pixel_type(rule)))
        return packing.variant, job

    def inputs(self, rule: rules.Rule) -> Inputs:
        """Return the arrays that the rule's kernels read, all but the ``limits``."""
        dtype = self._pixel_type(rule)
        if dtype.kind == "u" and self.block.pixels.dtype.kind == "i":
            return Prepared(self.card, self._unsigned()).inputs(rule)
        tables = [self.card.constant(_packed, k, *self._key(rule)) for k in ("table", "numbers")]
        inputs = self._plain(rule.reach, *tables)
        if dtype != inputs.pixels.dtype:
            return inputs._replace(pixels=self._floats())
        if isinstance(rule, rules.Completed):
            self._with_sum(CENTRES)[MAGNITUDES : MAGNITUDES + 2].fill(0)  # they are this rule's own
            return inputs._replace(stats=self._measure(MAGNITUDES, rule.reach, inputs))
        if isinstance(rule, rules.MedianRings):
            outer, inner, base = map(self.median, (rule.window, max(rule.window - 2, 3), 3))
            stats = self._with_sum(MEDIANS)
            return inputs._replace(pixels=outer, inner=inner, base=base, stats=stats)
        return inputs

    @_kept
    def ends(self) -> Array:
        """``(2, units)``: the least and greatest finite value that counts, or 0 and 0."""
        self._with_extent()
        return self._measure(ENDS, 0, self._plain(0))[ENDS : ENDS + 2].view(np.float64)

    @_kept
    def median(self, window: int) -> Array:
        """Return medians in the pixels' shape, unwritten where a window would pass the edge."""
        pixels, job = self._pixels(), plan.Labelling(self.block.pixels.shape, window // 2)
        shape, launch = plan.median(job, self.card.limits)
        out = self.xp.empty(pixels.shape, pixels.dtype)
        self.card.launch("median", c_type(pixels.dtype), launch, pixels, shape, out)
        return out

    def eroded(self, mask: Array | None, reach: int, floats: Array = None) -> Array:
        """Whether each square is set in the mask, is of one object, and has no NaN in ``floats``.

        The answer is at the square's top left corner. One mask for all tiles gives one plane.
        """
        one_mask = mask is not None and not mask.strides[0]
        if mask is not None:
            mask = self.xp.ascontiguousarray(mask[:1] if one_mask else mask)
        if floats is None and not reach:
            return mask
        size = mask.shape if floats is None and mask is not None else self.block.pixels.shape
        job = plan.Labelling(size, reach, one_mask=one_mask)
        shape, launch = plan.erode(job)
        out, variant = self.xp.empty(size, bool), "u8" if floats is None else c_type(floats.dtype)
        self.card.launch("erode", variant, launch, floats, mask, self._regions(), shape, out)
        return out

    def _key(self, rule: rules.Rule) -> tuple[Any, ...]:
        width = self.block.pixels.shape[-1] if isinstance(rule, rules.Circle | rules.Joint) else 0
        return rule, self._pixel_type(rule), self.is_masked, self.block.objects is not None, width

    def _pixel_type(self, rule: rules.Rule) -> np.dtype:
        """Return the type that the rule's kernel reads.

        A rule that sees only differences takes short signed integers as unsigned ones, not floats.
        One with a zero of its own takes all pixels as floats.
        """
        dtype = self.block.pixels.dtype
        if isinstance(rule, rules.Ternary) and rule.zero:
            return np.promote_types(dtype, np.float32)
        sees_differences = isinstance(rule, rules.Binary | rules.Circle | rules.Joint)
        if sees_differences and dtype.kind == "i" and dtype.itemsize <= 2:
            return np.dtype(f"u{dtype.itemsize}")
        return working_type(dtype)

    @_kept
    def _unsigned(self) -> Block:
        """Return the block with its signed pixels raised by half their type's range."""
        block, size = self.block, self.block.pixels.itemsize
        pixels = block.pixels.view(f"u{size}") ^ (1 << 8 * size - 1)
        return Block(pixels, block.mask, objects=block.objects)

    @_kept
    def _floats(self) -> Array:
        """Return short unsigned pixels as float32."""
        return self._pixels().astype(np.float32)

    def _job(self, reach: int, size: int = 0, packed_bytes: int = 0) -> plan.Labelling:
        objects = (self.block.count, len(self._patches())) if self.block.objects else (0, 0)
        one_mask = self.one_mask and not self.may_hold_nan
        return plan.Labelling(
            self.block.pixels.shape, reach, size, packed_bytes, one_mask, *objects
        )

    def _plain(self, reach: int, table: Array = None, numbers: Array = None) -> Inputs:
        inputs = Inputs(
            self._pixels(), self._valid(reach) if self.is_masked else None, table, numbers
        )
        if not self.block.objects:
            return inputs
        return inputs._replace(regions=self._regions(), patches=self._patches())

    @_kept
    def _pixels(self) -> Array:
        return self.xp.ascontiguousarray(self.block.pixels, working_type(self.block.pixels.dtype))

    @_kept
    def _valid(self, reach: int) -> Array:
        return self.eroded(self.block.mask, reach, self._pixels() if self.may_hold_nan else None)

    @_kept
    def _regions(self) -> Array:
        objects = self.block.objects
        return self.xp.ascontiguousarray(objects.regions) if objects else None

    @_kept
    def _patches(self) -> Array:
        assert self.block.objects
        return self.xp.asarray(plan.patch_table(*self.block.objects[1:]), order="C")

    @_kept
    def _stats(self) -> Array:
        """Return the slots of ``tile_stats.cuh``, which each pass over the pixels adds to."""
        return self.xp.zeros((_ROWS, self.block.count), np.uint64)

    @_kept
    def _with_extent(self) -> Array:
        """Return the stats, with the extent found. Integers get it along with their sum."""
        if self._pixels().dtype.kind == "u":
            return self._with_sum(CENTRES)
        return self._measure(EXTENT, 0, self._plain(0))

    @_kept
    def _with_sum(self, slot: int) -> Array:
        """Return the stats, with the sum of the ``CENTRES`` or of their ``MEDIANS`` found."""
        if self._pixels().dtype.kind == "f":
            self._with_extent()  # it sets the steps that floats are added in
        if slot == CENTRES:
            return self._measure(slot, 0, self._plain(0))
        return self._measure(slot, 1, self._plain(1)._replace(pixels=self.median(3)))

    def _measure(self, slot: int, reach: int, inputs: Inputs) -> Array:
        """Fill one slot of the stats, and return them all."""
        stats, dtype = self._stats(), inputs.pixels.dtype
        job = self._job(reach)._replace(group=plan.group_size(dtype))
        shape, launch = plan.tile_stats(job, self.card.limits)
        arguments = *inputs._replace(stats=stats), shape, slot, stats
        self.card.launch("tile_stats", c_type(dtype), launch, *arguments)
        return stats


def _packed(field: str, *key: Any) -> np.ndarray:
    return getattr(_pack(*key), field)
