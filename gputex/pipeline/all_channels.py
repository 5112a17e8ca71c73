"""What "all" the channels of a run are, where files differ in theirs or in their order."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from gputex.files.read import Channel, Page, Reading
from gputex.pipeline.inputs import Input
from gputex.pipeline.source import open_source
from gputex.pipeline.workers.pool import Pool
from gputex.pipeline.workers.worker import Worker


def own_channels(page: Page) -> tuple[Channel, ...]:
    """Return a page's channels: by name if each has its own, and else by number."""
    names = page.channel_names
    return tuple(names if len({*map(str.casefold, names)}) == len(page.bands) else page.bands)


def identity(channel: Channel) -> Channel:
    """Return what the same channel of two files has in common."""
    return channel.casefold() if isinstance(channel, str) else channel


def all_channels(
    pool: Pool, images: Sequence[Input], reading: Reading, side_by_side: bool
) -> tuple[Channel, ...]:
    """Return the channels that any image has or, for one row of all, those that most have."""
    sets: Counter[frozenset[Channel]] = Counter()
    first_order: dict[frozenset[Channel], tuple[Channel, ...]] = {}
    for found in pool.where_readable(partial(_channels_of, reading), images, 256):
        same = frozenset(map(identity, found))
        sets[same] += 1
        first_order.setdefault(same, found)
    if side_by_side and sets:
        return first_order[max(sets, key=lambda same: (sets[same], len(same)))]
    every: dict[Channel, Channel] = {}
    for channels in first_order.values():
        for channel in channels:
            every.setdefault(identity(channel), channel)
    return tuple(every.values())


def mixed_up(
    pool: Pool, images: Sequence[Input], reading: Reading, chosen: Sequence[Channel]
) -> str | None:
    """Return a notice if a channel that was chosen by its number has several names in the files."""
    orders = dict.fromkeys(pool.where_readable(partial(_channels_of, reading), images, 256))
    for number in (channel for channel in chosen if isinstance(channel, int)):
        there = (order[number] for order in orders if number < len(order))
        if len(names := {identity(name): name for name in there if isinstance(name, str)}) > 1:
            return (
                f"Channel {number} is {' or '.join(names.values())}, depending on the file; to "
                "measure the same one in all, give `channel=` its name."
            )
    return None


def _channels_of(reading: Reading, image: Input, worker: Worker) -> tuple[Channel, ...]:
    opened = open_source(image.without_mask(), reading, worker).image
    pages = [opened[0]] if opened.uniform else opened
    return tuple(dict.fromkeys(channel for page in pages for channel in own_channels(page)))
