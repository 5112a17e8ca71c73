"""A dense map, computed in overlapping pieces of bounded size."""

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np

from gputex.arrays import Array
from gputex.backends import select, survey, windows
from gputex.backends.block import Block, batches, even_share
from gputex.backends.cells import layout
from gputex.patterns import CLBP, MRELBP, Gray, Pattern
from gputex.patterns.rules import Bins
from gputex.texture import formulas
from gputex.texture.pixels import tile_view
from gputex.texture.vectors import (
    GLCM,
    Cooccurrence,
    Feature,
    Features,
    block_features,
    effort,
    fractions,
    min_side,
    parse_features,
    pattern_of,
    scratch,
    width,
)

Reader = Callable[[slice, slice], tuple[Array, Array | None]]
"""Gives the grey pixels of a rectangle of an image, and their mask or None."""

MAX_WINDOW = 1024
VALUE_WORK = 16
"""A value of a map takes at least this many times the work of a label."""
SLIDING_KERNELS = 60
PIECE_VALUES = {"cpu": 2**21, "cuda": 2**27}
"""The memory budget of a piece: about this many float64 values."""


class MapJob:
    """The map of an image that is read a rectangle at a time.

    ``shape`` is the map's, and :meth:`compute` gives any part of it, with no seams. ``near`` is an
    array whose card is to be used, and ``extent`` the image's grey range if it is known.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype,
        read: Reader,
        features: Features,
        *,
        window: int,
        step: int = 1,
        device: str = "auto",
        threads: int | None = None,
        near: Array = None,
        extent: tuple[float, float] | None = None,
    ) -> None:
        chosen = parse_features(features)
        self.shape = map_shape(shape, np.dtype(dtype), chosen, window, step)
        self.size, self.read, self.window, self.step = shape, read, int(window), int(step)
        work, kernels = math.prod(self.shape) * VALUE_WORK, effort(chosen)[1] + SLIDING_KERNELS
        self.backend = select(device, near, work=work, kernels=kernels, threads=threads)
        self._reading = threading.Lock()
        if any(needs_range(feature, np.dtype(dtype)) for feature in chosen):
            chosen = with_range(chosen, np.dtype(dtype), *(extent or self.extent()))
        self.features = chosen

    def compute(self, rows: slice, columns: slice, to_host: bool = True) -> Array:
        """The float64 features of these rows and columns of the map."""
        (top, bottom, _), (left, right, _) = (
            rows.indices(self.shape[0]),
            columns.indices(self.shape[1]),
        )
        backend, height, length = self.backend, bottom - top, right - left
        budget = PIECE_VALUES[backend.name.partition(":")[0]]
        positions = budget // max(
            max(self.shape[2], 32) * min(self.step, 4) ** 2, self.step**2 // 8
        )
        least = -(-2 * self.window // self.step)  # keeps the overlap of pieces in proportion
        across = even_share(length, max(2 * math.isqrt(positions), least))
        down = even_share(height, max(positions // across, least))

        def fill(piece: tuple[slice, slice]) -> None:
            ys, xs = piece
            block = self._block(
                slice(top + ys.start, top + ys.stop), slice(left + xs.start, left + xs.stop)
            )
            start = 0
            for feature in self.features:
                values = self._feature(block, feature)
                backend.store(out[ys, xs, start : start + values.shape[2]], values)
                start += values.shape[2]

        with backend:
            out = (np if to_host else backend.xp).empty((height, length, self.shape[2]))
            backend.each(fill, list(product(batches(height, down), batches(length, across))))
        return out

    def _read(self, rows: slice, columns: slice) -> Block:
        with self._reading:
            pixels, mask = self.read(rows, columns)
        pixels = self.backend.put(pixels)[None]
        return Block(pixels, None if mask is None else self.backend.put(mask).astype(bool)[None])

    def extent(self) -> tuple[float, float]:
        """The least and greatest finite, unmasked pixel."""
        ends = [math.inf, -math.inf]
        with self.backend:
            for rows, columns in product(batches(self.size[0], 1024), batches(self.size[1], 4096)):
                low, high = survey.raw_extent(self.backend, self._read(rows, columns))
                ends = [min(ends[0], float(low[0])), max(ends[1], float(high[0]))]
        return ends[0], ends[1]

    def _block(self, rows: slice, columns: slice) -> Block:
        """The pixels under these positions' windows, mirrored where they pass the image's edge."""
        ys, xs = (
            pixels_under(positions, length, self.window, self.step)
            for positions, length in zip((rows, columns), self.size, strict=True)
        )
        block = self._read(span(ys), span(xs))
        for axis, places in ((1, ys), (2, xs)):
            if (np.diff(places) < 0).any():
                block = block[(slice(None),) * axis + (self.backend.put(places - places.min()),)]
        return block

    def _feature(self, block: Block, feature: Feature) -> Array:
        """``(rows, columns, width)`` values of one feature."""
        if not self._slides(feature):
            return self._recounted(block, feature)
        pattern = pattern_of(feature)
        rule = pattern.rule(block.pixels.dtype)
        labels = self.backend.labels(block, rule, rule.label_type(masked=True))[0]
        grid = windows.Windows((self.window - 2 * rule.reach,) * 2, (self.step,) * 2)
        if not isinstance(feature, Cooccurrence):
            counts = windows.histograms(self.backend, labels, rule.size, grid)
            if isinstance(feature, Pattern):
                return fractions(counts)
            values = feature.of_counts(counts.reshape(-1, rule.size).astype(np.int64))
            return values.reshape(*counts.shape[:2], -1)
        recipe, cells = formulas.recipe(feature.statistics, True), layout(rule.size, True)
        columns = feature.arrange(
            recipe.columns(
                windows.pair_sums(self.backend, labels, offset, cells, grid, recipe.sums)
            )
            for offset in feature.offsets
        )
        return self.backend.xp.stack(columns).transpose(1, 2, 0)

    def _slides(self, feature: Feature) -> bool:
        """Whether running counts can give the feature, and with less work than counting afresh."""
        if isinstance(feature, Cooccurrence):
            sums = formulas.recipe(feature.statistics, True).sums
            return windows.NOT_SLIDING not in sums and (
                self.step == 1 or 3 * self.step <= self.window
            )
        if isinstance(feature, CLBP | MRELBP):
            return False  # the thresholds of those two are the window's own means
        return pattern_of(feature).size * self.step**2 <= min(8 * self.window**2, 2**12)

    def _recounted(self, block: Block, feature: Feature) -> Array:
        """Cuts out the windows as tiles."""
        xp = self.backend.xp
        pixels = tile_view(block.pixels[0], self.window, self.step)
        mask = None if block.mask is None else tile_view(block.mask[0], self.window, self.step)
        rows, columns = pixels.shape[:2]
        item_bytes = max(self.window**2 * pixels.itemsize, 8 * scratch([feature]))
        out = xp.empty((rows * columns, width(feature)))
        for some in batches(len(out), self.backend.batch_bytes // item_bytes):
            where = xp.unravel_index(xp.arange(some.start, some.stop), (rows, columns))
            tiles = Block(pixels[where], None if mask is None else mask[where])
            out[some] = block_features(self.backend, tiles, [feature])
        return out.reshape(rows, columns, -1)


def map_shape(
    shape: tuple[int, ...], dtype: np.dtype, chosen: tuple[Feature, ...], window: int, step: int
) -> tuple[int, int, int]:
    """The shape of an image's map. Settings that cannot work are refused."""
    if not isinstance(step, Integral) or step < 1:
        raise ValueError(f"step must be a whole number of at least 1, not {step!r}.")
    if not isinstance(window, Integral) or not min_side(chosen) <= window <= MAX_WINDOW:
        raise ValueError(
            f"window must be a whole number from {min_side(chosen)} to {MAX_WINDOW} "
            f"for these features, not {window!r}."
        )
    if window > min(shape):
        raise ValueError(
            f"a window of {window} is larger than the image, which is {shape[0]} high and "
            f"{shape[1]} wide; use a smaller one."
        )
    for feature in chosen:  # a pattern may refuse the type
        for part in pattern_of(feature).parts:
            part.rule(dtype)
    return -(-shape[0] // step), -(-shape[1] // step), sum(map(width, chosen))


def needs_range(feature: Feature, dtype: np.dtype) -> bool:
    if not isinstance(feature, Gray | GLCM):
        return False
    return isinstance(rule := pattern_of(feature).rule(dtype), Bins) and not rule.is_fixed


def with_range(
    chosen: tuple[Feature, ...], dtype: np.dtype, low: float, high: float
) -> tuple[Feature, ...]:
    """The features, with this grey range in those that would take each tile's own."""

    def fixed(feature: Any) -> Feature:
        rule = pattern_of(feature).rule(dtype)
        assert isinstance(rule, Bins)
        start, stop = map(float, rule.ends(np.float64(low), np.float64(high)))
        if not start < stop:  # an empty range puts every pixel in the first bin
            start = start if math.isfinite(start) else 0
            stop = start + max(1, abs(start))
        return replace(feature, low=start, high=stop)

    return tuple(fixed(f) if needs_range(f, dtype) else f for f in chosen)


def pixels_under(positions: slice, length: int, window: int, step: int) -> np.ndarray:
    """The pixel at each place under these positions' windows, along one mirrored axis."""
    start = positions.start * step - window // 2
    places = abs(np.arange(start, start + (positions.stop - 1 - positions.start) * step + window))
    return length - 1 - abs(length - 1 - places)


def span(places: np.ndarray) -> slice:
    """The shortest slice that holds the places."""
    return slice(int(places.min()), int(places.max()) + 1)
