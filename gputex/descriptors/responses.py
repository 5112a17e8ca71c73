"""Features of a filter's response, and the responses that a list of features needs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from gputex.backends.block import Block
from gputex.descriptors.feature import Feature
from gputex.filters import UNFILTERED, Bank, Box, Filter, Spacing
from gputex.patterns.spec import option

Placed = list[tuple[Feature, slice]]
"""Features that take no filter, each with its columns in a wider row."""


class OfResponse(Feature):
    """A feature of a response. The pixels' own grey range and zero mean nothing to it."""

    of: Feature = option(lambda feature: feature, default=None)
    filter: Filter = option(lambda given: given, default=None)
    ndim: int = option(int, default=2)
    spacing: Spacing = option(tuple, default=None)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.of.name

    def __str__(self) -> str:
        return f"{self.of} of {self.filter}"

    def joined(self, other: Feature) -> Feature | None:
        both = self.of.joined(plain(other)) if filter_of(other) == self.filter else None
        return both and replace(self, of=both)

    def in_volumes(self) -> Feature:
        return replace(self, of=self.of.in_volumes(), ndim=3)

    def check(self, dtype: np.dtype) -> None:
        self.of.check(np.dtype(float))

    def with_spacing(self, spacing: Spacing) -> Self:
        return replace(self, spacing=spacing)

    def with_pixel_size(self, millimetres: tuple[float, ...]) -> Self:
        return replace(self, filter=self.filter.with_pixel_size(millimetres))

    @property
    def columns(self) -> list[str]:
        return self.of.columns

    @property
    def reach(self) -> int:
        return self.of.reach

    @property
    def histograms(self) -> int:
        return self.of.histograms

    @property
    def cost(self) -> float:
        return self.of.cost

    @property
    def kernels(self) -> int:
        return self.of.kernels

    def working_bytes(self, ndim: int) -> int:
        return self.of.working_bytes(ndim) + self.filter.working_bytes


def filter_of(feature: Feature) -> Filter:
    """Return the filter whose response a feature measures."""
    return feature.filter if isinstance(feature, OfResponse) else UNFILTERED


def plain(feature: Feature) -> Feature:
    """Return a feature without its filter."""
    return feature.of if isinstance(feature, OfResponse) else feature


def by_response(
    features: Sequence[Feature], block: Block, box: Box | None = None
) -> Iterator[tuple[Placed, Block]]:
    """Yield the features of one response after another, with that response in a box of the block.

    A response stays in the block's memory, and has the block's mask.
    """
    placed: dict[Filter, Placed] = defaultdict(list)
    start, spacing = 0, None
    for feature in features:
        placed[filter_of(feature)].append((plain(feature), slice(start, start + feature.length)))
        start += feature.length
        spacing = feature.spacing if isinstance(feature, OfResponse) else spacing
    inner = block if box is None else block[:, *box]
    if UNFILTERED in placed:
        yield placed.pop(UNFILTERED), inner
    if bank := Bank(placed):
        for index, response in bank.responses(block.pixels, block.known, spacing, box):
            yield placed[bank[index]], Block(response, inner.mask, inner.outline)
