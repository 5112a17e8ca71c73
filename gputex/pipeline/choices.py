"""Trying the chosen channels and magnification on the files, before any work starts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from gputex.files.read import Channel, Reading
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
) -> tuple[Channel, ...]:
    """Those listed, or else all of the first file's. A choice that no file offers is refused."""
    if listed == (None,) and not (reading.level or reading.mpp):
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
        raise refusal
    return tuple(listed or [0])  # no file can be opened, and each will say why


def offer(source: Source, listed: Sequence[Channel] | None) -> Offer:
    """What an open image has. It is refused if it lacks what was chosen."""
    image, page = source.image, source.page(0)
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
    elif listed != (None,) and not image.reading.axes and image.may_be_channels:
        notice = (
            f"{image.path} has {len(image)} pages of one channel; if these are its channels, pass "
            "`axes='CYX'`."
        )
    return Offer(tuple(names if has_names else page.bands), notice)


def _try(
    reading: Reading, listed: Sequence[Channel] | None, item: Item, _: Room
) -> Offer | ChoiceError:
    try:
        return offer(open_source(item._replace(mask=None), reading), listed)
    except ChoiceError as error:
        return error
