"""Trying the chosen channels and magnification on the files, before any work starts."""

import math
import re
from collections.abc import Sequence
from functools import partial

from gputex.files.read import Channel, Image, Reading
from gputex.files.read.errors import ChoiceError
from gputex.files.stems import stem_of
from gputex.pipeline.inputs import Input
from gputex.pipeline.report import say
from gputex.pipeline.source import open_source
from gputex.pipeline.workers.pool import Failed, Pool
from gputex.pipeline.workers.worker import Worker

MOST_FILES = 256


def check_choices(
    pool: Pool,
    images: Sequence[Input],
    reading: Reading,
    wanted: Sequence[Channel] | None,
    takes_match: bool,
) -> None:
    """Refuse the channels, level or pixel size that every image refuses. None means all."""
    refusal = None
    for some in (images[:1], images[1:]):
        for found in pool.each(partial(_try, reading, wanted), some, MOST_FILES):
            if isinstance(found, ChoiceError):
                refusal = refusal or found
            elif not isinstance(found, Failed):
                for notice in found:
                    say(notice)
                return
    if refusal:
        raise (takes_match and _is_a_file(images, wanted or ())) or refusal


def point_out_pages(pool: Pool, image: Input, reading: Reading) -> None:
    """Say so if one mask serves all the pages of a plain stack, as it would serve channels."""
    if isinstance(notice := pool.one(partial(_pages_under_one_mask, reading), image), str):
        say(notice)


def point_out_slices(pool: Pool, scans: Sequence[Input], reading: Reading) -> None:
    """Say so if a medical volume is about to be measured slice by slice."""
    for scan in scans:
        depth = pool.one(partial(_depth, reading), scan.without_mask())
        if isinstance(depth, int) and depth > 1:
            say(
                f"{scan.name} is a volume, but its rows are slices, each measured in 2-D; to "
                "measure it in 3-D, pass `volume=True`."
            )
            return


def _try(
    reading: Reading, wanted: Sequence[Channel] | None, image: Input, worker: Worker
) -> list[str] | ChoiceError:
    """Return what to say of an image that offers the choices, or else its refusal."""
    try:
        source = open_source(image.without_mask(), reading, worker)
        page = source.volumes.page(0) if reading.volume else source.page(0)
        source.check_channels(page, wanted or ())
    except ChoiceError as refusal:
        return refusal
    notices, own = [], source.image.pixel_size
    if wanted != (None,) and source.image.may_be_channels:
        notices.append(_kept_as_pages(source.image))
    if reading.pixel_size and own and not math.isclose(max(own), reading.pixel_size, rel_tol=0.01):
        notices.append(
            f"{source.image.path} says that its pixels are {max(own):.4g} µm, and that is used; "
            "`pixel_size=` is only for files that do not say."
        )
    return notices


def _depth(reading: Reading, image: Input, worker: Worker) -> int:
    return open_source(image, reading, worker).image.page_axes.get("Z", 1)


def _pages_under_one_mask(reading: Reading, image: Input, worker: Worker) -> str | None:
    source = open_source(image, reading, worker)
    is_shared = source.masks is not None and len(source.masks) == 1
    return _kept_as_pages(source.image) if is_shared and source.image.may_be_channels else None


def _kept_as_pages(image: Image) -> str:
    return (
        f"{image.path} has {len(image)} pages, and each is a sample of its own; if these are its "
        "channels, pass `axes='CYX'`."
    )


def _is_a_file(images: Sequence[Input], wanted: Sequence[Channel]) -> ChoiceError | None:
    """Return the refusal of a channel that ends a file's name, but is not in any file."""
    for image in images:
        for channel in wanted:
            ending = rf"([-_. ]){re.escape(str(channel))}$"
            found = re.search(ending, stem_of(image.path), re.IGNORECASE)
            if found and isinstance(channel, str) and not image.channel_files:
                cut = {".": r"\."}.get(found[1], found[1])
                pattern = rf"{cut}(?P<channel>[^{found[1]}./]+)(\.ome)?\.\w+$"
                return ChoiceError(
                    image.path,
                    f"has no channel {channel!r}; if each file is one channel, say so with "
                    f"`match='{pattern}'`.",
                )
    return None
