"""An image whose channels are files of their own."""

from collections.abc import Mapping
from dataclasses import replace

from gputex.files.read import views
from gputex.files.read.errors import ImageError, UnusableError, errors_of
from gputex.files.read.grid import Turn
from gputex.files.read.image import Image
from gputex.files.read.labels import check_grid
from gputex.files.read.page import Page


def join_channels(channels: Mapping[str, Image]) -> Image:
    """Return one image with these images as its named channels. Closing it closes them."""
    first, *others = images = list(channels.values())
    for image in others:
        if len(image) != len(first):
            raise ImageError(image.path, f"has not as many pages as {first.path}.")
        if image.grid and first.grid:
            check_grid(first)
            check_grid(image)
            with errors_of(image.path):
                if image.grid.fit_into(first.grid)[0] != Turn():
                    raise UnusableError(f"has its axes in another order than {first.path}.")

    def page(index: int, level: int | None) -> Page:
        return views.Joined([image.page(index, level) for image in images], list(channels))

    def close() -> None:
        for image in images:
            image.close()

    held = sum(image.held_bytes for image in images)
    return replace(first, joined=page, held_bytes=held, file=None, cover=None, close_more=close)
