"""Pairs, runs, zones and neighbourhoods of a few whole tiles or volumes, in NumPy.

The tiles lie in one line, with a 0 after every row, plane and tile. So each direction is one step
along the line, and nothing joins across an edge. A pixel's key is its level plus a multiple for
its tile, so one count of keys gives every tile's matrix.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gputex.backends.block import Block
from gputex.backends.cells import layout
from gputex.backends.cpu import pairs, sizes, statistics
from gputex.backends.cpu.sizes import Entries
from gputex.backends.cpu.tally import Tally
from gputex.backends.cpu.tones import tone_sums
from gputex.backends.families import Request, Scales, directions
from gputex.backends.sums import Sums
from gputex.slices import batches

_PIXELS_AT_ONCE = 2**17
_STRETCH = 2**18  # of the line, whose pixels are gathered at once


def tiles_at_once(area: int, levels: int) -> int:
    """Enough to hide the cost of a call, while the keys fit 16 bits."""
    return min(_PIXELS_AT_ONCE // max(area, 8 * levels), (2**16 - 1) // (levels + 1))


class Grid:
    """``labels`` count from 0, and are ``masked`` where they do not count."""

    def __init__(
        self, block: Block, labels: np.ndarray, masked: int, scales: Scales, tally: Tally
    ) -> None:
        self.block, self.scales, self.tally, tops = block, scales, tally, scales.tops
        self.tiles, self.ndim, self.slots = len(labels), labels.ndim - 1, int(tops.max()) + 1
        self.valid = labels < masked
        self.labels = np.minimum(labels, self._each_tile(tops - 1, labels.dtype))
        self.labels = self.labels.astype(np.min_scalar_type(self.slots - 2), copy=False)
        self.shape = (self.tiles, *(side + 1 for side in labels.shape[1:]))
        self.size, self.rows = math.prod(self.shape), self.tiles * self.slots
        self.strides = [math.prod(self.shape[axis + 1 :]) for axis in range(1, labels.ndim)]
        self.margin = sum(self.strides)
        self.steps = [abs(int(np.dot(step, self.strides))) for step in directions(self.ndim)]

    def sums(self, request: Request) -> Sums:
        """Each ``(tiles, matrices)``."""
        found: Sums = getattr(self, f"_{request.family}")(request)
        return {name: values.reshape(-1, self.tiles).T for name, values in found.items()}

    def _each_tile(self, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
        return values.astype(dtype).reshape(-1, *[1] * self.ndim)

    def _line(self, values: np.ndarray) -> np.ndarray:
        """With a margin of zeros before it, and two after."""
        line = np.zeros(self.size + 3 * self.margin, values.dtype)
        self._inner(line).reshape(self.shape)[:, *[slice(-1)] * self.ndim] = values
        return line

    def _inner(self, line: np.ndarray, step: int = 0) -> np.ndarray:
        return line[self.margin + step : self.margin + step + self.size]

    def _numbered(self, firsts: np.ndarray) -> np.ndarray:
        """The line of the levels, where each tile's start at its own number."""
        dtype = np.min_scalar_type(firsts.max() + self.slots - 2)
        numbers = self.labels + self._each_tile(firsts, dtype)
        numbers *= self.valid
        return self._line(numbers)

    @cached_property
    def _keys(self) -> np.ndarray:
        return self._numbered(np.arange(self.tiles) * self.slots + 1)

    def _counted(self, *lines: np.ndarray) -> Iterator[list[np.ndarray]]:
        """The keys of the pixels that count, as indices, and their values in lines of ``size``."""
        for some, where, keys in self._stretches if self.size <= _STRETCH else self._gather():
            yield [keys, *(line[some].take(where) for line in lines)]

    def _gather(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        line = self._inner(self._keys)
        for some in batches(self.size, _STRETCH):
            where = np.flatnonzero(line[some] != 0)
            yield some, where, line[some].take(where).astype(np.intp)

    @cached_property
    def _stretches(self) -> list[tuple[slice, np.ndarray, np.ndarray]]:
        return list(self._gather())

    @cached_property
    def _histogram(self) -> np.ndarray:
        """The pixels of each key."""
        return np.sum([np.bincount(keys, None, self.rows) for [keys] in self._counted()], axis=0)

    def _size_sums(self, matrices: list[Entries], merged: int = 1) -> Sums:
        pixels = self._histogram.reshape(self.tiles, -1).sum(1) * float(merged)
        found = sizes.size_sums(matrices, self.tiles, self.slots)
        return found | {"pixels": np.tile(pixels, len(matrices))}

    def _pairs(self, request: Request) -> Sums:
        valid, cells = None if self.valid.all() else self.valid, layout(self.slots - 1, True)
        each = (pairs.pairs(self.labels, valid, offset) for offset in request.offsets(self.ndim))
        merged = len(self.steps) if request.merged else 1
        shape = self.tiles, self.labels[0].size
        return pairs.pair_sums(
            self.tally, each, shape, cells, request.sums, merged, self.scales.spans
        )

    def _runs(self, request: Request) -> Sums:
        matrices = list(map(self._runs_along, self.steps))
        if not request.merged:
            return self._size_sums(matrices)
        keys, lengths, counts = map(np.concatenate, zip(*matrices, strict=True))
        return self._size_sums([Entries.of(keys, lengths, counts)], len(matrices))

    def _runs_along(self, step: int) -> Entries:
        """The line is reordered, so that pixels a step apart follow each other."""
        rows = -(-self.size // step) + 1
        line = self._keys[self.margin :][: rows * step].reshape(rows, step).T.ravel()
        joins = np.zeros(len(line) + 1, bool)  # whether a pixel goes on from the one before
        np.equal(line[1:], line[:-1], out=joins[1:-1])
        joins[:-1] &= line != 0
        ends = np.flatnonzero(joins[1:] != joins[:-1])  # a run's first pixel, and then its last
        long = Entries.of(line.take(ends[::2]), ends[1::2] - ends[::2] + 1)
        # The other pixels are runs of one.
        alone = self._histogram - np.bincount(long.keys, long.sizes * long.counts, self.rows)
        keys = np.flatnonzero(alone)
        short = keys, np.ones_like(keys), alone[keys]
        return Entries(*map(np.concatenate, zip(short, long, strict=True)))

    @cached_property
    def _zone_of(self) -> tuple[np.ndarray, np.ndarray]:
        """The line of each pixel's zone, from 1, and the key of each zone."""
        import cc3d

        tall = self._inner(self._keys).reshape(-1, *self.shape[2:])
        zones, count = cc3d.connected_components(tall, connectivity=3**self.ndim - 1, return_N=True)
        keys_of = np.zeros(count + 1, self._keys.dtype)
        for keys, own in self._counted(zones := zones.ravel()):
            keys_of[own] = keys
        return zones, keys_of[1:]

    def _zones(self, _: Request) -> Sums:
        zones, keys = self._zone_of
        areas = np.zeros(len(keys) + 1, np.intp)
        for __, own in self._counted(zones):
            np.add.at(areas, own, 1)
        return self._size_sums([Entries.of(keys, areas[1:])])

    def _distances(self, _: Request) -> Sums:
        (zones, keys), depths = self._zone_of, self._depths()
        least = np.full(len(keys) + 1, np.iinfo(depths.dtype).max, depths.dtype)
        for __, own, depth in self._counted(zones, depths):
            np.minimum.at(least, own, depth)
        return self._size_sums([Entries.of(keys, least[1:].astype(np.intp))])

    def _depths(self) -> np.ndarray:
        """The city-block distance to a pixel outside. Each pass doubles how far it has looked."""
        most, outline = min(self.shape[1:]) // 2, self.block.outline
        inside = self._line(self.valid if outline is None else outline)
        depths = inside * np.array(most, np.min_scalar_type(2 * most))
        for stride in self.strides:
            for far in (2**k for k in range((most - 1).bit_length())):
                step, further = far * stride, depths + far
                np.minimum(depths[step:], further[:-step], out=depths[step:])
                np.minimum(depths[:-step], further[step:], out=depths[:-step])
        return self._inner(depths)

    def _dependences(self, _: Request) -> Sums:
        line, equal = self._keys, np.ones(len(self._keys), np.uint8)
        for step in self.steps:
            same = (line[step:] == line[:-step]).view(np.uint8)
            equal[step:] += same
            equal[:-step] += same
        columns = 3**self.ndim + 1
        counts: Any = sum(
            np.bincount(keys * columns + own, None, self.rows * columns)
            for keys, own in self._counted(self._inner(equal))
        )
        return self._size_sums([Entries.of_matrix(counts, np.arange(columns))])

    def _tones(self, _: Request) -> Sums:
        levels = self._keys if self.tiles == 1 else self._numbered(np.ones(self.tiles, int))
        inside, levels = (levels != 0).view(np.uint8), levels.astype(np.int16)
        around = self._box_sums(inside)  # both sums take in the pixel, whose own difference is 0
        gaps = np.abs(self._inner(levels) * around - self._box_sums(levels))
        counts, totals = self._histogram.astype(float), np.zeros(self.rows)
        for keys, gap, count in self._counted(gaps, around):
            totals += np.bincount(keys, gap / np.maximum(count - 1, 1), self.rows)
            counts -= np.bincount(keys[count == 1], None, self.rows)
        return tone_sums(*(each.reshape(self.tiles, -1)[:, 1:] for each in (counts, totals)))

    def _box_sums(self, line: np.ndarray) -> np.ndarray:
        """Over each pixel and its neighbours."""
        line = line[: self.size + 2 * self.margin]
        for stride in self.strides:
            line = line[: -2 * stride] + line[stride:-stride] + line[2 * stride :]
        return line

    def _values(self, _: Request) -> Sums:
        return statistics.of_values(self.block.pixels, self.valid)

    def _levels(self, _: Request) -> Sums:
        return statistics.of_levels(
            self._histogram.reshape(self.tiles, -1)[:, 1:], self.scales.tops
        )
