"""Reading parts of the training images again, in a helper."""

from typing import NamedTuple

import numpy as np

from gputex.files.read import Pixels, Reading
from gputex.files.read.raster import Raster
from gputex.pipeline.source import Item, open_source
from gputex.pipeline.workers.pool import Room


class Cut(NamedTuple):
    """Squares of one page to read, or the whole page."""

    path: str
    page: int
    corners: np.ndarray
    """``(n, 2)``. The page is mirrored where a square passes its edge."""
    side: int | None


def read_cut(reading: Reading, channel: int | None, cut: Cut, room: Room) -> Pixels:
    """``(n, h, w)`` pixels."""
    page = open_source(Item(cut.path), reading).page(cut.page)
    area = len(cut.corners) * cut.side**2 if cut.side else page.shape[0] * page.shape[1]
    room.claim(2 * page.block_bytes + 3 * area * page.dtype.itemsize)
    if cut.side:
        return Raster(page, channel).squares(cut.corners, cut.side)
    values, valid = page.read(channel)
    return Pixels(values[None], None if valid is None else valid[None])
