"""Choosing one grey range for each channel of a run, from a fixed sample of its files."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import product, zip_longest
from typing import Any, NamedTuple

import numpy as np

from gputex.core.pixels import is_8_bit, pixel_type
from gputex.core.slices import batches, spread_evenly
from gputex.files.paths import printable
from gputex.files.read import Channel, Page, Reading
from gputex.pipeline.inputs import Input
from gputex.pipeline.source import Source, open_source
from gputex.pipeline.workers.pool import Failed, Pool
from gputex.pipeline.workers.worker import Worker
from gputex.texture.channel_ranges import GrayRanges
from gputex.texture.ranges import SAMPLE_VALUES, Range, Sample, percentile_range

_FEWEST_FILES, _MOST_FILES, _MOST_BYTES = 16, 256, 1 << 28
_PAGES, _WINDOWS, _WINDOW_SIDE = 8, 64, 256
_OBJECTS = 256


class FileSample(NamedTuple):
    image: Input
    types: list[np.dtype]
    """The pixel type of each channel."""
    shapes: list[tuple[int, int]]
    """The shapes of some of the image's pages."""
    planes: int
    """The image's pages times its channels."""
    values: list[list[Sample]]
    """For each channel, if they were wanted."""


def sample_files(
    pool: Pool,
    images: Sequence[Input],
    reading: Reading,
    listed: Sequence[Channel] | None,
    deep_only: bool,
) -> list[FileSample]:
    """Look into the files that can be read. ``deep_only`` leaves 8-bit ones undecoded."""
    look = partial(_sample_file, reading, listed, deep_only, SAMPLE_VALUES // max(len(images), 1))
    return [found for found in pool.each(look, images, 64) if not isinstance(found, Failed)]


def sample_size(files: int, size: int) -> int:
    """How many to look into, of so many files that have so many bytes in all."""
    return max(_FEWEST_FILES, min(_MOST_FILES, _MOST_BYTES * files // max(size, 1)))


def choose_ranges(
    files: Sequence[FileSample], what: Any, listed: Sequence[Channel] | None = None
) -> GrayRanges:
    """The ranges for a pattern or features that lack them. Mixed depths are refused."""
    ends = []
    for channel, found in enumerate(channel_ranges(files)):
        some = [file for file in files if channel < len(file.types)]
        kinds = {is_8_bit(file.types[channel]): file for file in some}
        if len(kinds) > 1:
            shallow, deep = (printable(kinds[key].image.path) for key in (True, False))
            raise ValueError(
                f"{shallow} has 8-bit pixels and {deep} has "
                f"{pixel_type(kinds[False].types[channel])} ones, so no one grey range suits "
                f"{what}; convert them to one depth, keep them apart, or give the feature low and "
                "high, or range=tile."
            )
        ends.append(found if False in kinds else None)
    ranges = GrayRanges(tuple(ends) if any(ends) else ())
    ranges.announce(listed)
    return ranges


def channel_ranges(files: Sequence[FileSample]) -> tuple[Range, ...]:
    """The range of each channel's values."""
    channels = zip_longest(*(file.values for file in files), fillvalue=[])
    return tuple(
        percentile_range([each for some in channel for each in some]) for channel in channels
    )


def sample_page(page: Page, chosen: Sequence[Channel], most: int) -> list[list[Sample]]:
    """About so many of the counted values of each channel, from windows all over the page."""
    found: list[list[Sample]] = [[] for _ in chosen]
    seen, windows = 0, _windows(page)
    each = max(most // min(len(windows), _WINDOWS), 1)
    for window in windows:
        seen += 1
        for samples, pixels in zip(found, page.read_channels(chosen, *window), strict=True):
            if (values := pixels.counted()).size:
                samples.append(Sample.of(values, each))
        if max(map(len, found)) == _WINDOWS:
            break
    return [[sample.times(len(windows) / seen) for sample in samples] for samples in found]


def _windows(page: Page) -> list[tuple[slice, slice]]:
    """Windows of whole blocks that cover the page, in a fixed, shuffled order."""
    (height, width), (tall, wide) = page.shape, page.block_shape
    side = min(_WINDOW_SIDE, math.isqrt(page.max_pixels))
    wide *= max(1, side // wide)
    tall *= max(1, side**2 // (tall * wide))
    windows = list(product(batches(height, tall), batches(width, wide)))
    return [windows[k] for k in np.random.default_rng(0).permutation(len(windows))]


def _sample_file(
    reading: Reading,
    listed: Sequence[Channel] | None,
    deep_only: bool,
    most: int,
    image: Input,
    worker: Worker,
) -> FileSample:
    source = open_source(image, reading, worker)
    first, count = source.page(0), len(source.image)
    chosen = listed or first.bands
    useful: Sequence[int] = range(count)
    types = list(map(first.type_of, chosen))
    if reading.volume:
        is_needed = not (deep_only and all(map(is_8_bit, types)))
        found = _sample_volumes(source, chosen, most, worker) if is_needed else []
        return FileSample(image, types, [], 0, found or [[] for _ in chosen])
    if source.masks and source.image.convention == "medical":  # a lesion lies in few slices
        useful = [k for k in useful if (mask := source.mask(k)) and mask.labels().any()] or useful
    pages = spread_evenly(useful, _PAGES)
    shapes: list[tuple[int, int]] = []
    values: list[list[Sample]] = [[] for _ in chosen]
    for index in pages:
        page = source.masked(index)
        shapes.append(page.shape)
        if deep_only and all(is_8_bit(page.type_of(each)) for each in chosen):
            continue
        worker.reserve(source.decoder_bytes() + (1 + len(chosen)) * page.block_bytes)
        for samples, more in zip(
            values, sample_page(page, chosen, most // len(pages)), strict=True
        ):
            samples += [sample.times(len(useful) / len(pages)) for sample in more]
    return FileSample(image, types, shapes, count * len(chosen), values)


def _sample_volumes(
    source: Source, chosen: Sequence[Channel], most: int, worker: Worker
) -> list[list[Sample]]:
    """The voxels that the features will count: resampled, in an object, and kept."""
    volumes = source.volumes
    found: list[list[Sample]] = [[] for _ in chosen]
    for volume in (some := spread_evenly(range(len(volumes)), _PAGES)):
        places = spread_evenly(every := volumes.places(volume), _OBJECTS)
        worker.reserve(source.decoder_bytes() + 2 * volumes.need(places, chosen))
        weight = len(volumes) / len(some) * len(every) / max(len(places), 1)
        for region in volumes.regions(volume, places, chosen):
            for samples, pixels in zip(found, region.channels, strict=True):
                values = pixels.counted()
                each = max(most // (len(some) * len(places)), 1)
                samples.append(Sample.of(values, each).times(weight))
    return found
