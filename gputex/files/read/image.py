"""An open image file, as every command and function sees it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Literal, NamedTuple, Self

from gputex.files.georeference import NOWHERE, Georeference
from gputex.files.read.errors import ImageError, UnusableError, errors_of
from gputex.files.read.page import MAX_PIXELS, Page
from gputex.options import whole_number


class Reading(NamedTuple):
    """What a user may say about their files, where these leave it open or have it wrong."""

    axes: str | None = None
    nodata: float | Literal["none"] | None = None
    max_pixels: int = MAX_PIXELS

    @classmethod
    def check(cls, axes: Any = None, nodata: Any = None, max_pixels: Any = MAX_PIXELS) -> Self:
        """The options in the form that is stored and compared."""
        if axes is not None:
            given, axes = axes, str(axes).upper()
            if not {"Y", "X"} <= set(axes) <= set("TZCYXP") or len(set(axes)) < len(axes):
                raise ValueError(
                    "`axes=` must name each axis once, with Y, X and any of C (channel), Z "
                    f"(depth), T (time) and P (page), as in YXC; not {given!r}."
                )
        if nodata is not None:
            try:
                value = math.nan if str(nodata).lower() == "none" else float(nodata)
            except (TypeError, ValueError):
                raise ValueError(f"`nodata=` must be a number or none, not {nodata!r}.") from None
            nodata = "none" if math.isnan(value) else value  # NaN never counts anyway
        return cls(axes, nodata, whole_number("max_pixels", max_pixels))


AS_DECLARED = Reading()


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
    """The same pages at ever lower resolutions."""
    pixel_size: tuple[float, float] | None = None
    """The height and width of a pixel in micrometres, if the file says."""
    place: Georeference = NOWHERE
    convention: str = ""
    """Whose metadata the file follows, such as ``ome``, ``imagej`` or ``svs``."""
    uniform: bool = False
    """Whether every page is known to have the shape and channels of the first."""
    cover: "Image | None" = None
    """A file that is 0 where this one has no data."""
    path: str = ""
    reading: Reading = AS_DECLARED
    file: BinaryIO | None = None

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

    def page(self, index: int, level: int = 0) -> Page:
        index = range(self.count)[index]
        with errors_of(self.path):
            page = (self.lower_levels[level - 1] if level else self.make)(index)
            if 0 in page.stored_shape:
                raise UnusableError("has no pixels.")
        page.path, page.max_pixels = self.path, self.reading.max_pixels
        if (nodata := self.reading.nodata) is not None:
            page.nodata = () if nodata == "none" else (nodata,)
            page.cover, page.alpha_hides = None, False
        elif self.cover and not level:
            if (cover := self.cover[0]).stored_shape != page.stored_shape:
                raise ImageError(cover.path, "is the mask of an image of another size; remove it.")
            page.cover = cover.planes[0]
        return page

    def only_page(self) -> Page:
        """The page of a file that holds one picture."""
        if self.count != 1:
            raise ImageError(
                self.path, f"has {self.count} pages; save the one you want on its own."
            )
        return self[0]

    def close(self) -> None:
        for each in (self.file, self.cover):
            if each is not None:
                each.close()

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
