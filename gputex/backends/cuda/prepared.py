"""A block as the labelling kernels take it. What several rules need is computed once."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gputex.backends.block import Block, working_type
from gputex.backends.cuda.card import Card
from gputex.backends.cuda.plans import labels as plan
from gputex.backends.cuda.plans.launch import WARP
from gputex.backends.cuda.rules import pack
from gputex.backends.cuda.source import c_type
from gputex.core.arrays import Array
from gputex.patterns import rules

Method = TypeVar("Method", bound=Callable[..., Array])

EXTENT, CENTRES, MEDIANS, MAGNITUDES, ENDS, _ROWS = range(0, 12, 2)
"""The slots of ``survey.cuh``."""
_pack = lru_cache(maxsize=256)(pack)


class Inputs(NamedTuple):
    """The struct of ``patches.cuh``: the arrays that every labelling kernel starts with."""

    pixels: Array
    valid: Array = None
    table: Array = None
    numbers: Array = None
    limits: Array = None
    facts: Array = None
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
        return packing.variant, job

    def inputs(self, rule: rules.Rule) -> Inputs:
        """All but the ``limits``."""
        tables = [self.card.constant(_packed, k, *self._key(rule)) for k in ("table", "numbers")]
        inputs = self._plain(rule.reach, *tables)
        if isinstance(rule, rules.Completed):
            facts = self._means(CENTRES)
            facts[MAGNITUDES : MAGNITUDES + 2].fill(0)  # they are this rule's own
            self._survey(MAGNITUDES, rule.reach, inputs, facts)
            return inputs._replace(facts=facts)
        if isinstance(rule, rules.MedianRings):
            outer, inner, base = map(self.median, (rule.window, max(rule.window - 2, 3), 3))
            return inputs._replace(pixels=outer, inner=inner, base=base, facts=self._means(MEDIANS))
        return inputs

    @_kept
    def ends(self) -> Array:
        """``(2, units)``: the least and greatest finite value that counts, or 0 and 0."""
        self._survey(ENDS, 0, self._plain(0), self._facts())
        return self._facts()[ENDS : ENDS + 2].view(np.float64)

    @_kept
    def median(self, window: int) -> Array:
        """In the pixels' shape, and unwritten where a window would pass the edge."""
        pixels, job = self._pixels(), plan.Labelling(self.block.pixels.shape, window // 2)
        shape, launch = plan.patches(job, run=8 if window == 3 else 2)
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
        shape, launch = plan.patches(job, run=max(8, 4 * reach))
        out, variant = self.xp.empty(size, bool), "u8" if floats is None else c_type(floats.dtype)
        self.card.launch("erode", variant, launch, floats, mask, self._regions(), shape, out)
        return out

    def _key(self, rule: rules.Rule) -> tuple[Any, ...]:
        width = self.block.pixels.shape[-1] if isinstance(rule, rules.Circle | rules.Joint) else 0
        dtype = working_type(self.block.pixels.dtype)
        return rule, dtype, self.is_masked, self.block.objects is not None, width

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
    def _facts(self) -> Array:
        """The survey, with its extents."""
        facts = self.xp.zeros((_ROWS, self.block.count), np.uint64)
        self._survey(EXTENT, 0, self._plain(0), facts)
        return facts

    @_kept
    def _means(self, slot: int) -> Array:
        """The survey, with the sums of the centres or of their medians too."""
        reach = int(slot == MEDIANS)
        inputs = self._plain(reach)._replace(pixels=self.median(3) if reach else self._pixels())
        self._survey(slot, reach, inputs, self._facts())
        return self._facts()

    def _survey(self, slot: int, reach: int, inputs: Inputs, facts: Array) -> None:
        shape, launch = plan.patches(self._job(reach), WARP, run=32)
        arguments = *inputs._replace(facts=facts), shape, slot, facts[slot : slot + 2]
        self.card.launch("survey", c_type(inputs.pixels.dtype), launch, *arguments)


def _packed(field: str, *key: Any) -> np.ndarray:
    return getattr(_pack(*key), field)
