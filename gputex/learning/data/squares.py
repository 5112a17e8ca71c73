"""Squares from all over the images of each class, for a segmenter to learn from."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from gputex.core.colours import TINTS, derive
from gputex.files.read.raster import Raster
from gputex.learning.classify.images import ImageArrays, alike_images
from gputex.learning.common.executor import LocalExecutor
from gputex.learning.common.tiles import Tiles, grey_of
from gputex.learning.data.dataset import Dataset
from gputex.learning.data.frames import Frames
from gputex.learning.segment.patches import PATCH, scatter
from gputex.learning.segment.segmenter import Segmenter
from gputex.learning.segment.supervised import Squares, from_squares, squares_wanted

_PAGES = 100  # of each class


def scattered_squares(data: Dataset, each: int, side: int, rng: np.random.Generator) -> Squares:
    """Return about so many squares of each class. They are read when they are asked for."""
    cuts, classes, distinct = [], [], 0
    for label in range(len(data.classes)):
        pages = data.by_page(np.flatnonzero(data.labels == label))
        chosen = rng.permutation(len(pages))[:_PAGES]
        for page in chosen:
            rows, centres = _centres(data, pages[page], -(-each // len(chosen)), side, rng)
            cuts.append(data.cut(rows, centres - side // 2, side))
            classes.append(label)
            distinct += len(np.unique(centres // PATCH, axis=0))
    channels = data.labelled.channels
    # Outliers are those of a sample, and an image that is segmented has no samples.
    reading = data.labelled.reading._replace(outliers=None)

    def read(with_tints: bool) -> Iterator[Tiles]:
        for [stack] in data.read(cuts, channels + TINTS if with_tints else channels, reading):
            yield stack.tiles

    pixel_type = min(data.pixel_types) if len(data.pixel_types) == 1 else None
    return Squares(read, classes, distinct, len(channels), data.labelled.is_colour, pixel_type)


@dataclass
class HeldSquares:
    """Squares of arrays, cut as those of files are, and kept until a segmenter is wanted."""

    stacks: list[Tiles]
    """Each is from one image: its grey, or its three colours."""
    classes: list[int]
    distinct: int
    pixel_type: str | None
    rng: np.random.Generator

    @classmethod
    def of(cls, images: ImageArrays, labels: np.ndarray, pixel_types: Collection[str]) -> Self:
        """Return the squares of images whose classes count from 0."""
        kind = min(pixel_types) if len(pixel_types) == 1 else None
        held = cls([], [], 0, kind, np.random.default_rng(0))
        each, side = squares_wanted(1, labels.max() + 1, ())
        channels = (0, 1, 2) if images.least_side_and_colour()[1] else (None,)
        for label in range(labels.max() + 1):
            chosen = held.rng.permutation(np.flatnonzero(labels == label))[:_PAGES]
            for row in chosen:
                image = images.images[row]
                [(_, stack, axis)] = alike_images([image], images.channel_axis)
                [page] = Frames.of(stack, axis).pages((None,))
                centres = scatter(page.shape, -(-each // len(chosen)), side, held.rng)
                centres = np.unique(centres, axis=0)
                held.stacks.append(Raster(page, channels).squares(centres - side // 2, side))
                held.classes.append(label)
                held.distinct += len(np.unique(centres // PATCH, axis=0))
        return held

    def learn(self, device: str) -> Segmenter | None:
        """Return a segmenter, or None if some class has no square with enough data."""
        is_colour = len(self.stacks[0]) > 1

        def read(with_tints: bool) -> Iterator[Tiles]:
            for tiles in self.stacks:
                tints = [derive(name, tiles) for name in TINTS] if with_tints else []
                yield [grey_of(tiles), *tints] if is_colour else tiles

        squares = Squares(read, self.classes, self.distinct, 1, is_colour, self.pixel_type)
        return from_squares(squares, (), self.rng, LocalExecutor(device))


def _centres(
    data: Dataset, rows: np.ndarray, count: int, side: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return about so many points on the page of these samples, and the sample that each is for."""
    shape = data.header_of(data.images[rows[0]]).shapes[data.places[rows[0], 0]]
    if not data.has("area"):
        centres = np.unique(scatter(shape, count, side, rng), axis=0)
        return rows[:1].repeat(len(centres)), centres
    # Only objects or tissue count, so the points lie round their centroids.
    rows = rng.choice(rows, count)
    area, centroids = np.split(data.extents[rows], [1], axis=1)
    offsets = np.sqrt(area) * rng.uniform(-0.4, 0.4, (count, 2))
    centres = data.as_read(rows, centroids) + offsets.astype(int)
    # A long object's points may be far off the page. Every square must still touch it.
    return rows, centres.clip(side // 2 + 1 - side, np.add(shape, side // 2 - 1))
