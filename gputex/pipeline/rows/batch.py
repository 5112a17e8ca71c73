"""Batches of tiles, and joining them so that many files are computed in few calls."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from gputex.descriptors import FeatureSet
from gputex.pipeline.settings import KEYS

OBJECT, CHANNEL = 1 + KEYS.index("object"), 1 + KEYS.index("channel")
"""Columns of a batch's keys."""
_LARGE_PIXELS = 1 << 22  # a full batch already, and not worth a copy


class Batch(NamedTuple):
    """Tiles of one shape and type, from any number of items, and what to compute of them."""

    features: FeatureSet
    pixels: np.ndarray  # (n, h, w), or (n, d, h, w) for volumes
    keys: np.ndarray  # (n, 1 + keys): the item that owns each tile, and then the settings' keys
    regions: np.ndarray | None = None  # (n, h, w) objects
    mask: np.ndarray | None = None  # (n, h, w), False where there is no data

    def take(self, tiles: np.ndarray) -> "Batch":
        arrays: list[Any] = [None if array is None else array[tiles] for array in self[1:]]
        return Batch(self.features, *arrays)

    def split(self) -> list["Batch"]:
        """The tiles that have all their data, which are quicker with no mask, and the others."""
        if self.mask is None or self.regions is not None:
            return [self]
        is_whole: Any = self.mask.all(axis=(1, 2))
        if not is_whole.any():
            return [self]
        whole = self._replace(mask=None).take(is_whole)
        return [whole] if is_whole.all() else [whole, self.take(~is_whole)]


def merge(batches: list[Batch]) -> list[Batch]:
    """Join the batches that are alike in all but their tiles."""
    kinds = defaultdict(list)
    for index, batch in enumerate(batches):
        features, pixels, _, regions, mask = batch
        objects = None if regions is None else regions.dtype.str
        kind = features, pixels.shape[1:], pixels.dtype, objects, mask is None
        kinds[index if pixels.size >= _LARGE_PIXELS else kind].append(batch)
    return [alike[0] if len(alike) == 1 else _joined(alike) for alike in kinds.values()]


def pad_together(batches: list[Batch], small: int) -> list[Batch]:
    """Join batches of under ``small`` pixels and similar shape. Masked padding changes no bit."""
    kinds = defaultdict(list)
    for index, batch in enumerate(batches):
        kind = batch.features, *map(_size_class, batch.pixels.shape[1:]), batch.pixels.dtype
        kinds[kind if batch.pixels.size < small and batch.regions is None else index].append(batch)
    return [alike[0] if len(alike) == 1 else _padded(alike) for alike in kinds.values()]


def _size_class(side: int) -> int:
    """Sides in one class are within a factor of √2."""
    return (side * side - 1).bit_length()


def _joined(batches: list[Batch]) -> Batch:
    features, *fields = zip(*batches, strict=True)
    arrays: list[Any] = [None if each[0] is None else np.concatenate(each) for each in fields]
    return Batch(features[0], *arrays)


def _padded(batches: list[Batch]) -> Batch:
    keys = np.concatenate([batch.keys for batch in batches])
    shape = (len(keys), *np.max([batch.pixels.shape[1:] for batch in batches], axis=0))
    pixels, mask = np.zeros(shape, batches[0].pixels.dtype), np.zeros(shape, bool)
    start = 0
    for batch in batches:
        count, *sides = batch.pixels.shape
        place = slice(start, start + count), *map(slice, sides)
        pixels[place], mask[place] = batch.pixels, True if batch.mask is None else batch.mask
        start += count
    return Batch(batches[0].features, pixels, keys, mask=mask)
