"""An open image with its mask, as a helper holds it."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

from gputex.files.read import Image, ImageError, Page, Reading, open_image

Channel: TypeAlias = int | Literal["all"] | None


class Part(NamedTuple):
    """Some whole pages, or some rows and columns of the tiles of one page."""

    pages: range
    rows: range | None = None
    columns: range | None = None


class Item(NamedTuple):
    """A file to work on, or one part of it."""

    path: str
    mask: str | None = None
    part: Part | None = None
    stamp: str = ""
    """Changes whenever the file or its mask does."""


class Source:
    """The pages of an image and of its mask. The last page asked for stays decoded."""

    def __init__(self, item: Item, reading: Reading) -> None:
        self.image = open_image(item.path, reading)
        self.masks: Image | None = None
        if item.mask:
            axes = reading.axes and reading.axes.replace("C", "")
            with ExitStack() as on_failure:
                on_failure.push(self.image)
                self.masks = open_image(item.mask, Reading(axes, None, reading.max_pixels))
                on_failure.push(self.masks)
                self.masks = _planes_as_pages(self.masks, self.image)
                on_failure.pop_all()
        self._page: tuple[int, Page] | None = None
        self._mask: tuple[int, Page] | None = None

    def page(self, index: int) -> Page:
        if self._page is None or self._page[0] != index:
            self._page = index, self.image[index]
        return self._page[1]

    def mask(self, index: int) -> Page | None:
        """The mask of a page."""
        if self.masks is None:
            return None
        height, width = self.page(index).shape
        index = self._mask_index(self.masks, index)
        if self._mask is None or self._mask[0] != index:
            self._mask = index, self.masks[index]
        mask = self._mask[1]
        if mask.shape != (height, width):
            sizes = f"is {mask.shape[1]}×{mask.shape[0]}, but the image is {width}×{height}."
            raise ImageError(mask.path, sizes)
        return mask

    def close(self) -> None:
        self.image.close()
        if self.masks:
            self.masks.close()

    def _mask_index(self, masks: Image, index: int) -> int:
        """A mask has a page for each of the image's, for each depth or time, or one for all."""
        if len(masks) in (1, len(self.image)):
            return index % len(masks)
        page = self.page(index)
        fits = [axis for axis in "ZT" if self.image.page_axes.get(axis) == len(masks)]
        match fits if len(fits) < 2 else [*masks.page_axes]:
            case ["Z"]:
                return page.z or 0
            case ["T"]:
                return page.t or 0
        raise ImageError(
            masks.path, f"has {len(masks)} pages, but the image has {len(self.image)}."
        )


def _planes_as_pages(masks: Image, image: Image) -> Image:
    """Writers take a bare stack of masks for channels, but a label image has only one."""
    first, lengths = masks[0], (len(image), *image.page_axes.values())
    if len(masks) > 1 or not 1 < len(first.planes) == first.samples or first.samples not in lengths:
        return masks

    def make(index: int) -> Page:
        return replace(first, planes=[first.planes[index]], samples=1, kind="grey", alpha=None)

    return replace(masks, count=first.samples, make=make)


_held: dict[tuple[object, ...], Source] = {}


def open_source(item: Item, reading: Reading) -> Source:
    """Open an item's file, which stays open for its next part until another file is opened.

    Only helper processes call this, and they have one thread.
    """
    key = (item.path, item.mask, item.stamp, reading)
    if key not in _held:
        while _held:
            _held.popitem()[1].close()
        _held[key] = Source(item, reading)
    return _held[key]


def channels_of(page: Page, channel: Channel) -> list[int | None]:
    """The channels that an option stands for on this page. None is the grey values."""
    return [*page.bands] if channel == "all" else [channel]
