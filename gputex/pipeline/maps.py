"""A feature map of an image file, streamed to a TIFF: the work of ``gputex map``."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.descriptors import Features, FeatureSet, parse_features
from gputex.files.paths import PathLike, printable
from gputex.files.read import MAX_PIXELS, Pixels, Reading
from gputex.files.read.raster import Raster, open_raster
from gputex.files.tables import describe
from gputex.files.write import rasters
from gputex.files.write.atomic import remove_drafts
from gputex.files.write.ownership import check_room, claim
from gputex.files.write.seal import sealed_write
from gputex.pipeline.progress import pixel_bar
from gputex.pipeline.ranges import GrayRanges, sample_page
from gputex.pipeline.report import say
from gputex.plotting import maps as sheets
from gputex.plotting.figure import shorten
from gputex.plotting.thumbnail import Thumbnail
from gputex.slices import batches
from gputex.texture.map_job import MapJob, MapPlan
from gputex.texture.ranges import SAMPLE_VALUES, count_outside, outside_warning, percentile_range

CHUNK_VALUES = 1 << 23
"""About how many values of the map, or pixels of the image, are held at once."""
_MOST_BANDS = 2**16 - 1
_PANELS = 63
_FLOAT32 = np.finfo(np.float32)
_ORIGIN = "map"
_SLOW = 1 << 26  # positions times the window's side: about a minute


class MapResult(NamedTuple):
    shape: tuple[int, int, int]
    device: str
    warnings: list[str]


def write_map(
    image: PathLike,
    output: PathLike,
    features: Features,
    *,
    window: int = 15,
    step: int = 1,
    channel: int | None = None,
    axes: str | None = None,
    nodata: float | str | None = None,
    contact_sheet: PathLike | None = None,
    overwrite: bool = False,
    device: str = "auto",
    threads: int | None = None,
    max_pixels: int = MAX_PIXELS,
    progress: bool = False,
) -> MapResult:
    """Write ``feature_map`` of an image file as a tiled float32 TIFF, in bounded memory.

    Bands are named after the features. A GeoTIFF's place and no-data value are kept.
    """
    chosen, reading = parse_features(features), Reading.check(axes, nodata, max_pixels)
    names = chosen.names
    if Path(output).suffix.lower() not in (".tif", ".tiff"):
        raise ValueError(f"a map is a TIFF, so end {printable(str(output))} in .tif.")
    if contact_sheet and Path(contact_sheet).suffix.lower() != ".png":
        raise ValueError(f"the sheet is a PNG, so end {printable(str(contact_sheet))} in .png.")
    if len(names) > _MOST_BANDS:
        raise ValueError(f"a TIFF holds {_MOST_BANDS:,} bands, not {len(names):,}; ask for fewer.")
    with open_raster(image, channel, reading) as raster:
        plan = MapPlan(raster.shape, chosen, window, step)
        shape, side = plan.shape, _tile_side(plan.shape, step)
        remove_drafts(output)  # a killed run's may be what fills the disk
        target = claim(output, _ORIGIN, overwrite, [image])
        advice = "use a larger `step=`, fewer features or another disk"
        check_room(target, rasters.tiled_bytes(shape, np.float32, side), advice)
        picture = claim(contact_sheet, sheets.ORIGIN, overwrite, [image]) if contact_sheet else None
        job = MapJob(plan, raster.read, plan.backend(device, threads))
        binned, ranges = _binned(chosen, raster, job)
        if window > 64 * step and shape[0] * shape[1] * window > _SLOW:
            say(f"A window of {window} is slow at so many pixels; try `step={window // 16}`.")
        place = replace(raster.place.every(step), nodata=_as_float32(raster.place.nodata))
        settings = {"features": str(chosen), "window": window, "step": step, "channel": channel}
        settings |= {
            "axes": reading.axes,
            "nodata": reading.nodata,
            "gray_ranges": ranges.ends or None,
        }
        shown = np.linspace(0, len(names) - 1, min(len(names), _PANELS)).round().astype(int)
        small, tally = Thumbnail((*shape[:2], 1 + len(shown)), 320, np.float32), np.zeros(2, int)

        def tiles(bar: Any) -> Iterator[np.ndarray]:
            run = side * max(1, CHUNK_VALUES // (side**2 * max(shape[2], step**2)))
            for rows, columns in plan.cut(plan.whole, side, run):
                raster.read(*plan.under((rows, columns)))  # decodes once
                with np.errstate(over="ignore"):
                    values = job.compute(binned, (rows, columns), done=bar.update).astype(
                        np.float32
                    )
                centres = _centres(raster, rows, columns, step)
                if centres.valid is not None:
                    values[~centres.valid] = np.nan
                for ends in ranges.ends:
                    tally[:] += count_outside(centres, ends)
                if picture:
                    small.add(
                        rows.start, columns.start, np.dstack([centres.filled(), values[..., shown]])
                    )
                _mark_missing(values, place.nodata)
                yield from (values[:, some] for some in batches(values.shape[1], side))

        with (
            sealed_write(target, _ORIGIN) as draft,
            pixel_bar(shape[0] * shape[1], progress) as bar,
        ):
            note = json.dumps(describe(settings))
            rasters.write_tiles(
                draft, tiles(bar), shape, np.float32, side, names, place, description=note
            )
    if picture:
        title = f"{shorten(printable(Path(image).name), 40)}, window {window}"
        if len(shown) < len(names):
            title += f": {len(shown)} of {len(names):,} bands"
        sheets.draw_bands(picture, small.pixels, [names[band] for band in shown], title)
    return MapResult(shape, job.backend.name, outside_warning(*tally))


def _binned(chosen: FeatureSet, raster: Raster, job: MapJob) -> tuple[FeatureSet, GrayRanges]:
    """The features with every grey range settled, and the range that was chosen for them."""
    if chosen.has_own_range:
        chosen = chosen.with_own_range(job.extent())
    ranges = GrayRanges()
    if chosen.lacks_range(raster.dtype):
        [samples] = sample_page(raster.page, [raster.channel], SAMPLE_VALUES)
        ranges = GrayRanges((percentile_range(samples),))
        ranges.announce()
    chosen = ranges.fill(chosen, raster.dtype)
    for feature in chosen:
        feature.check(raster.dtype)
    return chosen, ranges


def _centres(raster: Raster, rows: slice, columns: slice, step: int) -> Pixels:
    """The pixels that these positions' windows are round."""
    values, valid = raster.read(
        *(slice(s.start * step, (s.stop - 1) * step + 1) for s in (rows, columns))
    )
    return Pixels(values[::step, ::step], None if valid is None else valid[::step, ::step])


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
