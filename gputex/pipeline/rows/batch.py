"""Batches of tiles, and joining them so that many files are computed in few calls."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from gputex.core.pixels import Pixels
from gputex.descriptors import FeatureSet

_LARGE_PIXELS = 1 << 22  # a full batch already, and not worth a copy
_LARGEST_ID = 2**53  # rows are float64


class Batch(NamedTuple):
    """Tiles of one shape and type from one channel of one job, and what to compute of them."""

    owner: int
    """The job's place among those that are computed together."""
    measure: int
    """Which of the channels that lie side by side in a row it is for."""
    features: FeatureSet
    tiles: Pixels
    """``(n, h, w)``, or ``(n, d, h, w)`` for volumes."""
    keys: np.ndarray
    """The leading numbers of each row: one for each tile, or for each object in each tile."""
    regions: np.ndarray | None = None
    """``(n, h, w)`` objects."""
    known: np.ndarray | None = None
    """The voxels that filters read, in and round a volume's object."""
    watched: tuple[str, ...] = ()
    """The keys of the tallies of responses, which follow the features, in two columns each."""

    def split(self) -> list["Batch"]:
        """Part the tiles that have all their data, and so need no mask, from the rest."""
        values, valid, outline = self.tiles
        if valid is None or outline is not None or self.regions is not None:
            return [self]
        is_whole = valid.reshape(len(valid), -1).all(axis=1)
        if not is_whole.any():
            return [self]
        whole = self._replace(tiles=Pixels(values[is_whole]), keys=self.keys[is_whole])
        if is_whole.all():
            return [whole]
        return [whole, self._replace(tiles=self.tiles.at(~is_whole), keys=self.keys[~is_whole])]


def grouped(batches: list[Batch], small: int) -> list[list[Batch]]:
    """Return the groups of batches that are computed in one call each.

    Alike batches form a group. So do groups of under ``small`` pixels and of similar shape.
    """
    alike = defaultdict(list)
    for index, batch in enumerate(batches):
        values, valid, _ = batch.tiles
        objects = None if batch.regions is None else batch.regions.dtype
        kind = batch.features, values.shape[1:], values.dtype, objects, valid is None
        is_alone = values.size >= _LARGE_PIXELS or batch.known is not None
        alike[index if is_alone else kind].append(batch)
    similar: dict[object, list[Batch]] = defaultdict(list)
    for index, group in enumerate(alike.values()):
        first, values = group[0], group[0].tiles.values
        is_small = first.regions is None and sum(each.tiles.values.size for each in group) < small
        is_small = is_small and not first.features.is_filtered  # a filter mirrors a tile's edge
        size_class = first.features, *map(_size_class, values.shape[1:]), values.dtype
        similar[size_class if is_small else index] += group
    return list(similar.values())


def joined_tiles(group: list[Batch]) -> Pixels:
    """Return a group's tiles as one stack. Small ones get masked padding, which changes no bit."""
    stacks = [batch.tiles for batch in group]
    if len(stacks) == 1:
        return stacks[0]
    shapes = {stack.values.shape[1:] for stack in stacks}
    if len(shapes) == 1:
        return Pixels.joined(stacks)
    shape = sum(len(stack.values) for stack in stacks), *np.max(list(shapes), axis=0)
    values, valid = np.zeros(shape, stacks[0].values.dtype), np.zeros(shape, bool)
    outline = None if stacks[0].outline is None else np.zeros(shape, bool)
    start = 0
    for stack in stacks:
        count, *sides = stack.values.shape
        place = slice(start, start + count), *map(slice, sides)
        values[place], valid[place] = stack.values, True if stack.valid is None else stack.valid
        if outline is not None:
            outline[place] = stack.outline
        start += count
    return Pixels(values, valid, outline)


def as_one_image(regions: np.ndarray) -> tuple[np.ndarray, int]:
    """Return ``(n, h, w)`` objects as one tall image, in which no two tiles share a number.

    Also return what each tile adds to the numbers of the tile before.
    """
    (count, _, width), span = regions.shape, int(regions.max()) + 1
    if count * span > _LARGEST_ID:
        raise ValueError("its mask holds huge values; number the objects from 1.")
    if count > 1:
        kind: Any = np.int32 if count * span < 2**31 else np.int64
        offsets = np.arange(count, dtype=kind)[:, None, None] * kind(span)
        regions = np.where(regions > 0, regions.astype(kind) + offsets, 0)
    return regions.reshape(-1, width), span


def _size_class(side: int) -> int:
    """Sides in one class are within a factor of √2."""
    return (side * side - 1).bit_length()
