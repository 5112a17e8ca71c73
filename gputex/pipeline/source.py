"""An open image with its mask, as a worker holds it."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any

from gputex.core.objects import Runs
from gputex.files.georeference import Georeference
from gputex.files.read import Channel, Image, ImageError, Page, Reading, open_image, views
from gputex.files.read.errors import ChoiceError
from gputex.files.read.joined import join_channels
from gputex.files.read.labels import placed_in
from gputex.files.read.normalized import NormalizedImage
from gputex.files.read.placement import placed_by_coordinates
from gputex.files.read.regions import RegionPage, open_regions
from gputex.pipeline.inputs import Input
from gputex.pipeline.volumes import Volumes
from gputex.pipeline.workers.worker import Worker

_FEW_OBJECTS = 1024


class Source:
    """The pages of an image and of its mask. The last page asked for stays decoded."""

    def __init__(self, image: Input, reading: Reading) -> None:
        self.image = _open(image, reading)
        if reading.normalize:
            self.image = NormalizedImage.like(self.image)
        self.masks: Image | None = None
        self._files = [self.image]
        self._page: tuple[int, Page] | None = None
        self._mask: tuple[int, Page] | None = None
        self._most_objects: dict[int, int] = {}
        try:
            if image.mask:
                self.masks = open_regions(image.mask, self.image, image.roi)
            if image.mask and self.masks is None:
                axes = reading.axes and reading.axes.replace("C", "")
                self._files.append(open_image(image.mask, reading.for_labels()._replace(axes=axes)))
                lengths = [len(self.image), *self.image.page_axes.values()]
                masks = placed_by_coordinates(self.image, _planes_as_pages(self._files[1], lengths))
                self.masks = placed_in(self.image, masks)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for file in self._files:
            file.close()

    def page(self, index: int) -> Page:
        """Return a page, with no data outside the values to keep. A volume drops those later."""
        if self._page is None or self._page[0] != index:
            page, reading = self.image[index], self.image.reading
            if reading.keep and not reading.volume:
                page = views.Kept(page, reading.keep)
            self._page = index, page
        return self._page[1]

    def mask(self, index: int) -> Page | None:
        """The mask of a page, in the page's size. A slide's may be stored at a lower level."""
        if self.masks is None:
            return None
        page, number = self.page(index), self.mask_number(index)
        full = page.shape if page.scale == (1, 1) else self.image.page(index, 0).shape
        if self._mask is None or self._mask[0] != number:
            levels = [self.masks.page(number, k) for k in range(1 + len(self.masks.lower_levels))]
            levels = [level for level in levels if level.slices == 1]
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

    def most_objects(self, index: int) -> int:
        """Return how many objects a page's mask holds, or a small number that is no less."""
        if index not in self._most_objects:
            mask = self.mask(index)
            assert mask is not None
            self._most_objects[index] = _most_objects(mask)
        return self._most_objects[index]

    @cached_property
    def volumes(self) -> Volumes:
        return Volumes(self)

    def masked(self, index: int) -> Page:
        """Return a page that has no data on its mask's background."""
        page, mask = self.page(index), self.mask(index)
        return page if mask is None else views.Within(page, lambda: mask)

    def only_page(self) -> Page:
        """Return the masked page of a file that holds one picture."""
        self.image.check_one_page()
        return self.masked(0)

    def check_channels(self, page: Page, channels: Iterable[Channel]) -> None:
        """Refuse channels that a page lacks. Pages are channels only if that has been stated."""
        try:
            for channel in channels:
                page.check_choice(channel)
        except ChoiceError:
            if not self.image.may_be_channels:
                raise
            raise ChoiceError(
                page.path,
                f"has no channel {channel!r}, but {len(self.image)} pages of one channel each; if "
                "these pages are its channels, pass `axes='CYX'`.",
            ) from None

    def layout(self) -> tuple[Any, ...] | None:
        """Return what images share that take the same work to read, if it has just one page."""
        if len(self.image) > 1 or self.image.joined:
            return None
        page = self.page(0)
        return page.layout, page.channels, tuple(page.channel_names)

    def decoder_bytes(self) -> int:
        """Return about how much memory the decoders of the image and its mask hold."""
        images = [self.image] if self.masks is None else [self.image, self.masks]
        return sum(image.held_bytes + image[0].block_bytes for image in images)

    def pixel_size(self, index: int) -> tuple[float, float] | None:
        """Return the height and width of a page's pixels as it is read, in micrometres."""
        size, scale = self.image.pixel_size_of(index), self.page(index).scale
        return size and (size[0] * scale[0], size[1] * scale[1])

    @property
    def place(self) -> Georeference:
        """Where the first page, as it is read, lies on the ground, and its pixels' size."""
        image, page = self.image, self.page(0)
        place = image.place
        if image.reading.nodata is not None:
            place = replace(place, nodata=next(iter(page.nodata), None))
        if page.scale != (1, 1):
            # A stored level covers the whole image, even where its size was rounded.
            stretched = [a / b for a, b in zip(image.levels[0], page.shape, strict=True)]
            place = place.shrunk(*(stretched if page.shape in image.levels else page.scale))
        return replace(place, pixel_size=self.pixel_size(0))

    def mask_number(self, index: int) -> int:
        """A mask has a page for each of the image's, for each depth or time, or one for all."""
        masks, axes = self.masks, self.image.page_axes
        assert masks is not None
        # A level of a pyramid, or one file of several, may have only some of the axes' pages.
        is_whole = len(self.image) == math.prod(axes.values())
        fits = [axis for axis in "ZT" if axes.get(axis) == len(masks)]
        if len(masks) == 1 or (len(masks) == len(self.image) and (is_whole or not fits)):
            return index % len(masks)
        page = self.page(index)
        if len(masks) == math.prod(axes.values()) and {*axes} == {"T", "Z"}:
            t, z = page.t or 0, page.z or 0
            return t * axes["Z"] + z if [*axes] == ["T", "Z"] else z * axes["T"] + t
        match fits if len(fits) < 2 else [*masks.page_axes]:
            case ["Z"]:
                return page.z or 0
            case ["T"]:
                return page.t or 0
        raise ImageError(
            masks.path, f"has {len(masks)} pages, but the image has {len(self.image)}."
        )


def open_source(image: Input, reading: Reading, worker: Worker) -> Source:
    """Open an image, which stays open for its next part until the worker opens another."""
    return worker.hold((image, reading), lambda: Source(image, reading))


def _most_objects(mask: Page) -> int:
    if isinstance(mask, RegionPage):
        return sum(1 for _ in mask.pieces())
    labels = mask.labels()
    top = int(labels.max())  # far quicker than counting, and most masks count from 1
    return top if top <= _FEW_OBJECTS else len(Runs.of(labels).ids)


def _open(image: Input, reading: Reading) -> Image:
    """Return one image, however many files hold it."""

    def opened(path: str) -> Image:
        series = next((paths for paths in image.series if paths[0] == path), ())
        stack = open_image(path, reading, series)
        if not (reading.volume and reading.axes == "ZYX"):
            return stack
        with ExitStack() as unless_it_fails:
            stack = _planes_as_pages(unless_it_fails.enter_context(stack), [stack[0].samples])
            unless_it_fails.pop_all()
        return stack

    if not image.channel_files:
        return opened(image.path)
    with ExitStack() as unless_it_fails:
        channels = {
            channel: unless_it_fails.enter_context(opened(path))
            for channel, _, path in image.channel_files
        }
        joined = join_channels(channels)
        unless_it_fails.pop_all()
    return joined


def _planes_as_pages(stack: Image, lengths: list[int]) -> Image:
    """Writers take a short, bare stack for channels. This one is known to have no such."""
    first = stack[0]
    if len(stack) > 1 or not 1 < len(first.planes) == first.samples or first.samples not in lengths:
        return stack

    def make(index: int) -> Page:
        one = slice(index, index + 1)
        page = replace(first, planes=first.planes[one], calibration=first.calibration[one])
        return replace(page, samples=1, kind="grey", alpha=None, channel_names=())

    pages = {"P": first.samples}
    return replace(stack, count=first.samples, make=make, page_axes=pages, page_pixel_size=None)
