"""Trying the chosen channels and magnification on the files, before any work starts."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from gputex.files.find import Found
from gputex.files.masks import stem_of
from gputex.files.read import Channel, Image, Reading
from gputex.files.read.errors import ChoiceError
from gputex.files.read.views import Joined
from gputex.pipeline.report import say
from gputex.pipeline.source import Item, Source, open_source
from gputex.pipeline.workers.pool import Pool, Room

MOST_FILES = 256


class Offer(NamedTuple):
    """What one file has."""

    channels: tuple[Channel, ...]
    """By name, if each has its own."""
    notice: str


def try_choices(
    pool: Pool,
    spread: Callable[[], Sequence[Item]],
    reading: Reading,
    listed: Sequence[Channel] | None,
    takes_match: bool = True,
) -> tuple[Channel, ...]:
    """Those listed, or else all of the first file's. A choice that no file offers is refused."""
    if listed == (None,) and not (reading.level or reading.mpp or reading.volume):
        return (None,)
    items, refusal = spread(), None
    for some in (items[:1], items[1:]):
        for found in pool.each(partial(_try, reading, listed), some, MOST_FILES):
            if isinstance(found, Offer):
                if found.notice:
                    say(found.notice)
                return tuple(listed or found.channels)
            if isinstance(found, ChoiceError):
                refusal = refusal or found
    if refusal:
        raise (takes_match and _is_a_file(items, listed or ())) or refusal
    return tuple(listed or [0])  # no file can be opened, and each will say why


def offer(source: Source, listed: Sequence[Channel] | None) -> Offer:
    """What an open image has. It is refused if it lacks what was chosen."""
    image, page = source.image, source.page(0)
    if image.reading.volume:
        page = source.volumes.page(0)
    for channel in listed or ():
        page.find_channel(channel)
    names = page.channel_names
    has_names = len({*map(str.casefold, names)}) == len(page.bands)
    notice = ""
    if isinstance(page, Joined) and not names:
        notice = (
            f"The {page.channels} pages of {image.path} are taken as its channels; "
            "`axes='PYX'` would keep them pages."
        )
    elif (
        listed != (None,)
        and not (image.reading.axes or image.reading.volume)
        and image.may_be_channels
    ):
        notice = _kept_as_pages(image)
    return Offer(tuple(names if has_names else page.bands), notice)


def point_out_pages(pool: Pool, item: Item, reading: Reading) -> None:
    """Say so if one mask serves all the pages of a plain stack, as it would serve channels."""
    if isinstance(notice := pool.call(partial(_pages_under_one_mask, reading), item, 1), str):
        say(notice)


def point_out_slices(pool: Pool, scans: Sequence[Found], reading: Reading) -> None:
    """Say so if a medical volume is about to be measured slice by slice."""
    for scan in scans:
        depth = pool.call(partial(_depth, reading), Item.of(scan._replace(mask=None)), 1)
        if isinstance(depth, int) and depth > 1:
            say(
                f"{scan.name} is a volume, but its rows are slices, each measured in 2-D; to "
                "measure it in 3-D, pass `volume=True`."
            )
            return


def _depth(reading: Reading, item: Item, _: Room) -> int:
    return open_source(item, reading).image.page_axes.get("Z", 1)


def _pages_under_one_mask(reading: Reading, item: Item, _: Room) -> str | None:
    source = open_source(item, reading)
    is_shared = source.masks is not None and len(source.masks) == 1
    return _kept_as_pages(source.image) if is_shared and source.image.may_be_channels else None


def _kept_as_pages(image: Image) -> str:
    return (
        f"{image.path} has {len(image)} pages, and each is a sample of its own; if these are its "
        "channels, pass `axes='CYX'`."
    )


def _is_a_file(items: Sequence[Item], listed: Sequence[Channel]) -> ChoiceError | None:
    """The refusal of a channel that ends a file's name, but is not in any file."""
    for item in (item for item in items if not item.channels):
        for channel in listed:
            ending = rf"([-_. ]){re.escape(str(channel))}$"
            found = re.search(ending, stem_of(item.path), re.IGNORECASE)
            if found and isinstance(channel, str):
                cut = {".": r"\."}.get(found[1], found[1])
                pattern = rf"{cut}(?P<channel>[^{found[1]}./]+)(\.ome)?\.\w+$"
                return ChoiceError(
                    item.path,
                    f"has no channel {channel!r}; if each file is one channel, say so with "
                    f"`match='{pattern}'`.",
                )
    return None


def _try(
    reading: Reading, listed: Sequence[Channel] | None, item: Item, _: Room
) -> Offer | ChoiceError:
    item = item._replace(mask=None)
    try:
        return offer(open_source(item, reading), listed)
    except ChoiceError as error:
        refusal = error
    try:  # the numbers of a plain stack's pages would be accepted, so the refusal should give them
        offer(open_source(item, reading.for_channels((), several=True)), listed)
    except ChoiceError as error:
        refusal = error
    return refusal
