"""Pairs, runs, zones and neighbourhoods of a few whole tiles or volumes, in NumPy.

The tiles lie in one line, with a 0 after every row, plane and tile. So each direction is one step
along the line, and nothing joins across an edge. A pixel's key is its level plus a multiple for
its tile, so one count of keys gives every tile's matrix.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from operator import mul

import numpy as np

from gputex.backends.block import Block
from gputex.backends.cells import Cells, layout
from gputex.backends.cpu import pairs, statistics, tally
from gputex.backends.cpu.sizes import SizeMatrix
from gputex.backends.cpu.tones import tone_sums
from gputex.backends.families import Request, Scales, directions
from gputex.backends.sums import Sums, of_counts
from gputex.core.slices import batches

_PIXELS_AT_ONCE = 2**19
_STRETCH = 2**20  # of the line, whose pixels are gathered at once


def tiles_at_once(area: int, levels: int) -> int:
    """Return how many tiles hide a call's cost, with small matrices and keys of 16 bits."""
    return _PIXELS_AT_ONCE // max(area, 64 * (levels + 1))


def _places(found: np.ndarray) -> np.ndarray:
    """``flatnonzero``. NumPy's loop for under a tenth set is the slower, unless far fewer are."""
    count = np.count_nonzero(found)
    if not 0.02 < count / len(found) <= 0.1:
        return np.flatnonzero(found)
    return np.flatnonzero(np.append(found, np.ones(len(found) // 9, bool)))[:count]


def _taken(values: np.ndarray, where: np.ndarray | None) -> np.ndarray:
    return values if where is None else values.take(where, mode="wrap")


def within_levels(labels: np.ndarray, tops: np.ndarray) -> np.ndarray:
    """Return labels in the smallest type, with none past the last of its tile's ``tops`` levels."""
    lasts = (tops - 1).astype(labels.dtype).reshape(-1, *[1] * (labels.ndim - 1))
    return np.minimum(labels, lasts).astype(np.min_scalar_type(lasts.max()), copy=False)


class PaddedLine:
    """Some tiles in one line. ``labels`` count from 0, and only those that are ``valid`` count."""

    def __init__(self, block: Block, labels: np.ndarray, valid: np.ndarray, scales: Scales) -> None:
        self.block, self.labels, self.valid, self.scales = block, labels, valid, scales
        self.tiles, self.ndim = len(labels), labels.ndim - 1
        self.slots = int(scales.tops.max()) + 1
        self.shape = (self.tiles, *(side + 1 for side in labels.shape[1:]))
        self.size, self.rows = math.prod(self.shape), self.tiles * self.slots
        self.strides = [math.prod(self.shape[axis + 1 :]) for axis in range(1, labels.ndim)]
        self.margin = sum(self.strides)
        self.steps = [abs(sum(map(mul, step, self.strides))) for step in directions(self.ndim)]

    def sums(self, request: Request) -> Sums:
        """Return a family's sums, each ``(tiles, matrices)``."""
        found: Sums = getattr(self, f"_{request.family}")(request)
        return {name: values.reshape(-1, self.tiles).T for name, values in found.items()}

    def _line(self, values: np.ndarray) -> np.ndarray:
        """Return the values as a line, with margins of zeros that every step stays within."""
        line = np.zeros(self.size + 2 * self.margin, values.dtype)
        self._inner(line).reshape(self.shape)[:, *[slice(-1)] * self.ndim] = values
        return line

    def _inner(self, line: np.ndarray, step: int = 0) -> np.ndarray:
        return line[self.margin + step : self.margin + step + self.size]

    def _numbered(self, firsts: np.ndarray) -> np.ndarray:
        """The line of the levels, where each tile's start at its own number."""
        dtype = np.min_scalar_type(firsts.max() + self.slots - 2)
        numbers = self.labels + firsts.astype(dtype).reshape(-1, *[1] * self.ndim)
        numbers *= self.valid
        return self._line(numbers)

    @cached_property
    def _keys(self) -> np.ndarray:
        return self._numbered(np.arange(self.tiles) * self.slots + 1)

    def _counted(self, *lines: np.ndarray) -> Iterator[list[np.ndarray]]:
        """Stretch by stretch: keys as indices, and the same pixels' values in lines of ``size``.

        Pixels that do not count, whose key is 0, are left out where there are enough to gain by it.
        """
        for some in batches(self.size, _STRETCH):
            where, keys = self._stretch(some) if some.start else self._first_stretch
            yield [keys, *(_taken(line[some], where) for line in lines)]

    def _stretch(self, some: slice) -> tuple[np.ndarray | None, np.ndarray]:
        keys = self._inner(self._keys)[some]
        inside = keys != 0
        where = np.flatnonzero(inside) if np.count_nonzero(inside) < 0.75 * len(inside) else None
        return where, _taken(keys, where).astype(np.intp)

    @cached_property
    def _first_stretch(self) -> tuple[np.ndarray | None, np.ndarray]:
        return self._stretch(slice(0, _STRETCH))

    @cached_property
    def _histogram(self) -> np.ndarray:
        """The pixels of each key."""
        counts = np.sum([np.bincount(keys, None, self.rows) for [keys] in self._counted()], axis=0)
        counts[0] = 0
        return counts

    def _size_sums(self, matrix: SizeMatrix, merged: int = 1) -> Sums:
        pixels = self._histogram.reshape(self.tiles, -1).sum(1) * merged
        found = matrix.sums(self.slots, int(pixels.max()))
        return found | {"pixels": np.resize(pixels.astype(float), len(found["count"]))}

    def _pairs(self, request: Request) -> Sums:
        valid, cells = None if self.valid.all() else self.valid, layout(self.slots - 1, True)
        merged, area = len(self.steps) if request.merged else 1, self.labels[0].size
        if self.tiles == 1 and request.distances == (1,) and 4 * cells.count < area:
            counts = self._pairs_of_one(cells).reshape(-1, merged, cells.count).sum(1)
            return of_counts(
                counts, cells, request.sums, spans=self.scales.spans.repeat(len(counts))
            )
        offsets, spans = request.offsets(self.ndim), self.scales.spans
        return pairs.pair_sums(self.labels, valid, offsets, cells, request.sums, merged, spans)

    def _pairs_of_one(self, cells: Cells) -> np.ndarray:
        """``(directions, cells)`` of a lone large tile, from only the pixels that count."""
        squares = np.zeros((len(self.steps), self.slots**2), np.int64)
        ahead = [self._inner(self._keys, step) for step in self.steps]
        for keys, *others in self._counted(*ahead):
            rows = keys.astype(np.min_scalar_type(self.slots**2))[None] * self.slots
            for square, other in zip(squares, others, strict=True):
                tally.add(rows + other, None, square[None])
        first, second = cells.labels.T.astype(np.intp) + 1
        upper, lower = (
            squares[:, first * self.slots + second],
            squares[:, second * self.slots + first],
        )
        return upper + lower * (first != second)

    def _runs(self, request: Request) -> Sums:
        inside = self._keys != 0
        parts = [self._long_runs(step, inside) for step in self.steps]
        counts, sizes = SizeMatrix.side_by_side(parts)
        # The other pixels are runs of one.
        counts[0] = np.tile(self._histogram, len(self.steps)) - np.einsum("j,jk->k", sizes, counts)
        merged = len(self.steps) if request.merged else 1
        counts = counts.reshape(len(sizes), merged, -1).sum(1) if request.merged else counts
        return self._size_sums(SizeMatrix(counts, sizes), merged)

    def _long_runs(self, step: int, inside: np.ndarray) -> SizeMatrix:
        """Each pixel learns how many equal ones follow it. Each pass doubles how far it looks."""
        line = self._keys
        goes_on = line[step:] == line[:-step]
        goes_on &= inside[step:]
        starts = _places(goes_on[step:] > goes_on[:-step]) + step
        ahead, far = goes_on.astype(np.min_scalar_type(2 * max(self.shape[1:]))), 1
        while (is_full := ahead[: -far * step] == far).any():
            ahead[: -far * step] += is_full.view(np.uint8) * ahead[far * step :]
            far *= 2
        return SizeMatrix.of(line.take(starts), ahead.take(starts) + 1, self.rows)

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
        areas = np.zeros(len(keys) + 1, np.min_scalar_type(self.size))
        for __, own in self._counted(zones):
            np.add.at(areas, own, areas.dtype.type(1))
        return self._size_sums(SizeMatrix.of(keys, areas[1:], self.rows))

    def _distances(self, _: Request) -> Sums:
        (zones, keys), depths = self._zone_of, self._depths()
        least = np.full(len(keys) + 1, np.iinfo(depths.dtype).max, depths.dtype)
        for __, own, depth in self._counted(zones, depths):
            np.minimum.at(least, own, depth)
        return self._size_sums(SizeMatrix.of(keys, least[1:], self.rows))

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
        parts = [SizeMatrix.of(k, own, self.rows) for k, own in self._counted(self._inner(equal))]
        matrix = SizeMatrix.total(parts)
        matrix.counts[:, 0] = 0
        return self._size_sums(matrix)

    def _tones(self, _: Request) -> Sums:
        levels = self._keys if self.tiles == 1 else self._numbered(np.ones(self.tiles, int))
        around, gaps = np.empty(self.size, np.uint8), np.empty(self.size, np.int16)
        for some in batches(self.size, _STRETCH + 8 * self.margin):
            near = levels[some.start : some.stop + 2 * self.margin].astype(np.int16)
            # Both sums take in the pixel, whose own difference is 0.
            around[some] = self._box_sums((near != 0).view(np.uint8))
            own = near[self.margin : -self.margin]
            np.abs(own * around[some] - self._box_sums(near), out=gaps[some])
        counts, totals = self._histogram.astype(float), np.zeros(self.rows)
        for keys, gap, count in self._counted(gaps, around):
            totals += np.bincount(keys, gap / (count - (count > 1) + (count < 1)), self.rows)
            counts -= np.bincount(keys[count == 1], None, self.rows)
        return tone_sums(*(each.reshape(self.tiles, -1)[:, 1:] for each in (counts, totals)))

    def _box_sums(self, line: np.ndarray) -> np.ndarray:
        """Return the sum over each pixel and its neighbours."""
        for stride in self.strides:
            line = line[: -2 * stride] + line[stride:-stride] + line[2 * stride :]
        return line

    def _values(self, _: Request) -> Sums:
        return statistics.of_values(self.block.pixels, self.valid)

    def _levels(self, _: Request) -> Sums:
        return statistics.of_levels(
            self._histogram.reshape(self.tiles, -1)[:, 1:], self.scales.tops
        )
