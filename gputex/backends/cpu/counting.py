"""Counting in NumPy: pieces that fit the cache, spread over threads."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache

import numpy as np

from gputex.backends import sums, tile_stats
from gputex.backends.block import Block, Piece, erode, mark, working_type
from gputex.backends.cells import Cells, Offsets
from gputex.backends.counting import Counting, Result
from gputex.backends.cpu import families, labelling, matrices, pairs
from gputex.backends.cpu.circles import Circles
from gputex.backends.cpu.median import median
from gputex.backends.cpu.sliding import box_sums, sliding_sums
from gputex.backends.families import Requests, Scales, concatenated
from gputex.backends.grid import Windows
from gputex.backends.threads import spread
from gputex.core.slices import batches, bounding_box
from gputex.patterns import rules

PIECE_BYTES = 2**19
"""The size of each temporary array: small for the cache, but enough to hide a call's cost."""
THREADED_PIECES = 2
"""Threads take pieces up to this many times larger, or they would queue for the interpreter."""
OFFSETS_AT_ONCE = 4

_Inputs = tuple[np.ndarray, np.ndarray | None, np.ndarray | None]
"""A piece's pixels, which of its labels count, and its tiles' limits."""


@cache
def _keep_freed_memory() -> None:
    """Free one large array. The GNU C library then keeps smaller ones when they are freed.

    It would otherwise give each piece's temporaries back to the system, and fetching them again
    takes longer than the counting. The array's pages are never touched.
    """
    np.empty(24 * 2**20, np.uint8)


class CpuCounting(Counting):
    xp = np
    batch_bytes = 2**24

    def __init__(self, threads: int) -> None:
        self.threads = threads
        _keep_freed_memory()

    def over_pieces(
        self, block: Block, reach: int, function: Callable[[Piece], Result], pixels: int = 0
    ) -> Iterator[tuple[Piece, Result]]:
        def work(piece: Piece) -> tuple[Piece, Result]:
            if block.pixels.dtype.kind != "f":
                return piece, function(piece)
            with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity are valid input
                return piece, function(piece)

        pieces = block.pieces(reach, pixels or self._piece_pixels(block))
        return spread(work, pieces, self.threads, "cpu")

    def _piece_pixels(self, block: Block, rule: rules.Rule | None = None) -> int:
        size = min(working_type(block.pixels.dtype).itemsize, 4)
        if isinstance(rule, (rules.Circle, rules.Joint)):
            size = 4
        elif isinstance(rule, rules.Ternary):
            size = max(size, 2)  # that of its codes
        return self._shared_out(block, PIECE_BYTES // size)

    def _shared_out(self, block: Block, pixels: int) -> int:
        """The size of piece for this many threads, given that for one."""
        if self.threads == 1:
            return pixels
        return max(pixels, min(pixels * THREADED_PIECES, block.pixels.size // (2 * self.threads)))

    def _reader(self, block: Block, rule: rules.Rule) -> Callable[[Piece], _Inputs]:
        """A function from a piece to what the rule needs for it."""
        limits = tile_stats.limits(self, block, rule)

        def read(piece: Piece) -> _Inputs:
            return *block.read(rule.reach, piece), None if limits is None else limits[piece.tiles]

        return read

    def _labeller(
        self, block: Block, rule: rules.Rule
    ) -> Callable[[Piece], tuple[np.ndarray, np.ndarray | None]]:
        """A function from a piece to its labels, and which of them count."""
        read = self._reader(block, rule)

        def label(piece: Piece) -> tuple[np.ndarray, np.ndarray | None]:
            pixels, valid, limits = read(piece)
            return labelling.labels(pixels, rule, limits), valid

        return label

    def labels(self, block: Block, rule: rules.Rule, dtype: np.dtype) -> np.ndarray:
        out, label = np.empty(block.shape(rule.reach), dtype), self._labeller(block, rule)

        def write(piece: Piece) -> None:
            out[piece] = mark(*label(piece), rule.size)

        list(self.over_pieces(block, rule.reach, write, self._piece_pixels(block, rule)))
        return out

    def histogram(self, block: Block, rule: rules.Rule) -> np.ndarray:
        read = self._reader(block, rule)

        def count(piece: Piece) -> np.ndarray:
            pixels, valid, limits = read(piece)
            return labelling.histogram(Circles(pixels), valid, rule, limits)

        return self._add_up(block, rule, count, self._piece_pixels(block, rule), (rule.size,))

    def histograms(self, block: Block, each: Sequence[rules.Rule]) -> list[np.ndarray]:
        """Small tiles are read once, and their circles and medians serve every rule."""
        round_ones = [rule for rule in each if isinstance(rule, rules.Circle | rules.Joint)]
        if len(round_ones) < 2 or block.pixels[0].size > (
            most := self._piece_pixels(block, round_ones[0])
        ):
            return super().histograms(block, each)
        limits = [tile_stats.limits(self, block, rule) for rule in each]
        outs = [np.empty((len(block.pixels), rule.size), np.int64) for rule in each]
        # CLBP leaves its signs for the other rules.
        order = sorted(range(len(each)), key=lambda k: not isinstance(each[k], rules.Completed))

        def count(piece: Piece) -> None:
            pixels, mask = block.read(0, piece)
            circles, masks = (
                Circles(pixels),
                cache(lambda reach: None if mask is None else erode(mask, reach)),
            )
            for k in order:
                own = None if (every := limits[k]) is None else every[piece.tiles]
                outs[k][piece.tiles] = labelling.histogram(
                    circles, masks(each[k].reach), each[k], own
                )

        list(self.over_pieces(block, 0, count, most))
        return outs

    def _add_up(
        self,
        block: Block,
        rule: rules.Rule,
        count: Callable[[Piece], np.ndarray],
        pixels: int,
        shape: tuple[int, ...],
    ) -> np.ndarray:
        """``(tiles, *shape)`` int64: each tile's sum of its pieces' counts."""
        if block.pixels.size <= pixels:
            ((_, counts),) = self.over_pieces(block, rule.reach, count, pixels)
            return counts.astype(np.int64, copy=False)
        out = np.zeros((len(block.pixels), *shape), np.int64)
        for piece, counts in self.over_pieces(block, rule.reach, count, pixels):
            out[piece.tiles] += counts
        return out

    def pair_counts(
        self, block: Block, rule: rules.Rule, offsets: Offsets, cells: Cells
    ) -> np.ndarray:
        _, height, width = block.shape(rule.reach)
        label = self._labeller(block, rule)
        inside = [(abs(dy), abs(dx)) for dy, dx in offsets if abs(dy) < height and abs(dx) < width]
        down, across = map(max, zip((0, 0), *inside, strict=True))

        def count(piece: Piece) -> np.ndarray:
            _, rows, columns = piece
            wider = Piece(
                [
                    piece.tiles,
                    slice(rows.start, min(rows.stop + down, height)),
                    slice(columns.start, min(columns.stop + across, width)),
                ]
            )
            own = rows.stop - rows.start, columns.stop - columns.start
            counts = matrices.pair_counts(*label(wider), offsets, cells, np.int32, own=own)
            return counts.swapaxes(0, 1)

        # A piece must outweigh its matrices, and the labels that it borrows from the next pieces.
        pixels = max(
            self._piece_pixels(block, rule) // 2, 8 * cells.count, down * width, 32 * across
        )
        counts = self._add_up(block, rule, count, pixels, (len(offsets), cells.count))
        return matrices.reordered(counts, cells)

    def matrices(
        self, block: Block, rule: rules.Rule, offsets: Offsets, symmetric: bool
    ) -> np.ndarray:
        pixels = block.pixels
        is_plain = block.mask is None and pixels.dtype.kind != "f" and not rule.needs_tile
        if is_plain and len(pixels) == 1 and matrices.has_few_pairs(pixels.shape[1:], offsets):
            labels = labelling.labels(block.read(rule.reach)[0], rule, None)[0]
            counts = matrices.small_matrices(labels, offsets, rule.size, bool(symmetric), np.int64)
            return counts[None]
        if rule.size**2 <= 4 * block.pixels[0].size:
            return super().matrices(block, rule, offsets, symmetric)
        out = np.zeros((len(block.pixels), len(offsets), rule.size, rule.size), np.int64)
        label = self._labeller(block, rule)

        def count(piece: Piece) -> None:
            matrices.scatter_pairs(out[piece.tiles], *label(piece), offsets, bool(symmetric))

        list(self.over_pieces(block, rule.reach, count, 4 * block.pixels[0].size))
        return out

    def pair_sums(
        self,
        block: Block,
        rule: rules.Rule,
        offsets: Offsets,
        cells: Cells,
        wanted: Collection[str],
    ) -> sums.Sums:
        area = block.pixels[0].size
        if area > pairs.MOST_HELD or "c_singular" in wanted:
            return self.sums_through_counts(block, rule, offsets, cells, wanted)
        label = self._labeller(block, rule)
        names = list(wanted)
        out = np.empty((len(names), len(block.pixels), len(offsets)))

        def reduce(piece: Piece) -> None:
            labels, valid = label(piece)
            for some in batches(len(offsets), OFFSETS_AT_ONCE):
                found = pairs.pair_sums(labels, valid, offsets[some], cells, wanted)
                rows = np.array([found[name] for name in names], np.float64)
                out[:, piece.tiles, some] = rows.reshape(len(names), -1, len(labels)).swapaxes(1, 2)

        tiles = max(1, self._shared_out(block, PIECE_BYTES // 2) // max(area, 2 * cells.levels))
        list(self.over_pieces(block, rule.reach, reduce, tiles * area))
        return dict(zip(names, out, strict=True))

    def family_sums(
        self, block: Block, bins: rules.Bins, requests: Requests
    ) -> dict[str, sums.Sums]:
        if (region := block.mask if block.outline is None else block.outline) is not None:
            block = block[:, *bounding_box(region[0] if len(region) == 1 else region.any(0))]
        ends = np.zeros((2, len(block.pixels))) if bins.is_fixed else tile_stats.extent(self, block)
        scales = Scales.of(bins, block, *ends)
        labels = self.labels(block, bins, bins.label_type(masked=True))
        valid = labels < bins.size
        labels = families.within_levels(labels, scales.tops)

        def count(some: slice) -> dict[str, sums.Sums]:
            line = families.PaddedLine(block[some], labels[some], valid[some], scales.take(some))
            return {request.family: line.sums(request) for request in requests}

        most = families.tiles_at_once(labels[0].size, int(scales.tops.max()))
        return concatenated(list(spread(count, batches(len(labels), most), self.threads, "cpu")))

    def variances(self, block: Block, rule: rules.Circle, scale: np.ndarray) -> np.ndarray:
        def add_up(piece: Piece) -> np.ndarray:
            pixels, valid = block.read(rule.reach, piece)
            labels = mark(labelling.labels(pixels, rule, None), valid, rule.size)
            keys = (labels + np.arange(len(labels))[:, None, None] * (rule.size + 1)).ravel()
            steps = Circles(pixels).variances(rule.taps, scale[piece.tiles]).ravel()
            upper = np.floor(steps * 2.0**-26)
            found = [
                np.bincount(keys, weights, len(labels) * (rule.size + 1)).reshape(len(labels), -1)
                for weights in (None, upper, steps - upper * 2.0**26)
            ]
            return np.stack(found, axis=1)[..., :-1].astype(np.int64)

        return self._add_up(block, rule, add_up, PIECE_BYTES // 8, (3, rule.size))

    def median(self, pixels: np.ndarray, window: int) -> np.ndarray:
        return median(pixels, window)

    def magnitudes(
        self, block: Block, rule: rules.Completed, scale: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        def measure(piece: Piece) -> np.ndarray:
            pixels, valid = block.read(rule.reach, piece)
            steps = Circles(pixels).magnitudes(rule.taps, scale[piece.tiles])
            kept = steps if valid is None else steps * valid
            return np.stack(
                np.broadcast_arrays(kept.sum((1, 2)), tile_stats.count_valid(kept, valid)), 1
            )

        pixels = self._piece_pixels(block, rule)
        total, count = self._add_up(block, rule, measure, pixels, (2,)).T
        return total, count

    def box_sums(self, values: np.ndarray, windows: Windows) -> np.ndarray:
        return box_sums(values, windows)

    def sliding_sums(
        self, keys: np.ndarray, windows: Windows, bins: int, doubled: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return sliding_sums(keys, windows, bins, doubled)
