"""The plan of a run: each image with its mask and label, the channels, and the grey ranges."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gputex.core.slices import spread_evenly
from gputex.files.find import formats_passed_over
from gputex.files.read import Channel, ImageError, Page, Reading
from gputex.files.read.raster import Raster
from gputex.pipeline import choices, ranges
from gputex.pipeline.channels import listed
from gputex.pipeline.inputs import Input
from gputex.pipeline.listing import Listing
from gputex.pipeline.options import Options
from gputex.pipeline.ranges import FileSample
from gputex.pipeline.report import Report
from gputex.pipeline.source import Source
from gputex.pipeline.workers.pool import Pool
from gputex.texture.channel_ranges import FLOAT, GrayRanges


@dataclass(frozen=True)
class Plan:
    """What a run reads. It is settled before any work starts, and no worker changes it."""

    options: Options
    listing: Listing = field(default_factory=Listing)
    channels: tuple[Channel, ...] | None = (None,)
    """None means all that each page has, where each channel gets rows of its own."""
    ranges: GrayRanges = GrayRanges()  # noqa: RUF009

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

    def channels_of(self, page: Page) -> Sequence[Channel]:
        """Return the channels to read. A page that has more than "all" meant is refused."""
        if self.channels is None:
            return page.bands
        if self.options.channel == "all" and len(page.bands) > len(self.channels):
            problem = f"has {len(page.bands)} channels, and other images {len(self.channels)}"
            raise ImageError(page.path, f"{problem}; list some with `channel=`.")
        return self.channels

    def raster_of(self, source: Source) -> Raster:
        """Return the channels of a file that holds one picture, within its mask."""
        page = source.only_page()
        return Raster(page, self.channels_of(page))

    def sample(self, pool: Pool, deep_only: bool) -> list[FileSample]:
        """Return a fixed sample of the pixels. ``deep_only`` leaves 8-bit files undecoded."""
        usable = self.sizes[self.sizes >= 0]
        images = self.spread(ranges.sample_size(len(usable), int(usable.sum())))
        return ranges.sample_files(pool, images, self.reading, self.channels, deep_only)

    def with_ranges(self, what: Any, pool: Pool) -> Self:
        """Return the plan with a grey range for each channel, if a pattern or features lack one."""
        if not what.lacks_range(FLOAT):
            return self
        chosen = ranges.choose_ranges(self.sample(pool, deep_only=True), what, self.channels)
        return replace(self, ranges=chosen)

    def for_workers(self) -> Self:
        """Return the plan without what stays in the main process. Each job brings its image."""
        return replace(self, options=replace(self.options, scheduler=None), listing=Listing())

    def report(self) -> Report:
        """Return a report of what is known before the run."""
        passed_over = Counter(self.listing.passed_over)
        return Report(
            len(self.images),
            passed_over=passed_over,
            gray_ranges=self.ranges.ends,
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
    if channels != (None,) or reading.level or reading.mpp or reading.volume:
        images = plan.spread(choices.MOST_FILES)
        found = choices.available_channels(pool, images, reading, channels, options.joins_files)
        if channels is None and options.wide:
            channels = found or earlier or (0,)  # if no file opens, each will say why
        elif channels is None and found is None:
            channels = earlier
    if options.joins_files and not reading.volume:
        choices.point_out_slices(pool, listing.scans, reading)
        if options.masks and channels == (None,) and not reading.axes:
            for image in plan.spread(1):
                choices.point_out_pages(pool, image, reading)
    return replace(plan, channels=channels)
