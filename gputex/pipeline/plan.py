"""The plan of a run: each image with its mask and label, the channels, and the grey ranges."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gputex.core.slices import spread_evenly
from gputex.descriptors import FeatureSet
from gputex.files.find import formats_passed_over
from gputex.files.read import Channel, ImageError, Page, Reading
from gputex.files.read.raster import Raster
from gputex.pipeline import choices, ranges, response_ranges
from gputex.pipeline.all_channels import all_channels, identity, mixed_up, own_channels
from gputex.pipeline.channels import listed
from gputex.pipeline.inputs import Input
from gputex.pipeline.listing import Listing
from gputex.pipeline.options import Options
from gputex.pipeline.ranges import FileSample, Sampling
from gputex.pipeline.report import Report, say
from gputex.pipeline.source import Source
from gputex.pipeline.workers.pool import Pool
from gputex.texture.channel_ranges import FLOAT, GrayRanges
from gputex.texture.ranges import Range


@dataclass(frozen=True)
class Plan:
    """What a run reads. It is settled before any work starts, and no worker changes it."""

    options: Options
    listing: Listing = field(default_factory=Listing)
    channels: tuple[Channel, ...] = (None,)
    ranges: GrayRanges = GrayRanges()  # noqa: RUF009
    has_chosen_ranges: bool = False
    """Whether the ranges were chosen for these images, and so must serve each of them."""

    @property
    def reading(self) -> Reading:
        return self.options.reading

    @property
    def images(self) -> Sequence[Input]:
        return self.listing.images

    @cached_property
    def sizes(self) -> np.ndarray:
        """The bytes of each image's files, or -1 where its names show that it cannot be used."""
        return np.array([-1 if image.problem else image.size for image in self.images], np.int64)

    def spread(self, count: int, among: np.ndarray | None = None) -> list[Input]:
        """Return at most so many usable images, from all over their list or some of its numbers."""
        numbers: Any = np.flatnonzero(self.sizes >= 0) if among is None else among
        return [self.images[number] for number in spread_evenly(numbers, count)]

    def numbered_channels(self, page: Page) -> dict[int, Channel]:
        """Return the channels to read of a page, by their numbers in the plan.

        "All" goes by the names in each file. In one row, they must be those of the other images.
        """
        numbered = dict(enumerate(self.channels))
        if self.options.channel != "all":
            return numbered
        own = own_channels(page)
        known, wanted = {*map(identity, own)}, {*map(identity, self.channels)}
        if not known <= wanted:
            its, others = (", ".join(map(str, each)) for each in (own, self.channels))
            problem = f"has the channels {its}, and other images {others}"
            raise ImageError(page.path, f"{problem}; list some with `channel=`.")
        if self.options.wide:
            return numbered
        return {k: channel for k, channel in numbered.items() if identity(channel) in known}

    def channels_of(self, page: Page) -> Sequence[Channel]:
        """Return the channels to read of a page."""
        return tuple(self.numbered_channels(page).values())

    def raster_of(self, source: Source) -> Raster:
        """Return the channels of a file that holds one picture, within its mask."""
        page = source.only_page()
        return Raster(page, self.channels_of(page))

    def sampling(self, deep_only: bool) -> Sampling:
        """Return how a worker samples an image. ``deep_only`` leaves 8-bit files undecoded."""
        wanted = ranges.is_deep if deep_only else ranges.is_any
        return Sampling(self.reading, self.for_workers().numbered_channels, wanted)

    def sample(
        self, pool: Pool, deep_only: bool, among: np.ndarray | None = None
    ) -> list[FileSample]:
        """Return a fixed sample of the counted pixels, of all the images or of some numbers."""
        return ranges.sample_files(pool, self._sampled(among), self.sampling(deep_only))

    def with_ranges(self, what: Any, pool: Pool, earlier: GrayRanges | None = None) -> Self:
        """Return the plan with each channel's grey range and zero, where ``what`` lacks them.

        Those of an ``earlier`` run stay, if they are near to what would be chosen now.
        """
        files = self.sample(pool, deep_only=True) if what.lacks_range(FLOAT) else []
        ends = ranges.choose_ends(files, what)
        spans: ranges.Ends = ()
        if what.lacks_zero:
            spans = ranges.signed_spans(pool, self._sampled(), self.sampling(deep_only=False))
        chosen, filtered = ranges.from_spans(ends, spans), []
        if isinstance(what, FeatureSet) and what.open_responses:
            how = self.sampling(deep_only=False)
            filtered = response_ranges.sample_files(pool, self._sampled(), how, what)
            responses = response_ranges.choose(filtered, what, len(self.channels))
            chosen = chosen._replace(responses=responses)
        if (
            earlier is not None
            and ranges.still_serve(earlier, ends, spans, files)
            and response_ranges.still_serve(earlier.responses, chosen.responses, filtered)
        ):
            return self.keeping(earlier)
        chosen.announce(self.channels)
        return replace(self, ranges=chosen, has_chosen_ranges=True)

    def keeping(self, earlier: GrayRanges) -> Self:
        """Return the plan with the ranges of an earlier run."""
        earlier.announce(self.channels, "as for the rows so far")
        return replace(self, ranges=earlier, has_chosen_ranges=True)

    def unserved_reason(self, channel: int, share: float, own: Range | None) -> str:
        """Return why an image fails that has this share outside a range, and these ``own`` ends."""
        low, high = ends = self.ranges.of_channel(channel) or (0, 0)
        least, most = min(low, (own or ends)[0]), max(high, (own or ends)[1])
        which = self._in_channel(channel)
        return (
            f"has {share:.0%} of its pixels{which} outside the grey range of the run, {low:.7g} to "
            f"{high:.7g}; to take it in, add low={least:.7g}:high={most:.7g} to the features."
        )

    def unserved_response(self, channel: int, text: str, share: float) -> str:
        """Return why an image fails that has this share of a filter's response out of range."""
        low, high = self.ranges.responses[channel][text]
        which = self._in_channel(channel)
        return (
            f"has {share:.0%} of its response to {text}{which} outside the range of the run, "
            f"{low:.7g} to {high:.7g}; give the features a width, range=tile, or low and high."
        )

    def _in_channel(self, number: int) -> str:
        """Return the words that name a channel in a message, if there are several."""
        return f" in channel {self.channels[number]}" if len(self.channels) > 1 else ""

    def _sampled(self, among: np.ndarray | None = None) -> list[Input]:
        sizes = self.sizes[self.sizes >= 0] if among is None else self.sizes[among]
        return self.spread(ranges.sample_size(len(sizes), int(sizes.sum())), among)

    def for_workers(self) -> Self:
        """Return the plan without what stays in the main process. Each job brings its image."""
        options = replace(self.options, scheduler=None, manifest=None)
        return replace(self, options=options, listing=Listing())

    def report(self) -> Report:
        """Return a report of what is known before the run."""
        passed_over = Counter(self.listing.passed_over)
        return Report(
            len(self.images),
            passed_over=passed_over,
            gray_ranges=self.ranges.ends,
            key=self.listing.annotations.recorded()["key"],
            warnings=[*formats_passed_over(passed_over), *self.listing.warnings],
        )


def make_plan(
    options: Options, listing: Listing, pool: Pool, earlier: tuple[Channel, ...] | None = None
) -> Plan:
    """Settle the channels. A channel, level or pixel size that no image offers is refused.

    If no image opens, "all" means the channels of an ``earlier`` run.
    """
    plan, reading = Plan(options, listing), options.reading
    channels = listed(options.channel) or listing.channel_names or None
    if channels != (None,) or reading.level or reading.mpp or reading.volume or reading.pixel_size:
        images = plan.spread(choices.MOST_FILES)
        choices.check_choices(pool, images, reading, channels, options.joins_files)
        has_numbers = len(images) > 1 and any(isinstance(each, int) for each in channels or ())
        if has_numbers and (notice := mixed_up(pool, images, reading, channels or ())):
            say(notice)
    if channels is None:  # if no file opens, each will say why
        channels = all_channels(pool, listing.images, reading, options.wide) or earlier or (0,)
    if options.joins_files and not reading.volume:
        choices.point_out_slices(pool, listing.scans, reading)
        if options.has_masks and channels == (None,) and not reading.axes:
            for image in plan.spread(1):
                choices.point_out_pages(pool, image, reading)
    return replace(plan, channels=channels)
