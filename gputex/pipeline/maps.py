"""Feature maps of image files, streamed to TIFFs: the work of ``gputex map``."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.backends import Backend
from gputex.core.slices import batches
from gputex.descriptors import Features, FeatureSet
from gputex.descriptors.columns import Columns
from gputex.files.paths import PathLike, Paths, printable, reusable
from gputex.files.read import ImageError, Pixels
from gputex.files.read.overview import overview_of
from gputex.files.read.raster import Raster
from gputex.files.tables import describe
from gputex.files.write import rasters
from gputex.files.write.atomic import remove_drafts
from gputex.files.write.ownership import check_room, claim
from gputex.files.write.seal import sealed_write
from gputex.filters import Filter, Filters, grown
from gputex.pipeline import channels
from gputex.pipeline.file_task import FILE_WORK, Destination, FileTask, plan_files, write_files
from gputex.pipeline.filtering import fitted_to
from gputex.pipeline.inputs import Input
from gputex.pipeline.listing import is_one_image
from gputex.pipeline.notices import clipped_warning
from gputex.pipeline.options import Options
from gputex.pipeline.progress import pixel_bar
from gputex.pipeline.ranges import is_unserved
from gputex.pipeline.report import Report, say
from gputex.pipeline.runner import open_pool
from gputex.pipeline.source import Source
from gputex.pipeline.task import Effort, Job
from gputex.pipeline.workers.worker import Worker
from gputex.plotting import maps as sheets
from gputex.plotting.figure import shorten
from gputex.plotting.overview import Cells
from gputex.plotting.thumbnail import Thumbnail
from gputex.texture.channel_ranges import GrayRanges
from gputex.texture.map_job import (
    MAX_WINDOW,
    SLIDING_KERNELS,
    VALUE_WORK,
    MapJob,
    MapPlan,
    Rectangle,
)
from gputex.texture.ranges import count_outside, outside_warning
from gputex.texture.vectors import features_for

CHUNK_VALUES = 1 << 23
"""About how many values of the map, or pixels of the image, are held at once."""
_MOST_BANDS = 2**16 - 1
_PANELS = 63
_FLOAT32 = np.finfo(np.float32)
_ORIGIN = "map"
_SLOW = 1 << 26  # positions times the window's side: about a minute
_MAP_BYTES = 150_000_000  # for the pieces and tiles of one map
_VALUE_ON_HOST = 2  # the work of converting, writing and sealing one value


class MapResult(NamedTuple):
    shape: tuple[int, int, int]
    """The shape of the map, or of a folder's last map."""
    report: Report


def write_map(
    paths: Paths,
    output: PathLike,
    features: Features,
    *,
    filter: Filters | None = None,
    window: int = 15,
    step: int = 1,
    contact_sheet: PathLike | None = None,
    threads: int | None = None,
    **options: Any,
) -> MapResult:
    """Write ``feature_map`` of an image file as a tiled float32 TIFF, in bounded memory.

    Bands are named after the channels and features. A GeoTIFF's place and no-data value are kept.
    For a folder or several files, ``output`` and ``contact_sheet`` are folders, and all the maps
    share their grey ranges. ``options`` are the keywords of ``Options``.
    """
    started, paths = time.perf_counter(), reusable(paths)
    chosen = features_for(features, 2, filter)
    is_one = is_one_image(paths)
    checked = Options.for_rasters(**options | {"workers": options.get("workers") or threads})
    MapPlan((MAX_WINDOW, MAX_WINDOW), chosen, window, step)  # checks the window and the step
    if is_one and Path(output).suffix.lower() not in (".tif", ".tiff"):
        raise ValueError(f"a map is a TIFF, so end {printable(str(output))} in .tif.")
    if is_one and contact_sheet and Path(contact_sheet).suffix.lower() != ".png":
        raise ValueError(f"the sheet is a PNG, so end {printable(str(contact_sheet))} in .png.")
    with open_pool(checked, in_this_process=is_one) as pool:
        plan = plan_files(
            paths, checked, pool, [output, contact_sheet] if contact_sheet else [output]
        )
        maps = Destination.of(output, [".tif"], plan, is_one)
        pictures = Destination.of(contact_sheet, [".png"], plan, is_one) if contact_sheet else None
        task = MapTask(plan.with_ranges(chosen, pool), maps, pictures, chosen, window, step)
        made, report = write_files(task, pool, started)
    report.warnings += outside_warning(*sum((each.tally for each in made), np.zeros(2, int)))
    report.warnings += clipped_warning(
        {
            of: sum((each.clipped.get(str(of), 0) for each in made), np.zeros(2, int))
            for of in chosen.stated_ends
        }
    )
    return MapResult(made[-1].shape if made else (0, 0, 0), report)


class _Written(NamedTuple):
    shape: tuple[int, int, int]
    tally: np.ndarray
    """How many pixels count, and how many of those fall outside the grey range."""
    clipped: dict[str, np.ndarray]
    """The same for the ends that the user gave, by the text of each response."""


@dataclass(frozen=True)
class MapTask(FileTask):
    sheets: Destination | None
    features: FeatureSet
    window: int
    step: int

    @property
    def effort(self) -> Effort:
        values = self.features.width / self.step**2
        kernels = self.features.kernels + SLIDING_KERNELS
        computing = values * VALUE_WORK + self.features.filters.cost(2)
        return Effort(computing, 3 + values * _VALUE_ON_HOST, FILE_WORK, kernels)

    def need(self, job: Job, source: Source) -> int:
        return _MAP_BYTES + 2 * source.decoder_bytes()

    def write(self, image: Input, source: Source, worker: Worker) -> _Written:
        options, raster = self.plan.options, self.plan.raster_of(source)
        source.check_channels(raster.page, raster.channels)
        columns = Columns.of(raster.channels, self.features, options.wide)
        if columns.width > _MOST_BANDS:
            raise ValueError(
                f"a TIFF holds {_MOST_BANDS:,} bands, not {columns.width:,}; ask for fewer."
            )
        features = fitted_to(self.features, source)
        features.check_filters(raster.shape)
        grid = MapPlan(raster.shape, features, self.window, self.step)
        shape, inputs = (*grid.shape[:2], columns.width), [image.path, image.mask]
        output, side = self.output.file_for(image, ".tif"), _tile_side(shape, self.step)
        remove_drafts(output)  # a killed run's may be what fills the disk
        target = claim(output, _ORIGIN, options.overwrite, inputs)
        advice = "use a larger `step=`, fewer features or another disk"
        check_room(target, rasters.tiled_bytes(shape, np.float32, side), advice)
        sheet = None
        if self.sheets:
            sheet = self.sheets.file_for(image, ".png")
            sheet = claim(sheet, sheets.ORIGIN, options.overwrite, inputs)
        unmasked = None
        if features.is_filtered and (source.masks or self.plan.reading.keep):
            unmasked = Raster(source.image[0], raster.channels)
        bands = _Bands(grid, raster, unmasked, self.plan.ranges, worker)
        if self.window > 64 * self.step and shape[0] * shape[1] * self.window > _SLOW:
            step = self.window // 16
            say(f"A window of {self.window} is slow at so many pixels; try `step={step}`.")
        place = replace(source.place.every(self.step), nodata=_as_float32(source.place.nodata))
        shown = np.linspace(0, shape[2] - 1, min(shape[2], _PANELS)).round().astype(int)
        small = Thumbnail((*shape[:2], len(shown)), sheets.panel_side(len(shown)), np.float32)

        def tiles(bar: Any) -> Iterator[np.ndarray]:
            run = side * max(1, CHUNK_VALUES // (side**2 * max(shape[2], self.step**2)))
            for rows, some in grid.cut(grid.whole, side, run):
                values = bands.compute((rows, some), bar.update)
                if sheet:
                    small.add(rows.start, some.start, values[..., shown])
                _mark_missing(values, place.nodata)
                yield from (values[:, part] for part in batches(values.shape[1], side))

        note = json.dumps(describe(self._recorded(raster, bands)))
        shows_bar = options.progress and self.output.is_one_file
        with (
            sealed_write(target, _ORIGIN) as draft,
            pixel_bar(math.prod(shape[:2]) * len(columns), shows_bar) as bar,
        ):
            names = columns.names
            rasters.write_tiles(
                draft, tiles(bar), shape, np.float32, side, names, place, description=note
            )
            self.check_served(image, bands.tallies, worker)
            for (channel, response), (counted, outside) in bands.response_tallies.items():
                if is_unserved(counted, outside):
                    reason = self.plan.unserved_response(channel, str(response), outside / counted)
                    raise ImageError(printable(image.path), reason)
        if sheet:
            self._draw(sheet, source, small, columns, shown)
        tally = sum(bands.response_tallies.values(), bands.tallies.sum(axis=0))
        return _Written(shape, tally, dict(bands.clipped))

    def _draw(
        self, path: Path, source: Source, small: Thumbnail, columns: Columns, shown: np.ndarray
    ) -> None:
        title = f"{shorten(Path(source.image.path).name, 40)}, window {self.window}"
        if len(shown) < columns.width:
            title += f": {len(shown)} of {columns.width:,} bands"
        overview = overview_of(source.image, columns.channels[0], sheets.panel_side(len(shown)))
        bands = Cells.of_pixels(small.pixels, source.page(0).scale, self.step * small.step)
        names = [columns.names[band] for band in shown]
        sheets.draw_bands(path, overview, bands, names, title, source.image.is_slide)

    def _recorded(self, raster: Raster, bands: "_Bands") -> dict[str, Any]:
        pairs = zip(bands.binned, raster.types, strict=True)
        ends = [features.gray_range(dtype) for features, dtype in pairs]
        return {
            "features": str(self.features),
            "filter": str(self.features.filters) if self.features.is_filtered else None,
            "window": self.window,
            "step": self.step,
            "channel": channels.stored(self.plan.options.channel),
            "channels": list(raster.channels) if self.plan.options.wide else None,
            **self.plan.options.recorded_reading(),
            "gray_ranges": ends if any(ends) else None,
            "zeros": self.plan.ranges.zeros or None,
            "response_ranges": self.plan.ranges.responses or None,
        }


class _Bands:
    """The map of each of a raster's channels, with every grey range settled.

    Filters read the ``unmasked`` raster, if a mask or ``keep`` leaves out pixels that hold data.
    """

    def __init__(
        self,
        grid: MapPlan,
        raster: Raster,
        unmasked: Raster | None,
        ranges: GrayRanges,
        worker: Worker,
    ) -> None:
        self.grid, self.raster, self.ranges, self.worker = grid, raster, ranges, worker
        self.tallies = np.zeros((len(raster.types), 2), int)
        self.unmasked, self.binned = unmasked, []
        self.response_tallies: dict[tuple[int, Filter], np.ndarray] = {}
        self.clipped = defaultdict[str, np.ndarray](lambda: np.zeros(2, int))
        for channel, dtype in enumerate(raster.types):
            features = grid.features
            if features.has_own_range:
                features = features.with_own_range(self._on_device(channel, MapJob.extent))
            self.binned.append(ranges.fill(features, dtype, channel))
            for feature in self.binned[-1]:
                feature.check(dtype)

    def compute(self, part: Rectangle, done: Callable[[int], Any]) -> np.ndarray:
        """Return the float32 values at some positions."""
        step, width = self.grid.step, self.grid.features.width
        needed = grown(self.grid.under(part), self.grid.features.margins(2), self.grid.size)
        for raster in filter(None, (self.raster, self.unmasked)):
            raster.read(*needed)  # decodes once
        window = (slice(span.start * step, (span.stop - 1) * step + 1) for span in part)
        centres = [each.at(np.s_[::step, ::step]) for each in self.raster.read(*window)]
        values = np.empty((*centres[0].values.shape, len(centres) * width), np.float32)
        for channel, pixels in enumerate(centres):
            own = values[..., channel * width : (channel + 1) * width]
            if pixels.valid is None or pixels.valid.any():
                features = self.binned[channel]
                fill = partial(MapJob.compute, features=features, part=part, done=done, out=own)
                self._on_device(channel, fill)
            else:
                done(pixels.valid.size)
            if pixels.valid is not None:
                own[~pixels.valid] = np.nan
            if ends := self.ranges.of_channel(channel):
                self.tallies[channel] += count_outside(pixels, ends)
        return values

    def _on_device(self, channel: int, function: Callable[[MapJob], Any]) -> Any:
        def read(rows: slice, columns: slice) -> Pixels:
            pixels = self.raster.read(rows, columns)[channel]
            if self.unmasked is None:
                return pixels
            whole = self.unmasked.read(rows, columns)[channel]
            return Pixels(whole.values, pixels.valid, whole.mask())

        def job(backend: Backend) -> Any:
            watched = self.ranges.of_responses(self.grid.features, channel)
            map_job = MapJob(self.grid, read, backend, watched, self.grid.features.stated_ends)
            found = function(map_job)
            for response, counts in map_job.clipped:
                self.clipped[str(response)] += counts
            for response, counts in map_job.tallies:
                key = channel, response
                self.response_tallies[key] = self.response_tallies.get(key, 0) + counts
            return found

        return self.grid.run(job, self.worker.device, self.worker.threads)


def _tile_side(shape: tuple[int, int, int], step: int) -> int:
    """256, or a smaller multiple of 16 for a small map, many bands or a long step."""
    fits = math.isqrt(CHUNK_VALUES // max(shape[2], step**2))
    return 16 * max(1, min(256, fits, min(shape[:2]) + 15) // 16)


def _as_float32(nodata: float | None) -> float:
    if nodata is None:
        return math.nan
    limit = float(_FLOAT32.max) if math.isfinite(nodata) else math.inf
    return float(np.float32(np.clip(nodata, -limit, limit)))


def _mark_missing(values: np.ndarray, nodata: float | None) -> None:
    """Replace NaN by the no-data value, and move true values just clear of it, as GDAL does."""
    if nodata is None or math.isnan(nodata):
        return
    if abs(nodata) < _FLOAT32.max / 2:
        gap = abs(nodata) * 1e-6 or _FLOAT32.tiny  # GDAL takes what is nearly equal as equal
        values[(values > nodata - gap) & (values < nodata + gap)] = nodata + gap
    values[np.isnan(values)] = nodata
