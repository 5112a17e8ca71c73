"""Reading samples again, changing them, and measuring the changed tiles in batches."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple, Protocol

import numpy as np

from gputex.core.colours import Channel, with_one_mask
from gputex.core.slices import batches
from gputex.descriptors.columns import Columns
from gputex.learning.common.changes import Change, Draws, apply_to, draw_for
from gputex.learning.common.executor import Executor, WorkEstimate
from gputex.learning.common.features import features_of, has_tints
from gputex.learning.common.tiles import (
    SampleTiles,
    TileForm,
    Tiles,
    count_values,
    in_few_calls,
)
from gputex.texture.channel_ranges import GrayRanges

_CHANGE_WORK = 6  # for a pixel of one channel, where labelling it with a 3×3 pattern is 1


class SampleSource(Protocol):
    """Samples whose pixels can be had again, from arrays or from files."""

    @property
    def ndim(self) -> int: ...

    @property
    def side(self) -> int:
        """The side of a typical sample."""

    @property
    def ranges(self) -> GrayRanges: ...

    @property
    def executor(self) -> Executor: ...

    def stacks(self, rows: np.ndarray, channels: Sequence[Channel]) -> Iterator[SampleTiles]:
        """Yield these channels of these samples. None is grey, and 0 to 2 are the colours."""


class Measured(NamedTuple):
    """The features of one stack of samples after one change."""

    rows: np.ndarray
    change: int
    """The change's place in the list of changes."""
    form: TileForm
    """The form of the tiles after the change."""
    values: np.ndarray
    """NaN where a changed tile holds no data, or is too small for the features."""


class _Piece(NamedTuple):
    """A part of one stack that fits in a batch, with all that is needed to change it."""

    rows: np.ndarray
    tiles: Tiles
    draws: list[Draws]
    stack: int
    change: int


def tiles_for(source: SampleSource, rows: np.ndarray, columns: Columns) -> Iterator[SampleTiles]:
    """Yield some samples in the channels that ``features_of`` takes for these columns.

    Tints are derived after any change to the tiles, so for them it is the colours that are read.
    """
    if not has_tints(columns):
        yield from source.stacks(rows, columns.channels)
        return
    for some, colours in source.stacks(rows, (0, 1, 2)):
        yield SampleTiles(some, with_one_mask(colours))


def measure_changed(
    source: SampleSource,
    stacks: Iterable[SampleTiles],
    count: int,
    changes: Sequence[Change],
    columns: Columns,
    rng: np.random.Generator,
) -> Iterator[Measured]:
    """Yield the features of each stack after each change. The stacks hold ``count`` samples.

    All draws are made here, so the results do not depend on how the executor shares the work.
    """
    executor, pixels = source.executor, count * len(changes) * source.side**2
    computing, on_host = pixels * columns.features.cost, pixels * len(columns) * _CHANGE_WORK
    found = executor.map(
        partial(_measure_pieces, changes, columns, source.ranges),
        _pieces(stacks, changes, executor.batch_pixels, rng),
        lambda piece: count_values(piece.tiles),
        WorkEstimate(computing, on_host, columns.features.kernels),
    )
    for _, same in groupby(found, lambda pair: (pair[0], pair[1].change)):
        parts = [part for _, part in same]
        rows = np.concatenate([part.rows for part in parts])
        yield parts[0]._replace(rows=rows, values=np.concatenate([part.values for part in parts]))


def _pieces(
    stacks: Iterable[SampleTiles], changes: Sequence[Change], most: int, rng: np.random.Generator
) -> Iterator[_Piece]:
    """Yield each stack for each change, in pieces of at most so many pixels or of one tile."""
    for stack, (rows, tiles) in enumerate(stacks):
        step = max(1, most * len(rows) // count_values(tiles))
        for number, change in enumerate(changes):
            draws = draw_for(tiles, change, rng)
            for some in batches(len(rows), step):
                part = [pixels.at(some) for pixels in tiles]
                yield _Piece(rows[some], part, [each[some] for each in draws], stack, number)


def _measure_pieces(
    changes: Sequence[Change],
    columns: Columns,
    ranges: GrayRanges,
    pieces: list[_Piece],
    device: str,
    threads: int | None,
) -> list[tuple[int, Measured]]:
    """Return the number of each piece's stack, and the features of its changed tiles."""

    def measure(tiles: Tiles) -> np.ndarray:
        count, *shape = tiles[0].values.shape
        if min(shape) < max(columns.features.min_side, columns.features.filters.least_side):
            return np.full((count, columns.width), np.nan)
        return features_of(tiles, columns, ranges, device, threads)

    stacks = [apply_to(piece.tiles, changes[piece.change], piece.draws) for piece in pieces]
    blocks = in_few_calls(measure, stacks)
    return [
        (piece.stack, Measured(piece.rows, piece.change, TileForm.of(tiles), values))
        for piece, tiles, values in zip(pieces, stacks, blocks, strict=True)
    ]
