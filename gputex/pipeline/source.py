"""An open image with its mask, as a helper holds it."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from gputex.files.find import Found
from gputex.files.georeference import Georeference
from gputex.files.read import Image, ImageError, Page, Reading, open_image, views
from gputex.files.read.errors import UnusableError, errors_of
from gputex.files.read.grid import Turn
from gputex.files.read.labels import check_grid, placed_in
from gputex.pipeline.volumes import Volumes


class Part(NamedTuple):
    """Some whole pages, or some rows and columns of the tiles of one page.

    Where volumes are measured, it is one volume, and its rows are some of that volume's objects.
    """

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
    channels: tuple[tuple[str, str], ...] = ()
    """If each channel is a file: its name and its path."""
    series: tuple[tuple[str, ...], ...] = ()
    """As in ``Found``."""

    @classmethod
    def of(cls, image: Found) -> Self:
        channels = tuple((channel, path) for channel, _, path in image.channels)
        return cls(
            image.path, image.mask and image.mask.path, channels=channels, series=image.series
        )


class Source:
    """The pages of an image and of its mask. The last page asked for stays decoded."""

    def __init__(self, item: Item, reading: Reading) -> None:
        self.masks: Image | None = None
        with ExitStack() as files:

            def opened(path: str, reading: Reading) -> Image:
                series = next((paths for paths in item.series if paths[0] == path), ())
                return files.enter_context(open_image(path, reading, series))

            if item.channels:
                each = reading._replace(seeks_channels=False)
                images = [opened(path, each) for _, path in item.channels]
                self.image = _joined(images, [name for name, _ in item.channels])
            else:
                self.image = opened(item.path, reading)
            if reading.volume and reading.axes == "ZYX":
                self.image = _planes_as_pages(self.image, [self.image[0].samples])
            if item.mask:
                axes = reading.axes and reading.axes.replace("C", "")
                masks = opened(item.mask, reading.for_labels()._replace(axes=axes))
                lengths = [len(self.image), *self.image.page_axes.values()]
                self.masks = placed_in(self.image, _planes_as_pages(masks, lengths))
            self.close = files.pop_all().close
        self._page: tuple[int, Page] | None = None
        self._mask: tuple[int, Page] | None = None

    def page(self, index: int) -> Page:
        if self._page is None or self._page[0] != index:
            self._page = index, self.image[index]
        return self._page[1]

    def mask(self, index: int) -> Page | None:
        """The mask of a page, in the page's size. A slide's may be stored at a lower level."""
        if self.masks is None:
            return None
        page, number = self.page(index), self.mask_number(index)
        full = page.shape if page.scale == (1, 1) else self.image.page(index, 0).shape
        if self._mask is None or self._mask[0] != number:
            levels = [self.masks.page(number, k) for k in range(1 + len(self.masks.lower_levels))]
            fine = [level for level in levels if max(level.shape) >= max(page.shape)]
            self._mask = number, (fine or levels[:1])[-1]
        mask = self._mask[1]
        if mask.shape == page.shape:
            return mask
        if mask.shape != full and not (self.image.is_slide and views.is_level_of(full, mask.shape)):
            sizes = f"is {mask.shape[1]}×{mask.shape[0]}, but the image is {full[1]}×{full[0]}."
            raise ImageError(mask.path, sizes)
        mask.scale = views.scale_between(full, mask.shape)
        return views.Stretched(mask, page)

    @cached_property
    def volumes(self) -> Volumes:
        return Volumes(self)

    def kept(self, index: int) -> Page:
        """A page that has no data outside the values to keep."""
        page, ends = self.page(index), self.image.reading.keep
        return views.Kept(page, ends) if ends else page

    def masked(self, index: int) -> Page:
        """The same, with no data on its mask's background either."""
        page, mask = self.kept(index), self.mask(index)
        return page if mask is None else views.Within(page, lambda: mask)

    def only_page(self) -> Page:
        """The same, of a file that holds one picture."""
        self.image.only_page()
        return self.masked(0)

    @property
    def place(self) -> Georeference:
        """Where the first page, as it is read, lies on the ground."""
        image, page = self.image, self.page(0)
        place = image.place
        if image.reading.nodata is not None:
            place = replace(place, nodata=next(iter(page.nodata), None))
        if page.scale == (1, 1):
            return place
        # A stored level covers the whole image, even where its size was rounded.
        stretched = [a / b for a, b in zip(image.levels[0], page.shape, strict=True)]
        return place.shrunk(*(stretched if page.shape in image.levels else page.scale))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def mask_number(self, index: int) -> int:
        """A mask has a page for each of the image's, for each depth or time, or one for all."""
        masks = self.masks
        assert masks is not None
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


def _joined(images: list[Image], names: list[str]) -> Image:
    """The image whose channels these are."""
    first = images[0]
    for image in images:
        if len(image) != len(first):
            raise ImageError(image.path, f"has not as many pages as {first.path}.")
        if image.grid and first.grid and image is not first:
            check_grid(first)
            check_grid(image)
            with errors_of(image.path):
                if image.grid.fit_into(first.grid)[0] != Turn():
                    raise UnusableError(f"has its axes in another order than {first.path}.")
    return _JoinedImage(**vars(first), images=images, names=names)


@dataclass(kw_only=True)
class _JoinedImage(Image):
    images: list[Image]
    names: list[str]

    def page(self, index: int, level: int | None = None) -> Page:
        return views.Joined([image.page(index, level) for image in self.images], self.names)


def _planes_as_pages(stack: Image, lengths: list[int]) -> Image:
    """Writers take a short, bare stack for channels. This one is known to have no such."""
    first = stack[0]
    if len(stack) > 1 or not 1 < len(first.planes) == first.samples or first.samples not in lengths:
        return stack

    def make(index: int) -> Page:
        return replace(first, planes=[first.planes[index]], samples=1, kind="grey", alpha=None)

    return replace(stack, count=first.samples, make=make, page_axes={"P": first.samples})


_held: dict[tuple[object, ...], Source] = {}


def open_source(item: Item, reading: Reading) -> Source:
    """Open an item's file, which stays open for its next part until another file is opened.

    Only helper processes call this, and they have one thread.
    """
    key = (item.path, item.mask, item.stamp, item.channels, item.series, reading)
    if key not in _held:
        while _held:
            _held.popitem()[1].close()
        _held[key] = Source(item, reading)
    return _held[key]
