"""Turning a few files into batches of equal tiles, ready for any device."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gputex.core.objects import Runs
from gputex.core.pixels import pixel_type, tile_view
from gputex.descriptors import FeatureSet
from gputex.files.paths import printable
from gputex.files.read import ALL, ImageError, Page, Pixels, views
from gputex.files.read.errors import errors_of
from gputex.pipeline.channels import Measure
from gputex.pipeline.ranges import GrayRanges
from gputex.pipeline.rows.batch import CHANNEL, Batch, merge
from gputex.pipeline.rows.fingerprint import MODULUS, fingerprint, narrowed_grey
from gputex.pipeline.rows.outcomes import Facts, Parts
from gputex.pipeline.rows.parts import TASK_PIXELS, plan_parts, plan_volumes, tile_cost, tile_grid
from gputex.pipeline.settings import KEYS, NONE, Settings
from gputex.pipeline.source import Item, Part, Source, open_source
from gputex.pipeline.volumes import Volumes
from gputex.pipeline.workers.pool import Failed, NoRoomError, Room
from gputex.texture.ranges import count_outside

_MASK_BYTES = 24  # for each pixel, to sort it into its object


@dataclass
class Decoded:
    """The first items of a task."""

    items: list[Facts | Parts | Failed] = field(default_factory=list)
    """For each, the facts of its tiles, or an outcome that needs no computing."""
    batches: list[Batch] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.items)


def decode(settings: Settings, items: list[Item], room: Room) -> Decoded:
    """Decode as many items as there is room for: a file's size tells little of its pixels."""
    reader, decoded = _Reader(settings, room), Decoded()
    with suppress(NoRoomError):
        for item in items:
            if reader.spent >= TASK_PIXELS:
                break
            name = printable(item.path)
            try:
                with errors_of(name):
                    decoded.items.append(reader.read(item, len(decoded), decoded.batches))
            except ImageError as error:
                kind = "mask" if error.path == printable(item.mask or "") else "channel"
                whose = "" if error.path == name else f"its {kind} {error.path} "
                decoded.items.append(Failed(whose + error.reason))
    decoded.batches = merge(decoded.batches)
    return decoded


class _Plan(NamedTuple):
    """What reading a part takes."""

    part: Part
    pixels: int
    held: int
    """The bytes of its tiles."""
    decoding: int
    """The bytes that the decoders hold meanwhile."""


class _Tally:
    """Gathers the facts of one page or volume."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.counted = self.outside = self.prints = 0

    def binned(self, measure: Measure, values: np.ndarray, channel: int) -> FeatureSet:
        ranges = self.settings.ranges
        return ranges.fill(measure.features, values.dtype, channel) if ranges else measure.features

    def count(self, pixels: Pixels, channel: int) -> None:
        settings = self.settings
        watched = GrayRanges(settings.watched) if settings.watched else settings.ranges
        if watched and (ends := watched.of_channel(channel)):
            more, beyond = count_outside(pixels.keeping(settings.reading.keep), ends)
            self.counted, self.outside = self.counted + more, self.outside + beyond

    def facts(self, page: Page, axes: str) -> Facts:
        kind = pixel_type(page.dtype)
        return Facts(kind, axes, self.counted, self.outside, self.prints % MODULUS)


class _Reader:
    def __init__(self, settings: Settings, room: Room) -> None:
        self.settings, self.room = settings, room
        self.spent = self.held = 0  # in pixels, and in bytes
        self._plans: dict[Any, _Plan] = {}

    def read(self, item: Item, owner: int, batches: list[Batch]) -> Facts | Parts:
        """Add the item's tiles to the batches, unless it is to be done in parts."""
        source, kind = open_source(item, self.settings.reading), None
        if self.settings.reading.volume:
            return self._read_volumes(source.volumes, item.part, owner, batches)
        if not (item.part or item.mask or item.channels) and len(source.image) == 1:
            kind = source.page(0).layout  # planning costs as much as reading a small file
        if not (plan := self._plans.get(kind)):
            parts = [item.part] if item.part else plan_parts(source, self.settings)
            if len(parts) > 1:
                return Parts(parts)
            plan = self._plan(source, parts[0])
            if kind:
                self._plans[kind] = plan
        self.held += plan.held
        self.room.claim(self.held + plan.decoding)
        self.spent += plan.pixels
        found: list[Batch] = []
        facts = [self._read_page(source, k, plan.part, owner, found) for k in plan.part.pages]
        batches += found
        return Facts.joined(facts)

    def _read_volumes(
        self, volumes: Volumes, part: Part | None, owner: int, batches: list[Batch]
    ) -> Facts | Parts:
        settings = self.settings
        if len(parts := [part] if part else plan_volumes(volumes, settings)) > 1:
            return Parts(parts)
        [volume], measures = parts[0].pages, settings.measures(volumes.first)
        every = volumes.places(volume)
        places = [every[k] for k in parts[0].rows or ()]
        need = volumes.need(places, measures.channels)
        self.room.claim(self.held + need)
        time, found, tally = volumes.page(volume).t, [], _Tally(settings)
        for region in volumes.regions(volume, places, measures.channels):
            for k, (pixels, measure) in enumerate(zip(region.channels, measures, strict=True)):
                keys = [owner, volume, 0, 0, region.number, k, NONE, NONE if time is None else time]
                row = np.array([[*keys, *(region.extents[k] if region.extents else ())]], float)
                values, valid, _ = _at_least(pixels, settings.features.min_side).at(None)
                found.append(Batch(tally.binned(measure, values, k), values, row, None, valid))
                tally.count(pixels, k)
                tally.prints += fingerprint(values) if settings.fingerprints and not k else 0
        batches += found
        self.spent += sum(batch.pixels.size for batch in found)
        self.held += 3 * sum(batch.pixels.nbytes for batch in found)
        return tally.facts(volumes.first, "t" * (time is not None))

    def _plan(self, source: Source, part: Part) -> _Plan:
        page, mask = source.page(part.pages.start), source.mask(part.pages.start)
        if part.rows and part.columns:
            tiles = len(part.rows) * len(part.columns)
        else:
            tiles = len(part.pages) * math.prod(tile_grid(page.shape, self.settings))
        pixels = tiles * tile_cost(page, self.settings)
        # The window, and then its tiles.
        size = max(page.type_of(each.channel).itemsize for each in self.settings.measures(page))
        each = 2 * (size + page.may_lack_data) + _MASK_BYTES * bool(mask)
        decoding = page.block_bytes + source.image.held_bytes
        if mask and source.masks:
            decoding += mask.block_bytes + source.masks.held_bytes
        return _Plan(part, pixels, pixels * each, decoding)

    def _read_page(
        self, source: Source, index: int, part: Part, owner: int, batches: list[Batch]
    ) -> Facts:
        settings, page, mask = self.settings, source.page(index), source.mask(index)
        tile, stride, tally = settings.tile, settings.stride, _Tally(settings)
        window, tops, lefts = (ALL, ALL), range(1), range(1)
        if tile and stride and page.shape != (tile, tile):
            grid = tile_grid(page.shape, settings)
            rows, columns = part.rows or range(grid[0]), part.columns or range(grid[1])
            tops = range(rows.start * stride, rows.stop * stride, stride)
            lefts = range(columns.start * stride, columns.stop * stride, stride)
            window = (slice(tops[0], tops[-1] + tile), slice(lefts[0], lefts[-1] + tile))
        measures, labels = settings.measures(page), _objects(mask, window) if mask else None
        if labels is None:
            inside, found = None, page.read_channels(measures.channels, *window)
        else:
            inside = labels != 0
            found = views.read_where(page, measures.channels, window, inside)
        kept = None
        if labels is not None or settings.reading.tissue:  # tiles of background give no rows
            kept = self._holding(
                found[0].within(inside).valid if settings.reading.tissue else inside
            )
        (down, across), regions = page.scale, self._tiles(labels, kept)
        z, t = NONE if page.z is None else page.z, NONE if page.t is None else page.t
        # Until the area and centroid are known, their columns hold what is needed for them.
        rest = (z, t, 0, down, across)[: len(settings.keys) - KEYS.index("z")]
        places = [
            (owner, index, round(y * down), round(x * across), 0, 0, *rest)
            for y in tops
            for x in lefts
        ]
        for k, (pixels, measure) in enumerate(zip(found, measures, strict=True)):
            features = tally.binned(measure, pixels.values, k)
            keys = np.array(places, float)
            keys[:, CHANNEL] = k
            tiles, valid = self._tiles(pixels.values, kept), self._tiles(pixels.valid, kept)
            if not len(tiles):
                continue
            batches += Batch(
                features, tiles, keys if kept is None else keys[kept.ravel()], regions, valid
            ).split()
            tally.count(pixels.within(inside), k)
            if settings.fingerprints and not k:
                narrow = None if measure.channel is not None else narrowed_grey(page, window)
                tally.prints += fingerprint(tiles if narrow is None else self._tiles(narrow, kept))
        return tally.facts(page, "t" * (t != NONE) + "z" * (z != NONE))

    def _view(self, image: np.ndarray) -> np.ndarray:
        """``(rows, columns, h, w)``."""
        tile = self.settings.tile
        if tile is None or image.shape == (tile, tile):
            return image[None, None]
        return tile_view(image, tile, self.settings.stride)

    def _holding(self, wanted: np.ndarray | None) -> Any:
        """Which tiles hold a wanted pixel. None is all."""
        return None if wanted is None else self._view(wanted).any(axis=(2, 3))

    def _tiles(self, image: Any, kept: np.ndarray | None) -> Any:
        """``(n, h, w)``, or None for None."""
        if image is None:
            return None
        view = self._view(image)
        if kept is not None and not kept.all():
            return np.ascontiguousarray(view[kept])
        return np.ascontiguousarray(view).reshape(-1, *view.shape[2:])


def _at_least(pixels: Pixels, side: int) -> Pixels:
    """A box that is too thin for the features is padded with voxels that do not count."""
    margins = [(0, max(0, side - length)) for length in pixels.values.shape]
    if pixels.valid is None or not any(after for _, after in margins):
        return pixels
    return pixels.changed(lambda array: np.pad(array, margins))


def _objects(mask: Page, window: tuple[slice, slice]) -> np.ndarray:
    labels = mask.labels(*window)
    if problem := Runs.of(labels).problem():
        raise ImageError(mask.path, problem)
    return labels
