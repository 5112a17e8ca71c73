"""Changed copies of training samples, as more rows of features.

The default recipe always learns from some. They show the classifier which differences a turn, a
change of scale and noise make, so that it can discount them. All samples share in that, so only
some need be copied.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gputex import augment
from gputex.core.pixels import Pixels
from gputex.descriptors.columns import Columns
from gputex.learning.classify.discriminant import balanced_sample
from gputex.learning.data.cuts import Tiles
from gputex.learning.data.planes import features_of, grey_of, has_tints
from gputex.learning.data.splits import Kind
from gputex.learning.data.variants import middle, noisy, variants, zoomed
from gputex.texture.channel_ranges import GrayRanges

Stacks = Iterable[tuple[np.ndarray, Tiles]]
"""Tiles, with the number of the sample behind each. Copies have ``tagged`` numbers."""

_SAMPLES = (64, 2000)  # between these bounds, a fifth of the samples are copied
_SIDES = (96, 1024)  # between these, a sample gives the middle two thirds of its side
_ZOOM = 5 / 3
_VALUES_AT_ONCE = 1 << 23


class Copies(NamedTuple):
    blocks: list[np.ndarray]
    """Their rows of features."""
    sources: np.ndarray
    """The sample behind each row."""
    kinds: np.ndarray


NO_COPIES = Copies([], np.empty(0, int), np.empty(0, int))


def tagged(rows: np.ndarray, kind: Kind) -> np.ndarray:
    """``(n, 2)``: the samples' numbers, and the kind of their copies."""
    return np.column_stack([rows, np.full(len(rows), kind)])


def samples_to_copy(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Their numbers, from every class alike."""
    return balanced_sample(labels, int(np.clip(len(labels) // 5, *_SAMPLES)), rng)


def usual_copies(stacks: Stacks, columns: Columns, rng: np.random.Generator) -> Stacks:
    """The default recipe's five for each sample, in the channels that ``features_of`` takes."""
    for rows, tiles in _regrouped((rows, list(map(_middle_of, tiles))) for rows, tiles in stacks):
        copies, turns = tagged(rows, Kind.COPY), tagged(rows, Kind.TURNED)
        yield from ((copies, each) for each in variants(tiles, [_shrunk, _enlarged, noisy], rng))
        yield from ((turns, each) for each in variants(tiles, [_turned], rng))
        if has_tints(columns):  # so that a model which uses colour can still judge a grey image
            yield from ((copies, each * 3) for each in variants([grey_of(tiles)], [_turned], rng))
        else:
            yield from ((turns, each) for each in variants(tiles, [_turned], rng))


def describe(copies: Stacks, columns: Columns, ranges: GrayRanges, device: str) -> Copies:
    """A copy that is too small for the features, or that holds no data, is left out."""
    blocks, tags = [], [np.empty((0, 2), int)]
    for rows, tiles in _regrouped(copies):
        if min(tiles[0].values.shape[1:]) >= columns.features.min_side:
            values = features_of(tiles, columns, ranges, device)
            has_data = np.isfinite(values).any(axis=1)
            blocks.append(values[has_data])
            tags.append(rows[has_data])
    return Copies(blocks, *np.concatenate(tags).T)


def _turned(tiles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Obliquely, as quarter turns leave the invariant features as they are."""
    shape = tiles.shape[:-2]
    return augment.rotate(tiles, rng.uniform(15, 75, shape) + 90 * rng.integers(4, size=shape))


def _shrunk(tiles: np.ndarray, _: np.random.Generator) -> np.ndarray:
    return zoomed(tiles, 1 / _ZOOM)


def _enlarged(tiles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """And turned, for which that leaves room."""
    side = min(tiles.shape[-2:])
    return middle(_turned(zoomed(middle(tiles, side, side), _ZOOM), rng), side, side)


def _middle_of(tiles: Pixels) -> Pixels:
    size = [min(side, int(np.clip(side * 2 // 3, *_SIDES))) for side in tiles.values.shape[1:]]
    return tiles.changed(lambda array: middle(array, *size))


def _regrouped(stacks: Stacks) -> Iterator[tuple[np.ndarray, Tiles]]:
    """Small stacks of one shape and type joined, since each call for features costs time."""
    waiting, size = defaultdict(list), 0
    for rows, tiles in stacks:
        kind = tuple((v.shape[1:], v.dtype, valid is None) for v, valid, _ in tiles)
        waiting[kind].append((rows, tiles))
        if (size := size + sum(each.values.size for each in tiles)) > _VALUES_AT_ONCE:
            yield from map(_joined, waiting.values())
            waiting, size = defaultdict(list), 0
    yield from map(_joined, waiting.values())


def _joined(stacks: list[tuple[np.ndarray, Tiles]]) -> tuple[np.ndarray, Tiles]:
    rows, tiles = zip(*stacks, strict=True)
    return np.concatenate(rows), list(map(Pixels.joined, zip(*tiles, strict=True)))
