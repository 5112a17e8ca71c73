"""Counting on a card: all of its parts as one class."""

from collections.abc import Callable, Collection, Hashable, Iterator

import numpy as np

from gputex.backends import sums
from gputex.backends.block import Block, Piece
from gputex.backends.cells import Cells, Offsets
from gputex.backends.counting import Result
from gputex.backends.cuda import families
from gputex.backends.cuda.pairs import PairCounting
from gputex.backends.cuda.windows import box_sums, window_sums
from gputex.backends.families import Requests
from gputex.backends.grid import Windows
from gputex.core.arrays import Array
from gputex.patterns import rules


class CudaCounting(PairCounting):
    batch_bytes = 2**28
    piece_pixels = 2**25
    takes_objects = slides_pairs = True

    def over_pieces(
        self, block: Block, reach: int, function: Callable[[Piece], Result]
    ) -> Iterator[tuple[Piece, Result]]:
        return ((piece, function(piece)) for piece in block.pieces(reach, self.piece_pixels))

    def constant(self, make: Callable[..., np.ndarray], *arguments: Hashable) -> Array:
        return self.card.constant(make, *arguments)

    def family_sums(
        self, block: Block, bins: rules.Bins, requests: Requests
    ) -> dict[str, sums.Sums]:
        return families.family_sums(self.card, block, bins, requests)

    def box_sums(self, values: Array, windows: Windows) -> Array:
        return box_sums(self.card, values, windows)

    def window_sums(
        self,
        labels: Array,
        offsets: Offsets,
        cells: Cells,
        windows: Windows,
        wanted: Collection[str],
    ) -> sums.Sums:
        return window_sums(self.card, labels, offsets, cells, windows, wanted)
