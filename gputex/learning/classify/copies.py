"""Changed copies of training samples, as more rows of features.

The default recipe always learns from some. They show the classifier which differences a turn, a
change of scale and noise make, so that it can discount them. All samples share in that, so only
some need be copied.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gputex.core.pixels import Pixels
from gputex.descriptors.columns import Columns
from gputex.learning.classify.splits import RowKind
from gputex.learning.common.changes import Change, Noise, RotateObliquely, Zoom
from gputex.learning.common.features import has_tints
from gputex.learning.common.measuring import Measured, SampleSource, measure_changed, tiles_for
from gputex.learning.common.sampling import balanced_sample
from gputex.learning.common.tiles import SampleTiles, grouped_by_form, joined, middle

_SAMPLES = (64, 2000)  # between these bounds, a fifth of the samples are copied
_SIDES = (96, 1024)  # between these, a sample gives the middle two thirds of its side
_ZOOM = 5 / 3
_USUAL = (
    (Zoom(1 / _ZOOM), RowKind.COPY),
    (RotateObliquely(_ZOOM), RowKind.COPY),
    (Noise(by_channel=True), RowKind.COPY),
    (RotateObliquely(), RowKind.TURNED),
)
_LAST_FOR_GREY = (RotateObliquely(), RowKind.TURNED)
_LAST_FOR_COLOUR = (
    RotateObliquely(to_grey=True),
    RowKind.COPY,
)  # so that it can judge a grey image too


class RowBlock(NamedTuple):
    """Some rows of a training set."""

    values: np.ndarray
    sources: np.ndarray
    """The sample behind each row."""
    kinds: np.ndarray


def usual_copies(
    source: SampleSource, labels: np.ndarray, columns: Columns, seed: int
) -> list[RowBlock]:
    """Return the default recipe's five copies of some samples of every class."""
    rng = np.random.default_rng(seed)
    chosen = balanced_sample(labels, int(np.clip(len(labels) // 5, *_SAMPLES)), rng)
    last = _LAST_FOR_COLOUR if has_tints(columns) else _LAST_FOR_GREY
    changes = [change for change, _ in (*_USUAL, last)]
    kinds = [kind for _, kind in (*_USUAL, last)]
    stacks = _middles(tiles_for(source, chosen, columns))
    return _blocks(measure_changed(source, stacks, len(chosen), changes, columns, rng), kinds)


def asked_copies(
    source: SampleSource, count: int, changes: Sequence[Change], columns: Columns, seed: int
) -> list[RowBlock]:
    """Return a copy of every sample for each change, which must leave some large enough to use."""
    rng, largest = np.random.default_rng(seed), [0] * len(changes)

    def measured() -> Iterator[Measured]:
        stacks = tiles_for(source, np.arange(count), columns)
        for each in measure_changed(source, stacks, count, changes, columns, rng):
            largest[each.change] = max(largest[each.change], min(each.form.shape))
            yield each

    blocks = _blocks(measured(), [RowKind.SAMPLE] * len(changes))
    if (side := min(largest)) < (
        least := max(columns.features.min_side, columns.features.filters.least_side)
    ):
        raise ValueError(
            f"augmenting leaves at most {side}×{side} pixels of a sample, and the features need "
            f"{least}×{least}; use larger samples or other features."
        )
    return blocks


def _middles(stacks: Iterable[SampleTiles]) -> Iterator[SampleTiles]:
    """Yield the middles of the samples, with those of one form in one stack."""

    def middle_of(tiles: Pixels) -> Pixels:
        size = [min(side, int(np.clip(side * 2 // 3, *_SIDES))) for side in tiles.values.shape[1:]]
        return tiles.changed(lambda array: middle(array, *size))

    cut = (SampleTiles(rows, list(map(middle_of, tiles))) for rows, tiles in stacks)
    for group in grouped_by_form(cut):
        rows, tiles = zip(*group, strict=True)
        yield SampleTiles(np.concatenate(rows), joined(tiles))


def _blocks(measured: Iterable[Measured], kind_of_change: Sequence[RowKind]) -> list[RowBlock]:
    """Return the copies in a few large blocks, without those that have no features."""
    blocks = []
    for group in grouped_by_form(measured):
        values = np.concatenate([each.values for each in group])
        sources = np.concatenate([each.rows for each in group])
        counts = [len(each.rows) for each in group]
        kinds = np.repeat([kind_of_change[each.change] for each in group], counts)
        kept = np.isfinite(values).any(axis=1)
        blocks.append(RowBlock(values[kept], sources[kept], kinds[kept]))
    return blocks
