"""A small picture of a whole image, from its lowest level that shows enough."""

from typing import NamedTuple

import numpy as np

from gputex.files.read import views
from gputex.files.read.image import Image
from gputex.files.read.page import Channel

SIDE = 1600


class Overview(NamedTuple):
    """What a map or some classes are drawn over. Lengths are in pixels of the full resolution."""

    pixels: np.ndarray
    """``(h, w, 3)`` colours or ``(h, w, 1)`` grey, as float32 with NaN where there is no data."""
    is_photograph: bool
    """Whether they are 8-bit colours, which are shown as they are."""
    size: tuple[float, float]
    """The height and width that it covers."""
    pixel_width: float | None
    """In micrometres, if it is known."""


def overview_of(image: Image, channel: Channel = None, side: int = SIDE) -> Overview:
    """Return the first page in colour, or else one channel of it, with at most ``side`` to a side.

    It shows all of the image, whatever level, tissue or range of values the reading asks for.
    """
    levels = [image.page(0, level) for level in range(1 + len(image.lower_levels))]
    enough = [page for page in levels if max(page.shape) >= side and page.slices == 1]
    page = (enough or levels[:1])[-1]
    if (factor := max(page.shape) / side) > 1:
        page = views.Shrunk(page, (factor, factor))
    planes = page.read_channels(("red", "green", "blue") if page.is_colour else (channel,))
    with np.errstate(over="ignore"):
        pixels = np.dstack([plane.filled().astype(np.float32) for plane in planes])
    size = page.shape[0] * page.scale[0], page.shape[1] * page.scale[1]
    pixel_size = image.pixel_size_of(0)
    is_photograph = page.is_colour and page.dtype == np.uint8
    return Overview(pixels, is_photograph, size, pixel_size[1] if pixel_size else None)
