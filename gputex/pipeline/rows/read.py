"""Reading one part of an image as batches of equal tiles, with the keys of their rows."""

from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from gputex.core.objects import Runs
from gputex.core.pixels import Pixels, pixel_type, tile_view
from gputex.descriptors import Feature, FeatureSet
from gputex.descriptors.tallies import InOneBin, Outside, bins_by_width
from gputex.files.read import ALL, ImageError, Page, views
from gputex.files.read.regions import RegionPage
from gputex.filters import Filter
from gputex.pipeline.filtering import fitted_to, regions_to_measure
from gputex.pipeline.outliers import without_outliers
from gputex.pipeline.rows.batch import Batch, as_one_image
from gputex.pipeline.rows.form import KEYS, NONE, RowForm
from gputex.pipeline.rows.one_bin import count_in_one_bin
from gputex.pipeline.rows.parts import tile_grid
from gputex.pipeline.rows.stats import CLIPPED, ONE_BIN, PixelStats, loss_key, response_key
from gputex.pipeline.sizes import measured_size
from gputex.pipeline.source import Source
from gputex.pipeline.task import Part
from gputex.texture.channel_ranges import GrayRanges
from gputex.texture.ranges import Range, count_outside

_CORNER, _OBJECT = slice(KEYS.index("y"), KEYS.index("x") + 1), KEYS.index("object")
_ONE_TILE = range(1)


class Reader:
    """Reads the parts of images. It counts each channel's pixels outside the ``watched`` ranges."""

    def __init__(self, form: RowForm, watched: GrayRanges) -> None:
        self.form, self.watched = form, watched
        self.tile, self.stride = form.plan.options.tile, form.plan.options.stride
        self.binnings = bins_by_width(form.features)
        self._counts_pixels = bool(watched.ends or form.plan.reading.keep)

    def read(self, source: Source, part: Part, owner: int) -> tuple[list[Batch], PixelStats]:
        """Return a part's batches, and what was learnt about its pixels."""
        batches: list[Batch] = []
        if self.form.plan.reading.volume:
            stats = self._read_volume(source, part, owner, batches)
        else:
            stats = PixelStats.joined(
                [self._read_page(source, index, part, owner, batches) for index in part.pages]
            )
        if self.binnings:
            flattened = sum(count_in_one_bin(batch, self.binnings) for batch in batches)
            stats = stats._replace(in_one_bin=flattened)
        return batches, stats

    def _batch(
        self, owner: int, channel: int, chosen: FeatureSet, tiles: Pixels, *more: Any
    ) -> Batch:
        plan, measure = self.form.plan, 0 if self.form.has_channel_rows else channel
        features = plan.ranges.fill(chosen, tiles.values.dtype, channel)
        if not chosen.is_filtered:
            return Batch(owner, measure, features, tiles, *more)
        ranges = plan.ranges.of_responses(chosen, channel) if plan.has_chosen_ranges else {}
        features, keys = _watching(features, chosen, channel, tuple(ranges.items()))
        return Batch(owner, measure, features, tiles, *more)._replace(watched=keys)

    def _counts(self, pixels: Pixels, channel: int) -> PixelStats:
        """Return how many pixels are kept, and how many lie outside the channel's watched range."""
        ends = self.watched.of_channel(channel)
        counted, outside = count_outside(pixels, ends) if ends else (0, 0)
        kept = np.count_nonzero(pixels.mask()) if self.form.plan.reading.keep else 0
        has_several = len(self.watched.ends) > 1 or self.watched.responses
        tallies = [(channel, counted, outside)] if ends and has_several else []
        return PixelStats("", "", counted, outside, int(kept), tallies=tallies)

    def _read_volume(
        self, source: Source, part: Part, owner: int, batches: list[Batch]
    ) -> PixelStats:
        [volume], volumes = part.pages, source.volumes
        measures, numbers = (
            self.form.measures(volumes.first),
            self.form.channel_numbers(volumes.first),
        )
        time, size = volumes.page(volume).t, measured_size(source, int(volumes.pages[volume, 0]))
        kind, axes = pixel_type(volumes.first.dtype), "" if time is None else "t"
        stats = [PixelStats(kind, axes, sizes=[(volume, size)] if size else ())]
        places = volumes.some_places(volume, part.rows or ())
        regions = regions_to_measure(source, volume, places, measures.channels, self.form.features)
        for region in regions:
            for place, (k, pixels) in enumerate(zip(numbers, region.channels, strict=True)):
                keys = [volume, 0, 0, region.number, k, NONE, NONE if time is None else time]
                if region.extents:
                    keys += region.extents[place].tolist()
                box = _at_least(pixels, self.form.features.min_side).at(None)
                chosen = fitted_to(measures[place].features, source)
                batch = self._batch(owner, k, chosen, box, np.array([keys], float))
                if chosen.is_filtered and region.number:
                    known = Pixels(pixels.values, region.known[place]).mask()
                    around = _at_least(Pixels(pixels.values, known), chosen.min_side)
                    batch = batch._replace(known=around.mask()[None])
                batches.append(batch)
                if self._counts_pixels:
                    stats.append(self._counts(pixels, k))
        return PixelStats.joined(stats)

    def _read_page(
        self, source: Source, index: int, part: Part, owner: int, batches: list[Batch]
    ) -> PixelStats:
        page, mask = source.page(index), source.mask(index)
        window, tops, lefts = self._window(page, part)
        measures, numbers = self.form.measures(page), self.form.channel_numbers(page)
        layers: Sequence[np.ndarray | None] = [None]
        inside = None
        if mask is None:
            found = page.read_channels(measures.channels, *window)
        else:
            layers = _objects(mask, window, None if self.tile else part.rows)
            inside = needed = reduce(np.logical_or, [labels != 0 for labels in layers])
            if self.form.features.is_filtered:  # filters read the pixels round the objects too
                needed = np.broadcast_to(inside.any(), inside.shape)
            found = views.read_where(page, measures.channels, window, needed)
        size, before = measured_size(source, index), len(batches)
        stats = [
            PixelStats(pixel_type(page.dtype), _axes(page), sizes=[(index, size)] if size else ())
        ]
        for labels in layers:
            wanted = self._wanted_tiles(found[0], labels) if self.form.has_extents else None
            if wanted is not None and not wanted.any():
                continue
            regions = None if labels is None else self._tiles(labels, wanted)
            for k, pixels, measure in zip(numbers, found, measures, strict=True):
                tiles = pixels.changed(partial(self._tiles, wanted=wanted))
                tiles = without_outliers(tiles, self.form.plan.reading.outliers, regions)
                keys = _tile_keys(index, tops, lefts, page.scale, k, page.z, page.t)
                if self.form.has_extents:
                    keys = keys if wanted is None else keys[wanted.ravel()]
                    keys = _with_extents(keys, tiles, regions, page.scale)
                chosen = fitted_to(measure.features, source, index)
                chosen.check_filters(tiles.values.shape[1:])
                batches += self._batch(owner, k, chosen, tiles, keys, regions).split()
        if self._counts_pixels and len(batches) > before:
            stats += map(self._counts, [pixels.within(inside) for pixels in found], numbers)
        return PixelStats.joined(stats)

    def _window(self, page: Page, part: Part) -> tuple[tuple[slice, slice], range, range]:
        """Return the pixels that a part covers, and the top and left edges of its tiles."""
        tile, stride = self.tile, self.stride
        if not (tile and stride) or page.shape == (tile, tile):
            return (ALL, ALL), _ONE_TILE, _ONE_TILE
        grid = tile_grid(page.shape, self.form.plan.options)
        rows, columns = part.rows or range(grid[0]), part.columns or range(grid[1])
        tops = range(rows.start * stride, rows.stop * stride, stride)
        lefts = range(columns.start * stride, columns.stop * stride, stride)
        return (slice(tops[0], tops[-1] + tile), slice(lefts[0], lefts[-1] + tile)), tops, lefts

    def _wanted_tiles(self, pixels: Pixels, labels: np.ndarray | None) -> Any:
        """Return which tiles hold some object or tissue, or None for all. Others give no rows."""
        inside = None if labels is None else labels != 0
        if self.form.plan.reading.tissue:
            _, valid, outline = pixels.within(inside)
            inside = valid if outline is None else outline
        return None if inside is None else self._grid(inside).any(axis=(2, 3))

    def _grid(self, plane: np.ndarray) -> np.ndarray:
        """Return the ``(rows, columns, h, w)`` view of a plane's tiles."""
        if self.tile is None or plane.shape == (self.tile, self.tile):
            return plane[None, None]
        return tile_view(plane, self.tile, self.stride)

    def _tiles(self, plane: np.ndarray, wanted: np.ndarray | None) -> np.ndarray:
        """Return the ``(n, h, w)`` wanted tiles of a plane."""
        grid = self._grid(plane)
        if wanted is not None and not wanted.all():
            return np.ascontiguousarray(grid[wanted])
        return np.ascontiguousarray(grid).reshape(-1, *grid.shape[2:])


@lru_cache(maxsize=256)
def _watching(
    filled: FeatureSet, given: FeatureSet, channel: int, ranges: tuple[tuple[Filter, Range], ...]
) -> tuple[FeatureSet, tuple[str, ...]]:
    """Return the features with the tallies of their responses after them, and the tallies' keys.

    ``given`` are the features before they were ``filled`` with the ``ranges`` that the run chose.
    """
    counts: dict[str, tuple[Filter, Feature]] = {}
    for response, ends in ranges:
        counts[response_key(channel, str(response))] = response, Outside(*ends)
    for response, ends in given.stated_ends.items():
        counts[loss_key(CLIPPED, str(response))] = response, Outside(*ends)
    for response, binnings in given.bins_by_width.items():
        counts[loss_key(ONE_BIN, str(response))] = response, InOneBin(binnings)
    return filled.with_counts(counts.values()), tuple(counts)


def _axes(page: Page) -> str:
    return ("" if page.t is None else "t") + ("" if page.z is None else "z")


@lru_cache(maxsize=8)
def _tile_keys(
    index: int,
    tops: range,
    lefts: range,
    scale: tuple[float, float],
    channel: int,
    z: int | None,
    t: int | None,
) -> np.ndarray:
    """Return the ``KEYS`` of each tile. Images of one size share them, so they are read-only."""
    keys = np.empty((len(tops), len(lefts), len(KEYS)))
    keys[...] = index, 0, 0, 0, channel, NONE if z is None else z, NONE if t is None else t
    keys[..., KEYS.index("y")] = np.rint(np.multiply(tops, scale[0]))[:, None]
    keys[..., KEYS.index("x")] = np.rint(np.multiply(lefts, scale[1]))
    keys.flags.writeable = False
    return keys.reshape(-1, len(KEYS))


def _with_extents(
    keys: np.ndarray, tiles: Pixels, regions: np.ndarray | None, scale: tuple[float, float]
) -> np.ndarray:
    """Return the keys of each tile or of each object in it, with its area and its centroid."""
    counted = tiles.without_nan().valid
    if regions is None:
        sums = _tile_sums(counted, tiles.values.shape)
    else:
        labels, span = as_one_image(regions)
        every = known = Runs.of(labels)
        if counted is not None:
            known = Runs.of(np.where(counted.reshape(labels.shape), labels, 0))
        sums = known._replace(y=known.y % regions.shape[1]).sums(every.ids)
        tile, number = np.divmod(every.ids.astype(np.int64), span)
        keys = keys[tile]
        keys[:, _OBJECT] = number
    area, pixel_sides = sums[:, :1], np.array(scale, float)
    centres = sums[:, 1:] / np.where(area, area, np.nan)
    centroids = keys[:, _CORNER] + centres * pixel_sides + (pixel_sides - 1) / 2
    return np.column_stack([keys, area, centroids])


def _tile_sums(counted: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    """Return how many pixels count in each tile, and the sums of their rows and columns."""
    count, height, width = shape
    if counted is None:
        return np.tile(height * width * np.array([2, height - 1, width - 1]) / 2, (count, 1))
    rows, columns = (counted.sum(axis, np.int64) for axis in (2, 1))
    return np.column_stack([rows.sum(1), rows @ np.arange(height), columns @ np.arange(width)])


def _at_least(pixels: Pixels, side: int) -> Pixels:
    """Pad a box that is too thin for the features with voxels that do not count."""
    margins = [(0, max(0, side - length)) for length in pixels.values.shape]
    if pixels.valid is None or not any(after for _, after in margins):
        return pixels
    return pixels.changed(lambda array: np.pad(array, margins))


def _objects(mask: Page, window: tuple[slice, slice], some: range | None) -> list[np.ndarray]:
    """Return a mask's layers of labels: with all its objects, or ``some`` in ascending order."""
    layers = mask.layers(*window)
    runs = list(map(Runs.of, layers))
    if not isinstance(mask, RegionPage) and (problem := runs[0].problem()):
        raise ImageError(mask.path, problem)
    if some is None:
        return layers
    wanted = np.sort(np.concatenate([each.ids for each in runs]))[some.start : some.stop]
    return [labels * np.isin(labels, wanted) for labels in layers]
