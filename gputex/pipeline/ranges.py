"""Choosing one grey range for each channel of a run, from a fixed sample of its files."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product, zip_longest
from typing import Any, NamedTuple

import numpy as np

from gputex.core.colours import STAINS
from gputex.core.pixels import Pixels, is_8_bit, pixel_type
from gputex.core.slices import batches, spread_evenly
from gputex.files.paths import printable
from gputex.files.read import Channel, Page, Reading
from gputex.pipeline.inputs import Input
from gputex.pipeline.source import Source, open_source
from gputex.pipeline.workers.pool import Pool
from gputex.pipeline.workers.worker import Worker
from gputex.texture.channel_ranges import GrayRanges, can_be_negative, zero_of
from gputex.texture.ranges import SAMPLE_VALUES, Range, Sample, count_outside, percentile_range

Ends = tuple[Range | None, ...]
"""For each channel of a plan."""

_FEWEST_FILES, _MOST_FILES, _MOST_BYTES = 16, 256, 1 << 28
PAGES, _WINDOWS, _WINDOW_SIDE = 8, 64, 256
_OBJECTS = 256
_DRIFT = 0.05  # of a range's span: how far a fresh run's ends may lie from those that are kept
_MOST_OUTSIDE = 0.25  # of one image's counted pixels
_NEVER_NEGATIVE = (".png", ".jpg", ".jpeg", ".bmp")


class Sampling(NamedTuple):
    """What to take from each file."""

    reading: Reading
    channels: Callable[[Page], dict[int, Channel]]
    """Gives a page's channels by their numbers in the plan."""
    is_wanted: Callable[[np.dtype], bool]
    """Whether values of a type are needed. A file that has none such is not decoded."""
    takes_all: bool = False
    """Whether to take all the pixels that hold data, whatever the masks and ``keep`` say."""
    values: int = SAMPLE_VALUES
    """About how many to take from all the files together."""


class FileSample(NamedTuple):
    image: Input
    types: dict[int, np.dtype]
    """The pixel type of each channel."""
    shapes: list[tuple[int, int]]
    """The shapes of some of the image's pages."""
    planes: int
    """The image's pages times its channels."""
    values: dict[int, list[Sample]]
    """For each channel, if they were wanted."""


def is_deep(dtype: np.dtype) -> bool:
    return not is_8_bit(dtype)


def is_any(_dtype: np.dtype) -> bool:
    return True


def sample_files(pool: Pool, images: Sequence[Input], how: Sampling) -> list[FileSample]:
    """Look into the files that can be read."""
    look = partial(_sample_file, how, how.values // max(len(images), 1))
    return list(pool.where_readable(look, images, 64))


def own_ranges(image: Input, how: Sampling, worker: Worker) -> tuple[Range, ...]:
    """Return the range of each channel of one image."""
    return channel_ranges([_sample_file(how, how.values, image, worker)])


def sample_size(files: int, size: int) -> int:
    """How many to look into, of so many files that have so many bytes in all."""
    return max(_FEWEST_FILES, min(_MOST_FILES, _MOST_BYTES * files // max(size, 1)))


def choose_ends(files: Sequence[FileSample], what: Any) -> Ends:
    """Return the ranges for a pattern or features that lack them. Mixed depths are refused."""
    ends = []
    for channel, found in enumerate(channel_ranges(files)):
        kinds = {is_8_bit(file.types[channel]): file for file in files if channel in file.types}
        if len(kinds) > 1:
            shallow, deep = (printable(kinds[key].image.path) for key in (True, False))
            raise ValueError(
                f"{shallow} has 8-bit pixels and {deep} has "
                f"{pixel_type(kinds[False].types[channel])} ones, so no one grey range suits "
                f"{what}; convert them to one depth, keep them apart, or give the feature low and "
                "high, or range=tile."
            )
        ends.append(found if False in kinds else None)
    return tuple(ends) if any(ends) else ()


def signed_spans(pool: Pool, images: Sequence[Input], how: Sampling) -> Ends:
    """Return the range of the channels that may go negative, in whole images.

    The value that means no signal is the scanner's, so it does not depend on what is marked.
    """
    if not how.reading.normalize:
        images = [each for each in images if not each.path.lower().endswith(_NEVER_NEGATIVE)]
    how = how._replace(is_wanted=can_be_negative, takes_all=True, values=SAMPLE_VALUES // 8)
    files = sample_files(pool, [image.without_mask() for image in images], how) if images else []
    samples = (sample for file in files for some in file.values.values() for sample in some)
    if not any((sample.values < 0).any() for sample in samples):  # which spares sorting them
        return ()
    return channel_ranges(files)


def from_spans(ends: Ends, spans: Ends) -> GrayRanges:
    """Return these grey ranges, with the zeros of channels that have these ``signed_spans``."""
    zeros = tuple(span and zero_of(span) for span in spans)
    return GrayRanges(ends, zeros=zeros if any(zeros) else ())


def still_serve(earlier: GrayRanges, ends: Ends, spans: Ends, files: Sequence[FileSample]) -> bool:
    """Whether an earlier run's ends and zeros are near to a fresh one's, and fail no more files."""
    for channel, (old, new) in enumerate(zip_longest(earlier.ends, ends)):
        if (old is None) != (new is None):
            return False
        if old and new and not still_serves(old, new, [f.values.get(channel, []) for f in files]):
            return False
    for zero, span in zip_longest(earlier.zeros, spans):
        low, high = span or (0, 0)
        if abs((zero or 0) - min(low, 0)) > _DRIFT * (high - low):
            return False
    return True


def still_serves(old: Range, new: Range, files: Sequence[Sequence[Sample]]) -> bool:
    """Whether a range is near to a fresh one, and fails none of the files that that would serve."""
    if max(abs(old[0] - new[0]), abs(old[1] - new[1])) > _DRIFT * (old[1] - old[0]):
        return False
    return not any(_serves(new, samples) > _serves(old, samples) for samples in files)


def _serves(ends: Range, samples: Sequence[Sample]) -> bool:
    """Whether a range takes in enough of the pixels that one file's samples stand for."""
    counted = outside = 0.0
    for values, pixels in samples:
        if values.size:
            counted += pixels
            outside += pixels * count_outside(Pixels(values), ends)[1] / values.size
    return not is_unserved(counted, outside)


def is_unserved(counted: float, outside: float) -> bool:
    """Whether a chosen range leaves out too many of an image's pixels."""
    return outside > _MOST_OUTSIDE * counted


def channel_ranges(files: Sequence[FileSample]) -> tuple[Range, ...]:
    """The range of each channel's values."""
    count = 1 + max((channel for file in files for channel in file.types), default=-1)
    return tuple(
        percentile_range([each for file in files for each in file.values.get(channel, ())])
        for channel in range(count)
    )


def sample_page(page: Page, chosen: Sequence[Channel], most: int) -> list[list[Sample]]:
    """About so many of the counted values of each channel, from windows all over the page."""
    found: list[list[Sample]] = [[] for _ in chosen]
    seen, windows = 0, windows_of(page)
    each = max(most // min(len(windows), _WINDOWS), 1)
    for window in windows:
        seen += 1
        for samples, values in zip(found, _values_for_a_range(page, chosen, window), strict=True):
            if values.size:
                samples.append(Sample.of(values, each))
        if max(map(len, found)) == _WINDOWS:
            break
    return [[sample.times(len(windows) / seen) for sample in samples] for samples in found]


def _values_for_a_range(
    page: Page, chosen: Sequence[Channel], window: tuple[slice, slice]
) -> list[np.ndarray]:
    """Return each channel's counted values. A stain is undefined where a colour is 0."""
    is_stain = [page.find_channel(each) in STAINS and not page.is_normalized for each in chosen]
    read = page.read_channels([*chosen, *range(3 if any(is_stain) else 0)], *window)
    colours = read[len(chosen) :]
    is_lit = np.logical_and.reduce([each.values > 0 for each in colours]) if colours else None
    return [
        (pixels.within(is_lit) if stain else pixels).counted()
        for pixels, stain in zip(read, is_stain, strict=False)
    ]


def windows_of(page: Page) -> list[tuple[slice, slice]]:
    """Windows of whole blocks that cover the page, in a fixed, shuffled order."""
    (height, width), (tall, wide) = page.shape, page.block_shape
    side = min(_WINDOW_SIDE, math.isqrt(page.max_pixels))
    wide *= max(1, side // wide)
    tall *= max(1, side**2 // (tall * wide))
    windows = list(product(batches(height, tall), batches(width, wide)))
    return [windows[k] for k in np.random.default_rng(0).permutation(len(windows))]


def useful_pages(source: Source) -> Sequence[int]:
    """Return the pages to sample from. A scan's lesion lies in few of its slices."""
    every = range(len(source.image))
    if not (source.masks and source.image.convention == "medical"):
        return every
    return [k for k in every if (mask := source.mask(k)) and mask.labels().any()] or every


def _sample_file(how: Sampling, most: int, image: Input, worker: Worker) -> FileSample:
    source = open_source(image, how.reading, worker)
    first, count = source.page(0), len(source.image)
    channels = how.channels(first)
    types = {number: first.type_of(channel) for number, channel in channels.items()}
    if how.reading.volume and not how.takes_all:
        if not any(map(how.is_wanted, types.values())):
            return FileSample(image, types, [], 0, {})
        found = _sample_volumes(source, list(channels.values()), most, worker)
        return FileSample(image, types, [], 0, dict(zip(channels, found, strict=True)))
    useful = useful_pages(source)
    pages = spread_evenly(useful, PAGES)
    shapes: list[tuple[int, int]] = []
    values: dict[int, list[Sample]] = defaultdict(list)
    for index in pages:
        page = source.image[index] if how.takes_all else source.masked(index)
        shapes.append(page.shape)
        own = how.channels(page)
        types = {number: page.type_of(channel) for number, channel in own.items()} | types
        if not any(how.is_wanted(page.type_of(channel)) for channel in own.values()):
            continue
        worker.reserve(source.decoder_bytes() + (1 + len(own)) * page.block_bytes)
        found = sample_page(page, list(own.values()), most // len(pages))
        for number, samples in zip(own, found, strict=True):
            values[number] += [sample.times(len(useful) / len(pages)) for sample in samples]
    return FileSample(image, types, shapes, count * len(channels), dict(values))


def _sample_volumes(
    source: Source, chosen: Sequence[Channel], most: int, worker: Worker
) -> list[list[Sample]]:
    """The voxels that the features will count: resampled, in an object, and kept."""
    volumes = source.volumes
    found: list[list[Sample]] = [[] for _ in chosen]
    for volume in (some := spread_evenly(range(len(volumes)), PAGES)):
        places = spread_evenly(every := volumes.places(volume), _OBJECTS)
        worker.reserve(source.decoder_bytes() + 2 * volumes.need(places, chosen))
        weight = len(volumes) / len(some) * len(every) / max(len(places), 1)
        for region in volumes.regions(volume, places, chosen):
            for samples, pixels in zip(found, region.channels, strict=True):
                values = pixels.counted()
                each = max(most // (len(some) * len(places)), 1)
                samples.append(Sample.of(values, each).times(weight))
    return found
