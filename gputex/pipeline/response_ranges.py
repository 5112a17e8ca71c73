"""Choosing one grey range for each response of each channel, from a fixed sample of the files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from gputex.core.pixels import Pixels
from gputex.core.slices import spread_evenly
from gputex.descriptors import FeatureSet
from gputex.files.read import Channel
from gputex.filters import grown, relative
from gputex.pipeline import ranges
from gputex.pipeline.filtering import fitted_to, regions_to_measure, with_margins
from gputex.pipeline.inputs import Input
from gputex.pipeline.source import Source, open_source
from gputex.pipeline.workers.pool import Pool
from gputex.pipeline.workers.worker import Worker
from gputex.texture.ranges import SAMPLE_VALUES, Range, Sample, percentile_range, response_samples
from gputex.texture.stack import Stack, with_data

Samples = dict[tuple[int, str], list[Sample]]
"""One file's, by the number of the channel and the text of the filter."""
Responses = tuple[dict[str, Range], ...]
"""For each channel of a plan, the ends of each response."""

_PARTS = 64  # windows or objects, in all the files together
_FILTER_BYTES = 1 << 26  # for one box of `response_samples`


def sample_files(
    pool: Pool, images: Sequence[Input], how: ranges.Sampling, features: FeatureSet
) -> list[Samples]:
    """Filter some parts of the files that can be read."""
    look = partial(_sample_file, how, features, 1 / max(len(images), 1))
    return list(pool.where_readable(look, images, 64))


def choose(files: Sequence[Samples], features: FeatureSet, channels: int) -> Responses:
    """Return the ranges of the responses whose features leave them open."""

    def ends(channel: int, text: str) -> Range:
        return percentile_range([each for file in files for each in file.get((channel, text), ())])

    texts = list(map(str, features.open_responses))
    return tuple({text: ends(k, text) for text in texts} for k in range(channels) if texts)


def still_serve(earlier: Responses, fresh: Responses, files: Sequence[Samples]) -> bool:
    """Whether an earlier run's ranges are near to a fresh one's, and fail no more files."""
    if list(map(list, earlier)) != list(map(list, fresh)):
        return False
    return all(
        ranges.still_serves(old[text], new[text], [file.get((channel, text), []) for file in files])
        for channel, (old, new) in enumerate(zip(earlier, fresh, strict=True))
        for text in new
    )


def _sample_file(
    how: ranges.Sampling, features: FeatureSet, share: float, image: Input, worker: Worker
) -> Samples:
    source = open_source(image, how.reading, worker)
    parts = max(1, round(_PARTS * share))
    sampled = _objects if how.reading.volume else _windows
    found: Samples = defaultdict(list)
    for channels, stacks, fitted, taken, weight in sampled(source, how, features, parts, worker):
        most = int(SAMPLE_VALUES * share) // (taken * len(channels))
        for channel, stack in zip(channels, stacks, strict=True):
            own = response_samples(stack, fitted.open_responses, fitted.spacing, most)
            for response, samples in own.items():
                found[channel, str(response)] += [sample.times(weight) for sample in samples]
    return dict(found)


_Part = tuple[dict[int, Channel], list[Stack], FeatureSet, int, float]
"""Some channels and their pixels, their features, how many such parts the file gives, and how
many each stands for."""


def _objects(
    source: Source, how: ranges.Sampling, features: FeatureSet, parts: int, worker: Worker
) -> Iterator[_Part]:
    """Yield some objects of some volumes, or those volumes whole."""
    volumes, fitted = source.volumes, fitted_to(features, source)
    channels = how.channels(volumes.first)
    chosen = list(channels.values())
    for volume in (some := spread_evenly(range(len(volumes)), min(parts, ranges.PAGES))):
        places = spread_evenly(every := volumes.places(volume), max(8, parts // len(some)))
        need = volumes.need(with_margins(source, places, features), chosen)
        worker.reserve(source.decoder_bytes() + 2 * need + _FILTER_BYTES)
        weight = len(volumes) / len(some) * len(every) / max(len(places), 1)
        for region in regions_to_measure(source, volume, places, chosen, features):
            stacks = list(map(_stack, region.channels, region.known))
            yield channels, stacks, fitted, len(some) * len(places), weight


def _windows(
    source: Source, how: ranges.Sampling, features: FeatureSet, parts: int, worker: Worker
) -> Iterator[_Part]:
    """Yield some windows of some pages, each with its margin, in which some pixels count."""
    useful = ranges.useful_pages(source)
    for index in (some := spread_evenly(useful, ranges.PAGES)):
        page, mask = source.page(index), source.mask(index)
        channels, fitted = how.channels(page), fitted_to(features, source, index)
        fitted.check_filters(page.shape)
        every, seen, found = ranges.windows_of(page), 0, []
        wanted = min(len(every), max(1, parts // len(some)))
        held = (1 + 2 * wanted * len(channels)) * page.block_bytes
        worker.reserve(source.decoder_bytes() + held + _FILTER_BYTES)
        for window in every:
            seen += 1
            if mask is not None and not (inside := mask.labels(*window) != 0).any():
                continue
            outer = grown(window, fitted.margins(2, has_gaps=False), page.shape)
            read = page.read_channels(list(channels.values()), *outer)
            counted = np.zeros(read[0].values.shape, bool)
            counted[relative(window, outer)] = True if mask is None else inside
            stacks = [_stack(pixels.within(counted), with_data(pixels)) for pixels in read]
            if any(pixels.mask()[counted].any() for pixels in read):
                found.append(stacks)
            if len(found) == wanted:
                break
        weight = len(useful) / len(some) * len(every) / seen
        for stacks in found:
            yield channels, stacks, fitted, len(some) * len(found), weight


def _stack(pixels: Pixels, known: np.ndarray | None) -> Stack:
    known = np.broadcast_to(True, pixels.values.shape) if known is None else known
    return Stack.of_tiles(pixels.at(None), known=known[None])
