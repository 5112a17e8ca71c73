"""Squares from all over the images of each class, for a segmenter to learn from."""

from collections.abc import Iterator

import numpy as np

from gputex.core.colours import TINTS
from gputex.learning.common.tiles import Tiles
from gputex.learning.data.dataset import Dataset
from gputex.learning.segment.patches import PATCH, scatter
from gputex.learning.segment.supervised import Squares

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

    def read(with_tints: bool) -> Iterator[Tiles]:
        for [stack] in data.read(cuts, channels + TINTS if with_tints else channels):
            yield stack.tiles

    pixel_type = min(data.pixel_types) if len(data.pixel_types) == 1 else None
    return Squares(read, classes, distinct, len(channels), data.labelled.is_colour, pixel_type)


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
