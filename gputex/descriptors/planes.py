"""Patterns in a volume, which are labelled in each of its three orthogonal planes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Self

from gputex.backends import Counting
from gputex.backends.block import Block
from gputex.core.arrays import Array, join, namespace
from gputex.descriptors.feature import Feature, Invariance, OfLabels
from gputex.patterns import Pattern
from gputex.patterns.spec import option

PLANES = ("xy", "xz", "yz")


def planes(block: Block, reach: int) -> Iterator[tuple[Block, Callable[[Array], Array]]]:
    """For each plane, the slices of each volume as one tall tile, with a masked row after each.

    So whatever a pattern takes from a whole tile, it takes from the whole volume. The function
    turns the labels of such tiles back into volumes.
    """
    xp = namespace(block.pixels)
    if block.mask is None:
        block = Block(block.pixels, xp.broadcast_to(xp.ones(1, bool), block.pixels.shape))

    def tall(axis: int, volumes: Array) -> Array:
        slices = xp.moveaxis(volumes, axis, 1)
        count, depth, height, width = slices.shape
        rows = xp.zeros((count, depth * (height + 1) + 2 * reach, width), volumes.dtype)
        steps = rows.strides[0], (height + 1) * rows.strides[1], *rows.strides[1:]
        xp.lib.stride_tricks.as_strided(rows, slices.shape, steps)[...] = slices
        return rows

    def unfold(axis: int, labels: Array) -> Array:
        return labels.reshape(len(labels), block.pixels.shape[axis], -1, labels.shape[-1])

    for axis in (1, 2, 3):
        yield block.changed(partial(tall, axis)), partial(unfold, axis)


class ThreePlanes(OfLabels):
    """A pattern's histograms in the three planes, joined, under the pattern's own name."""

    of: OfLabels = option(lambda feature: feature, default=None)

    @property
    def pattern(self) -> Pattern:
        return self.of.pattern

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.of.name

    def __str__(self) -> str:
        return str(self.of)

    def with_zero(self, zero: float | None) -> Self:
        return replace(self, of=self.of.with_zero(zero))

    def in_volumes(self) -> Feature:
        return self

    @property
    def columns(self) -> list[str]:
        return [f"{plane}_{ending}" for plane in PLANES for ending in self.of.columns]

    def compute(self, counting: Counting, block: Block, border: str) -> Array:
        return join([self.of.compute(counting, tall, border) for tall, _ in planes(block, 0)]) / 3

    @property
    def histograms(self) -> int:
        return 3 * self.of.histograms

    @property
    def cost(self) -> float:
        return 3 * self.of.cost

    @property
    def kernels(self) -> int:
        return self.of.kernels

    @property
    def invariances(self) -> Invariance:
        return self.of.invariances & ~Invariance.ROTATION
