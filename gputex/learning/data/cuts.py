"""Reading parts of the training images again, in a worker."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gputex.core.objects import Runs
from gputex.files.read import Channel, Page, Pixels, Reading
from gputex.files.read.raster import Raster
from gputex.learning.common.tiles import SampleTiles, Tiles
from gputex.pipeline.inputs import Input
from gputex.pipeline.outliers import without_outliers
from gputex.pipeline.source import Source, open_source
from gputex.pipeline.workers.worker import Worker

_LEAST_SIDE = 48  # of an object's square, so that the widest feature fits when it is turned
_MOST_MARGIN = 128


class Cut(NamedTuple):
    """What to read of one page: squares, or with no side its objects or else all of it."""

    image: Input
    page: int
    corners: np.ndarray
    """``(n, 2)``. The page is mirrored where a square passes its edge."""
    side: int | None
    objects: np.ndarray | None = None
    """``(n,)``: the one object that counts in each."""


def read_cut(
    reading: Reading, channels: Sequence[Channel], cut: Cut, worker: Worker
) -> list[SampleTiles]:
    """Return stacks of one size, each with its rows' numbers in the cut."""
    source = open_source(cut.image, reading, worker)
    if reading.volume:
        return _middle_slices(source, channels, cut, worker)
    return [
        SampleTiles(rows, [without_outliers(pixels, reading.outliers) for pixels in tiles])
        for rows, tiles in _flat_samples(source, channels, cut, worker)
    ]


def _flat_samples(
    source: Source, channels: Sequence[Channel], cut: Cut, worker: Worker
) -> list[SampleTiles]:
    page, mask, every = source.page(cut.page), source.mask(cut.page), np.arange(len(cut.corners))
    area = len(cut.corners) * cut.side**2 if cut.side else page.shape[0] * page.shape[1]
    held = area * len(channels) * page.type_of(channels[0]).itemsize
    worker.reserve(2 * source.decoder_bytes() + 3 * held)
    if cut.side:
        tiles = Raster(page, channels).squares(cut.corners, cut.side)
        if mask and cut.objects is not None:
            own = np.concatenate(
                [
                    _squares(partial(mask.inside, int(number)), page, corner[None], cut.side)
                    for number, corner in zip(cut.objects, cut.corners, strict=True)
                ]
            )
            tiles = [pixels.within(own) for pixels in tiles]
        return [SampleTiles(every, tiles)]
    whole = [Pixels(each.values, each.valid) for each in page.read_channels(channels)]
    if mask and cut.objects is not None:
        layers = mask.layers()
        return [each for labels in layers for each in _objects(page, whole, labels, cut.objects)]
    return [SampleTiles(every, [pixels.at(None) for pixels in whole])]


def _middle_slices(
    source: Source, channels: Sequence[Channel], cut: Cut, worker: Worker
) -> list[SampleTiles]:
    """Return a volume's middle slice, or each object's largest, to show it by."""
    volumes = source.volumes
    by_number = {place.number: place for place in volumes.places(cut.page)}
    places = [by_number[number] for number in ([0] if cut.objects is None else cut.objects)]
    worker.reserve(source.decoder_bytes() + 2 * volumes.need(places, channels))
    stacks = []
    for row, region in enumerate(volumes.regions(cut.page, places, channels)):
        values, valid, _ = region.channels[0]
        z = len(values) // 2 if valid is None else int(valid.sum((1, 2)).argmax())
        tiles = [each.at(np.s_[z : z + 1]) for each in region.channels]
        stacks.append(SampleTiles(np.array([row]), tiles))
    return stacks


def _objects(
    page: Page, whole: Tiles, labels: np.ndarray, objects: np.ndarray
) -> list[SampleTiles]:
    """Each of the objects that these labels hold, in a square that leaves it room to be turned."""
    runs = Runs.of(labels)
    held = np.flatnonzero(np.isin(objects, runs.ids))
    objects = objects[held]
    corners, sizes = (each[np.searchsorted(runs.ids, objects)] for each in runs.boxes())
    longest = sizes.max(axis=1)
    sides = np.maximum(-(-(longest + longest.clip(max=_MOST_MARGIN)) // 16) * 16, _LEAST_SIDE)

    def cut(plane: np.ndarray) -> np.ndarray:
        return _squares(lambda *window: plane[window], page, starts, side)

    stacks = []
    for side in np.unique(sides).tolist():
        rows = np.flatnonzero(sides == side)
        starts = corners[rows] + (sizes[rows] - side) // 2
        own = cut(labels) == objects[rows, None, None]
        tiles = [pixels.changed(cut).within(own) for pixels in whole]
        stacks.append(SampleTiles(held[rows], tiles))
    return stacks


def _squares(read: Any, page: Page, corners: np.ndarray, side: int) -> np.ndarray:
    """``(n, side, side)`` from ``read(rows, columns)``, with 0 past the page's edges."""
    squares = []
    for corner in corners:
        low, high = corner.clip(0), np.minimum(corner + side, page.shape)
        margins = np.transpose([low - corner, corner + side - high])
        squares.append(np.pad(read(*map(slice, low.tolist(), high.tolist())), margins))
    return np.array(squares)
