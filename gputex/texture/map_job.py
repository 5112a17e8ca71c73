"""A dense map, computed in overlapping pieces of bounded size."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, TypeVar

import numpy as np

from gputex.backends import Backend, run_on, tile_stats
from gputex.backends.block import Block
from gputex.core.arrays import Array, to_host
from gputex.core.checks import whole_number
from gputex.core.pixels import Pixels, tile_view
from gputex.core.slices import batches, even_share, mirror_source, read_mirrored
from gputex.descriptors import Feature, FeatureSet
from gputex.descriptors.responses import Placed, by_response, filter_of
from gputex.descriptors.sets import Ranges
from gputex.descriptors.tallies import Outside
from gputex.filters import Box, Filter, grown, relative
from gputex.texture.stack import with_data

Result = TypeVar("Result")
Reader = Callable[[slice, slice], Pixels]
"""Gives the grey pixels of a rectangle of an image, on the host or on a card.

Filters read all of them that are in their outline, if they have one, and else those that are valid.
"""
Rectangle = tuple[slice, slice]

MAX_WINDOW = 1024
PIECE_VALUES = {"cpu": 2**21, "cuda": 2**26}
"""The memory budget of a piece: about this many float64 values."""
VALUE_WORK = 16
"""A value of a map takes at least this many times the work of a label."""
SLIDING_KERNELS = 6


@dataclass(frozen=True)
class MapPlan:
    """Which pixels of an ``(H, W)`` image each position of its map looks at."""

    size: tuple[int, ...]
    features: FeatureSet
    window: int
    step: int

    def __post_init__(self) -> None:
        whole_number("step", self.step)
        if whole_number("window", self.window, self.features.min_side) > MAX_WINDOW:
            raise ValueError(f"`window=` must be at most {MAX_WINDOW}, not {self.window}.")
        if self.features.has_shape:
            raise ValueError("shape measures objects, and so has no map; leave it out.")
        if self.window > min(self.size):
            raise ValueError(
                f"a window of {self.window} is larger than the image, which is {self.size[0]} high "
                f"and {self.size[1]} wide; use a smaller one."
            )

    @property
    def shape(self) -> tuple[int, int, int]:
        """The map's rows, columns and features."""
        rows, columns = (-(-side // self.step) for side in self.size)
        return rows, columns, self.features.width

    @property
    def whole(self) -> Rectangle:
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    def cut(self, part: Rectangle, tall: int, wide: int) -> list[Rectangle]:
        """Cover a part of the map with rectangles of at most this size, row by row."""
        rows, columns = (
            [
                slice(start, min(start + most, span.stop))
                for start in range(span.start, span.stop, most)
            ]
            for span, most in zip(part, (tall, wide), strict=True)
        )
        return list(product(rows, columns))

    def under(self, part: Rectangle) -> Rectangle:
        """The pixels under these positions' windows. They may pass the image's edges."""
        first, step = -(self.window // 2), self.step
        rows, columns = (
            slice(first + span.start * step, first + (span.stop - 1) * step + self.window)
            for span in part
        )
        return rows, columns

    @property
    def work(self) -> int:
        """The work of the whole map, in labels of a 3×3 pattern."""
        filtering = math.prod(self.size) * self.features.filters.cost(2)
        return math.prod(self.shape) * VALUE_WORK + int(filtering)

    @property
    def kernels(self) -> int:
        """About how many kernels the map compiles at its first run on a card."""
        return self.features.kernels + SLIDING_KERNELS

    def run(
        self,
        job: Callable[[Backend], Result],
        device: str,
        threads: int | None,
        image: Array = None,
        mask: Array = None,
        count: int = 1,
    ) -> Result:
        """Return ``job(backend)``, on the backend that suits so many whole maps."""
        work = count * self.work
        return run_on(
            device, job, image, mask=mask, work=work, kernels=self.kernels, threads=threads
        )


class MapJob:
    """The map of an image that is read a rectangle at a time. Its parts join with no seams."""

    def __init__(
        self,
        plan: MapPlan,
        read: Reader,
        backend: Backend,
        watched: Ranges | None = None,
        stated: Ranges | None = None,
    ) -> None:
        self.plan, self.read, self.backend, self.watched = plan, read, backend, watched or {}
        self.stated = stated or {}
        self.tallies: list[tuple[Filter, np.ndarray]] = []
        """For each piece of each watched response, how many positions count and are outside."""
        self.clipped: list[tuple[Filter, np.ndarray]] = []
        """The same for the ends that the user has ``stated``."""
        self._reading = threading.Lock()

    def compute(
        self,
        features: FeatureSet,
        part: Rectangle,
        done: Callable[[int], Any] = int,
        out: Array = None,
    ) -> Array:
        """Return the values of a part of the map, as float64 on the host or in ``out``.

        ``done`` hears of each piece's positions.
        """
        backend, plan = self.backend, self.plan
        height, length = (span.stop - span.start for span in part)
        budget = PIECE_VALUES[backend.name.partition(":")[0]]
        positions = budget // max(
            max(features.unfiltered.width, 32) * min(plan.step, 4) ** 2, plan.step**2 // 8
        )
        overlap = plan.window + 2 * max(features.margins(2, has_gaps=False))
        least = -(-2 * overlap // plan.step)  # keeps the overlap of pieces in proportion
        wide = even_share(length, max(2 * math.isqrt(positions), least))
        tall = even_share(height, max(positions // wide, least))

        response_at = features.each_column(map(filter_of, features))

        def fill(columns: slice, rows: slice) -> None:
            piece = rows, columns
            under = plan.under(piece)
            ys, xs = (
                slice(a.start - b.start, a.stop - b.start) for a, b in zip(piece, part, strict=True)
            )
            source = tuple(map(mirror_source, under, plan.size))
            for placed, response in self._responses(features, source):
                block = _mirrored(response, under, plan.size)
                self._tally(response_at[placed[0][1].start], block)
                for feature, bands in placed:
                    values = feature.slide(backend.counting, block, plan.window, plan.step)
                    if values is None:
                        values = self._window_by_window(block, feature)
                    if backend.xp is not np:  # narrower values cross to the host sooner
                        values = values.astype(out.dtype, copy=False)
                    backend.store(out[ys, xs, bands], values)
            done((ys.stop - ys.start) * (xs.stop - xs.start))

        def fill_piece(piece: Rectangle) -> None:
            backend.fit(partial(fill, piece[1]), piece[0])

        with backend:
            if out is None:
                out = np.empty((height, length, features.width))
            backend.each(fill_piece, plan.cut(part, tall, wide))
        return out

    def extent(self, part: Rectangle | None = None) -> Ranges:
        """Each response's least and greatest finite, unmasked value, in a rectangle or in all."""
        features, found = self.plan.features, []
        response_at = features.each_column(map(filter_of, features))
        part = part or (slice(0, self.plan.size[0]), slice(0, self.plan.size[1]))
        with self.backend:
            for rectangle in self.plan.cut(part, 1024, 1024 if features.is_filtered else 4096):
                for [(_, bands), *_], block in self._responses(features, rectangle):
                    low, high = tile_stats.raw_extent(self.backend.counting, block)
                    found.append({response_at[bands.start]: (float(low[0]), float(high[0]))})
        return joint_extent(found)

    def _tally(self, response: Filter, block: Block) -> None:
        window, step = self.plan.window, self.plan.step
        spans = [slice(window // 2, n - (window - 1) // 2, step) for n in block.pixels.shape[1:]]
        for ranges, tallies in ((self.watched, self.tallies), (self.stated, self.clipped)):
            if response in ranges:
                outside = Outside(*ranges[response])
                [counts] = to_host(
                    outside.compute(self.backend.counting, block[:, *spans], "valid")
                )
                tallies.append((response, counts.astype(int)))

    def _responses(self, features: FeatureSet, box: Box) -> Iterator[tuple[Placed, Block]]:
        """Yield the features of each response, with that response in a rectangle of the image."""
        outer = grown(box, features.margins(2), self.plan.size)
        with self._reading:
            pixels = self.read(*outer)

        def put(mask: Array) -> Array:
            return None if mask is None else self.backend.put(mask).astype(bool)[None]

        block = Block(self.backend.put(pixels.values)[None], put(pixels.valid))
        if not features.is_filtered:
            return by_response(features, block)
        block.known = put(with_data(pixels))
        return by_response(features, block, relative(box, outer))

    def _window_by_window(self, block: Block, feature: Feature) -> Array:
        """Cuts out the windows as tiles."""
        counting, window, step = self.backend.counting, self.plan.window, self.plan.step
        xp, pixels = counting.xp, tile_view(block.pixels[0], window, step)
        mask = None if block.mask is None else tile_view(block.mask[0], window, step)
        rows, columns = pixels.shape[:2]
        item_bytes = max(window**2 * pixels.itemsize, 8 * feature.scratch)
        out = xp.empty((rows * columns, feature.length))
        for some in batches(len(out), counting.batch_bytes // item_bytes):
            where = xp.unravel_index(xp.arange(some.start, some.stop), (rows, columns))
            tiles = Block(pixels[where], None if mask is None else mask[where])
            out[some] = feature.compute(counting, tiles, "valid")
        return out.reshape(rows, columns, -1)


def joint_extent(extents: Iterable[Ranges]) -> Ranges:
    """Return the extent of each response, from those of its parts."""
    joint: dict[Filter, tuple[float, float]] = {}
    for extent in extents:
        for response, (low, high) in extent.items():
            least, most = joint.get(response, (low, high))
            joint[response] = min(least, low), max(most, high)
    return joint


def _mirrored(block: Block, window: Rectangle, size: tuple[int, ...]) -> Block:
    """Return a window that may pass the image's edges, from the block of its ``mirror_source``."""
    return Block(*read_mirrored(lambda *_: [block.pixels, block.mask], window, size))
