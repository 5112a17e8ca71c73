"""Feature maps of image files, streamed to TIFFs: the work of ``gputex map``."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.backends import select
from gputex.core.slices import batches
from gputex.descriptors import Features, FeatureSet, parse_features
from gputex.files.paths import PathLike, Paths, printable
from gputex.files.read import Channel, Pixels, Reading
from gputex.files.read.raster import Raster
from gputex.files.tables import describe
from gputex.files.write import rasters
from gputex.files.write.atomic import remove_drafts
from gputex.files.write.ownership import check_room, claim
from gputex.files.write.seal import sealed_write
from gputex.pipeline import channels
from gputex.pipeline.batch_job import BatchJob, Task, is_one_image, one_item
from gputex.pipeline.channels import Channels, Choice, Columns
from gputex.pipeline.choices import offer
from gputex.pipeline.devices import PIXELS_PER_BYTE
from gputex.pipeline.progress import pixel_bar
from gputex.pipeline.ranges import GrayRanges, sample_page
from gputex.pipeline.report import Report, say
from gputex.pipeline.source import Item, Source
from gputex.pipeline.workers.pool import Pool, Room
from gputex.plotting import maps as sheets
from gputex.plotting.figure import shorten
from gputex.plotting.thumbnail import Thumbnail
from gputex.texture.map_job import MapJob, MapPlan
from gputex.texture.ranges import SAMPLE_VALUES, count_outside, outside_warning, percentile_range

CHUNK_VALUES = 1 << 23
"""About how many values of the map, or pixels of the image, are held at once."""
_MOST_BANDS = 2**16 - 1
_PANELS = 63
_FLOAT32 = np.finfo(np.float32)
_ORIGIN = "map"
_SLOW = 1 << 26  # positions times the window's side: about a minute
_HELPER_BYTES = 150_000_000  # for the pieces and tiles of one map


class MapResult(NamedTuple):
    shape: tuple[int, int, int]
    """Of the map, or of a folder's last."""
    report: Report


def write_map(
    paths: Paths,
    output: PathLike,
    features: Features,
    *,
    window: int = 15,
    step: int = 1,
    channel: Channels = None,
    masks: PathLike | None = None,
    contact_sheet: PathLike | None = None,
    overwrite: bool = False,
    device: str = "auto",
    threads: int | None = None,
    workers: int | None = None,
    memory: int | str | None = None,
    progress: bool = False,
    **options: Any,
) -> MapResult:
    """Write ``feature_map`` of an image file as a tiled float32 TIFF, in bounded memory.

    Bands are named after the channels and features. A GeoTIFF's place and no-data value are kept.
    For a folder or several files, ``output`` and ``contact_sheet`` are folders, and all the maps
    share their grey ranges. ``options`` are those of ``Reading``.
    """
    chosen, choice = parse_features(features), channels.parse_channels(channel)
    listed = channels.listed(choice)
    reading = Reading.only(options).for_channels((), several=choice is not None)
    mapper = _Mapper(chosen, window, step, choice, listed, reading, overwrite, device, threads)
    if is_one_image(paths):
        if Path(output).suffix.lower() not in (".tif", ".tiff"):
            raise ValueError(f"a map is a TIFF, so end {printable(str(output))} in .tif.")
        if contact_sheet and Path(contact_sheet).suffix.lower() != ".png":
            raise ValueError(f"the sheet is a PNG, so end {printable(str(contact_sheet))} in .png.")
        made = [mapper.write(one_item(paths, masks), output, contact_sheet, progress)]
        report = Report(1, device=made[0].device, gray_ranges=made[0].ranges.ends)
    else:
        with Pool(workers or threads, memory) as pool:
            folders = [output, *filter(None, [contact_sheet])]
            job = BatchJob(paths, folders, (".tif", ".png")[: len(folders)], pool, masks)
            side = max(math.isqrt(job.size * PIXELS_PER_BYTE), min(window, 1 << 20))
            whole = MapPlan((side, side), chosen, window, step)
            device = select(device, work=whole.work, kernels=whole.kernels, threads=threads).name
            ready = job.channels(reading, listed)
            ranges = job.gray_ranges(chosen, reading, ready)
            mapper = replace(mapper, listed=ready, ranges=ranges, device=device)
            made = job.run(partial(mapper.write_in, output, contact_sheet), device, progress)
        report = job.report
    report.doubts += outside_warning(*sum((each.tally for each in made), np.zeros(2, int)))
    return MapResult(made[-1].shape if made else (0, 0, 0), report)


class _Made(NamedTuple):
    shape: tuple[int, int, int]
    device: str
    ranges: GrayRanges
    tally: np.ndarray
    """How many pixels count, and how many of those fall outside the grey range."""


@dataclass(frozen=True)
class _Mapper:
    features: FeatureSet
    window: int
    step: int
    choice: Choice
    listed: Sequence[Channel] | None
    reading: Reading
    overwrite: bool
    device: str
    threads: int | None
    ranges: GrayRanges | None = None
    """Those of a whole folder. None is the image's own."""

    def write_in(
        self, folder: PathLike, sheets: PathLike | None, task: Task, room: Room | None
    ) -> _Made:
        """The map of one of a folder's images."""
        sheet = sheets and Path(sheets, f"{task.stem}.png")
        mapper = replace(self, threads=room.threads) if room else self
        return mapper.write(task.item, Path(folder, f"{task.stem}.tif"), sheet, False, room)

    def write(
        self, item: Item, output: PathLike, sheet: PathLike | None, progress: bool, room: Any = None
    ) -> _Made:
        with Source(item, self.reading) as source:
            raster = Raster(source.only_page(), self.listed or offer(source, None).channels)
            channels.check_all(raster.page, self.choice, self.listed)
            if room:
                room.claim(_HELPER_BYTES + 2 * raster.page.block_bytes)
            columns = Columns.of(raster.channels, self.features, channels.is_several(self.choice))
            if columns.width > _MOST_BANDS:
                raise ValueError(
                    f"a TIFF holds {_MOST_BANDS:,} bands, not {columns.width:,}; ask for fewer."
                )
            plan = MapPlan(raster.shape, self.features, self.window, self.step)
            shape, inputs = (*plan.shape[:2], columns.width), [item.path, item.mask]
            remove_drafts(output)  # a killed run's may be what fills the disk
            target = claim(output, _ORIGIN, self.overwrite, inputs)
            side = _tile_side(shape, self.step)
            advice = "use a larger `step=`, fewer features or another disk"
            check_room(target, rasters.tiled_bytes(shape, np.float32, side), advice)
            picture = sheet and claim(sheet, sheets.ORIGIN, self.overwrite, inputs)
            work = _Map(plan, raster, self.ranges, self.device, self.threads)
            if self.window > 64 * self.step and shape[0] * shape[1] * self.window > _SLOW:
                step = self.window // 16
                say(f"A window of {self.window} is slow at so many pixels; try `step={step}`.")
            place = replace(source.place.every(self.step), nodata=_as_float32(source.place.nodata))
            shown = np.linspace(0, shape[2] - 1, min(shape[2], _PANELS)).round().astype(int)
            small = Thumbnail((*shape[:2], 1 + len(shown)), 320, np.float32)

            def tiles(bar: Any) -> Iterator[np.ndarray]:
                run = side * max(1, CHUNK_VALUES // (side**2 * max(shape[2], self.step**2)))
                for rows, some in plan.cut(plan.whole, side, run):
                    values, centres = work.compute(rows, some, bar.update)
                    if picture:
                        panels = np.dstack([centres.filled(), values[..., shown]])
                        small.add(rows.start, some.start, panels)
                    _mark_missing(values, place.nodata)
                    yield from (values[:, part] for part in batches(values.shape[1], side))

            with (
                sealed_write(target, _ORIGIN) as draft,
                pixel_bar(math.prod(shape[:2]) * len(columns), progress) as bar,
            ):
                note = json.dumps(describe(self._recorded(raster, work)))
                rasters.write_tiles(
                    draft,
                    tiles(bar),
                    shape,
                    np.float32,
                    side,
                    columns.names,
                    place,
                    description=note,
                )
        if picture:
            title = f"{shorten(printable(Path(item.path).name), 40)}, window {self.window}"
            if len(shown) < shape[2]:
                title += f": {len(shown)} of {shape[2]:,} bands"
            first = raster.channels[0]
            names = ["image" if first is None else f"image, channel {first}"]
            names += [columns.names[band] for band in shown]
            sheets.draw_bands(Path(picture), small.pixels, names, title)
        return _Made(shape, work.jobs[0].backend.name, work.ranges, work.tally)

    def _recorded(self, raster: Raster, work: "_Map") -> dict[str, Any]:
        ends = [
            each.gray_range(dtype) for each, dtype in zip(work.binned, raster.types, strict=True)
        ]
        return {
            "features": str(self.features),
            "window": self.window,
            "step": self.step,
            "channel": channels.stored(self.choice),
            "channels": list(raster.channels) if channels.is_several(self.choice) else None,
            **self.reading.recorded(),
            "gray_ranges": ends if any(ends) else None,
        }


class _Map:
    """The map of each of a raster's channels, with every grey range settled."""

    def __init__(
        self,
        plan: MapPlan,
        raster: Raster,
        ranges: GrayRanges | None,
        device: str,
        threads: int | None,
    ) -> None:
        self.plan, self.raster, self.tally = plan, raster, np.zeros(2, int)
        backend = select(device, work=plan.work, kernels=plan.kernels, threads=threads)
        chosen = plan.features
        self.jobs = [
            MapJob(plan, partial(self._read, k), backend) for k in range(len(raster.types))
        ]
        self.ranges = self._own_ranges() if ranges is None else ranges
        self.binned = []
        for k, (job, dtype) in enumerate(zip(self.jobs, raster.types, strict=True)):
            own = chosen.with_own_range(job.extent()) if chosen.has_own_range else chosen
            self.binned.append(self.ranges.fill(own, dtype, k))
            for feature in self.binned[-1]:
                feature.check(dtype)

    def compute(self, rows: slice, columns: slice, done: Any) -> tuple[np.ndarray, Pixels]:
        """The float32 values at some positions, and the first channel's pixels there."""
        step, width = self.plan.step, self.plan.features.width
        self.raster.read(*self.plan.under((rows, columns)))  # decodes once
        window = (slice(s.start * step, (s.stop - 1) * step + 1) for s in (rows, columns))
        centres = [each.at(np.s_[::step, ::step]) for each in self.raster.read(*window)]
        values = np.full((*centres[0].values.shape, len(centres) * width), np.nan, np.float32)
        for k, (job, pixels) in enumerate(zip(self.jobs, centres, strict=True)):
            if pixels.valid is not None and not pixels.valid.any():
                done(pixels.valid.size)
                continue
            found = job.compute(self.binned[k], (rows, columns), done=done)
            if pixels.valid is not None:
                found[~pixels.valid] = np.nan
            with np.errstate(over="ignore"):
                values[..., k * width : (k + 1) * width] = found
            if ends := self.ranges.of_channel(k):
                self.tally += count_outside(pixels, ends)
        return values, centres[0]

    def _read(self, channel: int, rows: slice, columns: slice) -> Pixels:
        return self.raster.read(rows, columns)[channel]

    def _own_ranges(self) -> GrayRanges:
        lacking = list(map(self.plan.features.lacks_range, self.raster.types))
        if not any(lacking):
            return GrayRanges()
        samples = sample_page(self.raster.page, self.raster.channels, SAMPLE_VALUES)
        pairs = zip(samples, lacking, strict=True)
        ranges = GrayRanges(
            tuple(percentile_range(each) if lacks else None for each, lacks in pairs)
        )
        ranges.announce(self.raster.channels)
        return ranges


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
