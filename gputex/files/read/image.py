"""An open image file, as every command and function sees it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import BinaryIO, Self

from gputex.files.georeference import NOWHERE, Georeference
from gputex.files.read import tissue, views
from gputex.files.read.errors import ChoiceError, ImageError, UnusableError, errors_of
from gputex.files.read.grid import Grid
from gputex.files.read.ngff import Ruler
from gputex.files.read.page import Page, once
from gputex.files.read.reading import AS_DECLARED, Reading

_SAME_SIZE = 0.05  # a level whose pixels are this near to those asked for is not resampled
MOST_PAGES = 1_000_000
"""The most pictures that an OME image may claim. Its header alone sets their number."""
SLIDE_EXTRA = re.compile(r"(.*\W)?(label|macro|macro mask|overview|thumbnail) image\]?", re.I)
"""The names that Bio-Formats gives to the pictures of a slide that do not show the specimen."""


@dataclass
class Image:
    """A sequence of pages: one for each time, depth or frame, with all its channels.

    Thumbnails, labels and lower levels are not pages. A page is made when it is asked for, so
    only one need be in memory. Use it in a ``with``.
    """

    count: int
    make: Callable[[int], Page]
    page_axes: dict[str, int] = field(default_factory=dict)
    """The length of each axis that the pages run along: T, Z, or P if the file does not say."""
    lower_levels: Sequence[Callable[[int], Page]] = ()
    """Readers of the pages at ever lower resolutions."""
    thumbnail: Callable[[], Page] | None = None
    """A slide's small picture of the same area."""
    pixel_size: tuple[float, float] | None = None
    """The height and width of the first page's pixels in micrometres, if the file says."""
    slice_step: float | None = None
    """The distance between slices in micrometres, if the file says."""
    grid: Grid | None = None
    """Where a medical image lies in space."""
    space: str = ""
    """DICOM's frame of reference, which tells whose space that is. It is never shown."""
    held_bytes: int = 0
    """How much stays in memory once any page is read, where all are decoded together."""
    place: Georeference = NOWHERE
    convention: str = ""
    """Whose metadata the file follows, such as ``ome``, ``imagej``, ``svs`` or ``medical``."""
    series: str = ""
    """The series of a DICOM file that is read on its own. It is never shown."""
    uniform: bool = False
    """Whether every page is known to have the shape and channels of the first."""
    cover: "Image | None" = None
    """A file that is 0 where this one has no data."""
    joined: Callable[[int, int | None], Page] | None = None
    """Stands in for ``page``, where the channels are files of their own."""
    path: str = ""
    reading: Reading = AS_DECLARED
    file: BinaryIO | None = None
    close_more: Callable[[], None] | None = None
    page_pixel_size: Callable[[int], tuple[float, float] | None] | None = None
    """Gives ``pixel_size`` for any page, where they may differ."""
    frame: dict[str, Ruler] | None = None
    """Where the pixels of an OME-Zarr image lie along each of its axes."""

    @classmethod
    def of(cls, page: Page) -> Self:
        """The image that is this one page."""
        return cls(1, lambda _: page)

    @property
    def axes(self) -> dict[str, int]:
        """The length of each axis by its name, as in ``{"Z": 5, "C": 2, "Y": 512, "X": 512}``."""
        first = self[0]
        pages = self.page_axes or ({"P": self.count} if self.count > 1 else {})
        channels = {"C": first.channels} if first.channels > 1 else {}
        return pages | channels | dict(zip("YX", first.shape, strict=True))

    @property
    def levels(self) -> list[tuple[int, int]]:
        """The height and width at each level, the full resolution first."""
        return [self.page(0, level).shape for level in range(1 + len(self.lower_levels))]

    @property
    def is_slide(self) -> bool:
        """Whether it comes at several resolutions, as its mask then may."""
        return bool(self.lower_levels or self.thumbnail) or self.convention in ("svs", "ndpi")

    def pixel_size_of(self, index: int) -> tuple[float, float] | None:
        """Return the height and width of a page's pixels at full resolution, in micrometres.

        The reading's ``pixel_size`` stands in where the file gives none.
        """
        size, given = self.pixel_size, self.reading.pixel_size
        if self.page_pixel_size and index:
            with errors_of(self.path):
                size = self.page_pixel_size(index)
        return size or (None if given is None else (given, given))

    def page(self, index: int, level: int | None = None) -> Page:
        """A page at one of the file's levels, or else as the reading asks for it."""
        index, reading = range(self.count)[index], self.reading
        if self.joined:
            return self.joined(index, level)
        if level is not None:
            return self._stored_page(index, level)
        page = self._at_mpp(index) if reading.mpp else self._stored_page(index, reading.level or 0)
        if not reading.tissue:
            return page
        return views.Within(page, once(lambda: views.Stretched(self._tissue(index), page)))

    @property
    def may_be_channels(self) -> bool:
        """Whether this is a plain stack of grey pages, and nothing says what they are."""
        if self.reading.axes or self.reading.volume or self.joined:
            return False
        is_plain = self.count > 1 and not self.convention and {*self.page_axes} <= {"P"}
        return is_plain and not self.lower_levels and self._stored_page(0, 0).channels == 1

    def _stored_page(self, index: int, level: int) -> Page:
        if level > (last := len(self.lower_levels)):
            levels = f"0 to {last}" if last else "only 0"
            raise ChoiceError(self.path, f"has no level {level}, but {levels}; change `level=`.")
        with errors_of(self.path):
            page = (self.lower_levels[level - 1] if level else self.make)(index)
            if 0 in page.stored_shape:
                raise UnusableError("has no pixels.")
            if level and page.scale == (1, 1):
                page.scale = views.scale_between(self.make(index).shape, page.shape)
        page.path, page.max_pixels = self.path, self.reading.max_pixels
        if (nodata := self.reading.nodata) is not None:
            page.nodata = () if nodata == "none" else (nodata,)
            page.cover, page.alpha_hides = None, False
        elif self.cover:
            cover = self.cover[0]
            if level:
                return views.Within(page, lambda: views.Stretched(cover, page))
            if cover.stored_shape != page.stored_shape:
                raise ImageError(cover.path, "is the mask of an image of another size; remove it.")
            page.cover = cover.planes[0]
        return page

    def _at_mpp(self, index: int) -> Page:
        """Return the page from the coarsest level that is fine enough."""
        size, wanted = self.pixel_size_of(index), self.reading.mpp or 0
        if size is None:
            advice = "give `pixel_size=`, or choose with `level=` in place of `mpp=`"
            raise ChoiceError(self.path, f"does not say how large its pixels are; {advice}.")
        for level in reversed(range(1 + len(self.lower_levels))):
            page = self._stored_page(index, level)
            down, across = (wanted / (a * b) for a, b in zip(size, page.scale, strict=True))
            if min(down, across) * (1 + _SAME_SIZE) >= 1 and page.slices == 1:
                is_near = max(down, across) <= 1 + _SAME_SIZE
                return page if is_near else views.Shrunk(page, (max(down, 1), max(across, 1)))
        raise ChoiceError(
            self.path, f"has pixels of {max(size):.4g} µm at its finest; give a larger `mpp=`."
        )

    def _tissue(self, index: int) -> Page:
        """Find tissue in the lowest level that shows enough, or else at full resolution."""
        lower = [self._stored_page(index, 1 + level) for level in range(len(self.lower_levels))]
        if not lower and self.thumbnail:
            with errors_of(self.path):
                lower = [replace(self.thumbnail(), path=self.path)]
            lower[0].scale = views.scale_between(self._stored_page(0, 0).shape, lower[0].shape)
        enough = [page for page in lower if max(page.shape) >= tissue.SIDE]
        return tissue.find_tissue((enough[-1:] or lower or [self._stored_page(index, 0)])[0])

    def check_one_page(self) -> None:
        """Refuse a file that holds more than one picture."""
        if self.count != 1:
            fix = "save the one you want on its own"
            if self.may_be_channels:
                fix += " or, if they are its channels, pass `axes='CYX'`"
            raise ImageError(self.path, f"has {self.count} pages; {fix}.")

    def only_page(self) -> Page:
        """Return the page of a file that holds one picture."""
        self.check_one_page()
        return self[0]

    def close(self) -> None:
        for each in (self.file, self.cover):
            if each is not None:
                each.close()
        if self.close_more:
            self.close_more()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Page:
        return self.page(index)

    def __iter__(self) -> Iterator[Page]:
        return map(self.page, range(self.count))


def check_page_count(count: int) -> None:
    """Refuse a header that claims more pictures than could be measured."""
    if count > MOST_PAGES:
        raise UnusableError(
            f"claims {count:,} pictures, past the limit of {MOST_PAGES:,}; if that is so, split it."
        )
