"""A segmenter that is learnt from squares of images whose classes are known."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gputex.learning.common.changes import Change, changed
from gputex.learning.common.executor import Executor, WorkEstimate
from gputex.learning.common.tiles import Tiles, count_values, in_few_calls, joined, middle
from gputex.learning.segment.choice import Candidate, least_sensitive
from gputex.learning.segment.drift import drifted, is_kept
from gputex.learning.segment.patches import PATCH, Codebook
from gputex.learning.segment.segmenter import SAMPLES, Segmenter, share_of

_FEWEST_SQUARES = 100  # of each class


class Squares(NamedTuple):
    """Stacks of squares, each stack from one image."""

    read: Callable[[bool], Iterable[Tiles]]
    """Yields the stacks, with the tints after the channels if it is given True."""
    classes: list[int]
    """The class of each stack."""
    distinct: int
    """How many of the squares have middles that do not overlap."""
    channels: int
    offers_tints: bool
    pixel_type: str | None
    """The type of all the images, if they share one."""


def squares_wanted(channels: int, classes: int, changes: Sequence[Change]) -> tuple[int, int]:
    """Return how many squares of each class ``from_squares`` wants, and their side."""
    count = max(_FEWEST_SQUARES, share_of(SAMPLES, channels) // classes // (1 + len(changes)))
    side = PATCH + 2 * Codebook.of_texture(channels, "cpu").reach
    return count, side * 3 // 2 if changes else side  # leaves room to turn and shrink


def from_squares(
    squares: Squares, changes: Sequence[Change], rng: np.random.Generator, executor: Executor
) -> Segmenter | None:
    """Return a segmenter, or None if some class has no square with enough data.

    Texture votes alone if it can. Next comes contrast, and then colour: the tints, or the levels
    of several chosen channels. What is left out is learnt from each image that is segmented.
    """
    plain = Codebook.of_texture(squares.channels, "cpu")
    is_unsigned = (squares.pixel_type or "").startswith("uint")  # which spares reading them twice
    codebook = plain.with_contrast(() if is_unsigned else squares.read(False))
    side = PATCH + 2 * plain.reach
    pixels = share_of(SAMPLES, squares.channels) * side**2
    work = WorkEstimate(pixels * sum(each.cost for each in codebook.patterns), pixels, kernels=10)
    patches = _patches(squares, changes, side, rng)
    found = list(executor.map(partial(_codes_of, codebook), patches, count_values, work))
    labels, codes = np.repeat(squares.classes, list(map(len, found))), np.concatenate(found)
    del found
    known = np.flatnonzero(codebook.has_data(codes))
    labels, codes = labels[known], codes[known]
    if set(labels.tolist()) != set(squares.classes):
        return None

    def candidates() -> Iterator[Candidate]:
        yield plain, plain.own(codes)
        yield codebook, codes
        if squares.offers_tints or (squares.channels > 1 and squares.pixel_type):
            stacks = (_middles(tiles, PATCH) for tiles in squares.read(squares.offers_tints))
            repeated = joined(stack for stack in stacks for _ in range(1 + len(changes)))
            planes = [plane.at(known) for plane in repeated]
            first = 1 if squares.offers_tints else 0
            levels = Codebook(device="cpu").with_levels(planes, first)
            if levels.planes:
                yield codebook.join(codes, levels, levels.codes(planes))

    model = least_sensitive(candidates(), labels, squares.distinct, is_kept(known))
    reads_levels = squares.channels > 1 and len(model.planes) > len(codebook.planes)
    return replace(model, adapts=True, pixel_type=squares.pixel_type if reads_levels else None)


def _patches(
    squares: Squares, changes: Sequence[Change], side: int, rng: np.random.Generator
) -> Iterator[Tiles]:
    """Yield the middles of each stack and of its changed copies, some of which have drifted.

    What a drift draws depends on the changed pixels, so neither can be left to the executor.
    """
    count = 0
    for tiles in squares.read(False):
        versions = [tiles, *(changed(tiles, change, rng) for change in changes)]
        planes = joined(_middles(version, side) for version in versions)
        turns = count + np.arange(len(planes[0].values))
        count += len(turns)
        yield [drifted(plane, turns, rng) for plane in planes]


def _codes_of(
    codebook: Codebook, stacks: list[Tiles], device: str, threads: int | None
) -> list[np.ndarray]:
    return in_few_calls(partial(replace(codebook, device=device).codes, threads=threads), stacks)


def _middles(planes: Tiles, side: int) -> Tiles:
    """Return copies of the middles, so that the larger squares can be freed."""
    return [plane.changed(lambda array: middle(array, side, side).copy()) for plane in planes]
