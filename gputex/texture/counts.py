"""Labels, histograms, co-occurrence matrices and Haralick features of one pattern."""

import math
from collections.abc import Sequence
from functools import partial
from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputex.backends import Counting
from gputex.backends.block import Block
from gputex.backends.cells import Offsets
from gputex.core.arrays import Array, join
from gputex.core.docstrings import shared_parameters
from gputex.descriptors import formulas
from gputex.descriptors.cooccurrence import DIRECTIONS, haralick_of
from gputex.descriptors.family import check_labels
from gputex.descriptors.histogram import counts
from gputex.patterns import Pattern, parse_pattern
from gputex.patterns.rules import Rule
from gputex.patterns.spec import several
from gputex.texture.in_kind import tiles_in_kind
from gputex.texture.labelled import Layout
from gputex.texture.lazy import over_chunks
from gputex.texture.ranges import check_range
from gputex.texture.stack import ChannelAxis, Stack


def _layout_of_labels(pattern: str | Pattern, border: str, **_: Any) -> Layout:
    parsed = parse_pattern(pattern)
    lost = parsed.reach if border == "valid" else 0
    return Layout(grid=slice(lost, -lost or None), no_data=parsed.size)


@tiles_in_kind(_layout_of_labels)
@over_chunks
@shared_parameters
def encode(
    tiles: Any,
    pattern: str | Pattern,
    *,
    mask: Any = None,
    border: str = "valid",
    channel_axis: ChannelAxis = None,
    device: str = "auto",
    threads: int | None = None,
) -> NDArray[np.unsignedinteger[Any]]:
    """Give each pixel a label.

    Parameters
    ----------
    {tiles, pattern, mask, border, channel_axis, device, threads}

    Returns
    -------
    array of unsigned integers, shape (..., H - 2r, W - 2r)
        For a pattern that reaches r pixels, in the smallest type that fits. A pixel whose
        neighbourhood touches a masked or NaN pixel gets ``pattern.size``, one above the last label.

    See Also
    --------
    OLTP, LBP : Each pattern's own definition and reference.

    Examples
    --------
    >>> gputex.encode([[73, 35, 55], [22, 40, 25], [57, 20, 11]], "lbp")
    array([[69]], dtype=uint8)
    """
    stack, pattern = _check(tiles, pattern, mask, border, channel_axis)
    rule = pattern.rule(stack.dtype)
    dtype = rule.label_type(masked=False)
    if dtype != rule.label_type(masked=True) and stack.has_gaps():
        dtype = rule.label_type(masked=True)
    lost = 2 * rule.reach if border == "valid" else 0
    shape = stack.shape[-2] - lost, stack.shape[-1] - lost

    def label(counting: Counting, block: Block) -> Array:
        return counting.labels(block.bordered(rule.reach, border), rule, dtype)

    job = partial(stack.apply, function=label, shape=shape, dtype=dtype)
    return stack.run(job, device, threads, pattern.cost, pattern.kernels)


def _layout_of_histograms(pattern: str | Pattern, **_: Any) -> Layout:
    return Layout(after={"label": range(parse_pattern(pattern).bins)})


@tiles_in_kind(_layout_of_histograms)
@over_chunks
@shared_parameters
def histogram(
    tiles: Any,
    pattern: str | Pattern,
    *,
    mask: Any = None,
    border: str = "valid",
    channel_axis: ChannelAxis = None,
    device: str = "auto",
    threads: int | None = None,
) -> NDArray[np.int64]:
    """Count how often each label occurs in each tile.

    Parameters
    ----------
    {tiles, pattern, mask, border, channel_axis, device, threads}

    Returns
    -------
    array of int64, shape (..., labels)

    See Also
    --------
    features : Histograms as fractions that sum to 1.

    Examples
    --------
    >>> gputex.histogram(np.zeros((5, 5), np.uint8), "riu2")
    array([0, 0, 0, 0, 0, 0, 0, 0, 9, 0])
    """
    stack, pattern = _check(tiles, pattern, mask, border, channel_axis)
    for part in pattern.parts:  # an empty stack is checked too
        part.rule(stack.dtype)

    def count(counting: Counting, block: Block) -> Array:
        return join(counts(counting, block, [pattern], border))

    job = partial(stack.apply, function=count, shape=(pattern.bins,), dtype=np.int64)
    return stack.run(job, device, threads, pattern.cost, pattern.kernels)


def _layout_of_matrices(pattern: str | Pattern, offsets: Any, **_: Any) -> Layout:
    labels = range(parse_pattern(pattern).size)
    return Layout(after={"offset": _offset_names(offsets), "label": labels, "partner": labels})


@tiles_in_kind(_layout_of_matrices)
@over_chunks
@shared_parameters
def cooccurrence(
    tiles: Any,
    pattern: str | Pattern,
    *,
    offsets: Sequence[Sequence[int]] = DIRECTIONS,
    symmetric: bool = True,
    mask: Any = None,
    border: str = "valid",
    channel_axis: ChannelAxis = None,
    device: str = "auto",
    threads: int | None = None,
) -> NDArray[np.int64]:
    """Count the pairs of labels in each tile.

    Parameters
    ----------
    {tiles, pattern, offsets, symmetric, mask, border, channel_axis, device, threads}

    Returns
    -------
    array of int64, shape (..., offsets, labels, labels)
        Cell ``[i, j]`` counts the pixels labelled i that have a j at the offset.

    References
    ----------
    .. [1] R. M. Haralick, K. Shanmugam and I. Dinstein, "Textural features for image
       classification", IEEE Transactions on Systems, Man, and Cybernetics 3(6), 1973.

    Examples
    --------
    >>> row = np.uint8([[0, 0, 255]])
    >>> gputex.cooccurrence(row, "gray:levels=2", offsets=[(0, 1)], symmetric=False)
    array([[[1, 1],
            [0, 0]]])
    """
    stack, pattern = _check(tiles, pattern, mask, border, channel_axis)
    rule, steps = pair_rule(pattern, stack.dtype), read_offsets(offsets)
    shape = len(steps), rule.size, rule.size

    def count(counting: Counting, block: Block) -> Array:
        return counting.matrices(block.bordered(rule.reach, border), rule, steps, symmetric)

    job = partial(stack.apply, function=count, shape=shape, dtype=np.int64)
    return stack.run(job, device, threads, pattern.cost + len(steps), pattern.kernels)


def _layout_of_features(offsets: Any, full: bool, names: Any, **_: Any) -> Layout:
    return Layout(after={"offset": _offset_names(offsets), "feature": _statistics(full, names)})


@tiles_in_kind(_layout_of_features)
@over_chunks
@shared_parameters
def haralick(
    tiles: Any,
    pattern: str | Pattern,
    *,
    offsets: Sequence[Sequence[int]] = DIRECTIONS,
    symmetric: bool = True,
    full: bool = False,
    names: str | Sequence[str] | None = None,
    mask: Any = None,
    border: str = "valid",
    channel_axis: ChannelAxis = None,
    device: str = "auto",
    threads: int | None = None,
) -> NDArray[np.float64]:
    """Haralick features of each co-occurrence matrix: by default, the 13 of the ULBPM paper.

    Parameters
    ----------
    {tiles, pattern, offsets, symmetric, full}
    names : sequence of str, optional
        Give just these features. ``gputex list glcm`` shows their names.
    {mask, border, channel_axis, device, threads}

    Returns
    -------
    array of float64, shape (..., offsets, features)
        NaN where a matrix is empty.

    References
    ----------
    .. [1] R. M. Haralick, K. Shanmugam and I. Dinstein, "Textural features for image
       classification", IEEE Transactions on Systems, Man, and Cybernetics 3(6), 1973.

    Examples
    --------
    >>> row = np.uint8([[0, 255, 0]])
    >>> gputex.haralick(row, "gray:levels=2", offsets=[(0, 1)], names=["contrast", "entropy"])
    array([[1., 1.]])
    """
    stack, pattern = _check(tiles, pattern, mask, border, channel_axis)
    rule, steps = pair_rule(pattern, stack.dtype), read_offsets(offsets)
    chosen = _statistics(full, names)
    shape = len(steps), len(chosen)

    def describe(counting: Counting, block: Block) -> Array:
        block = block.bordered(rule.reach, border)
        return haralick_of(counting, block, rule, steps, chosen, bool(symmetric))

    scratch = 3 * math.prod(shape)
    job = partial(stack.apply, function=describe, shape=shape, dtype=np.float64, scratch=scratch)
    return stack.run(job, device, threads, pattern.cost + len(steps), pattern.kernels)


def _statistics(full: bool, names: str | Sequence[str] | None) -> tuple[str, ...]:
    if names is None:
        return formulas.FULL if full else formulas.DEFAULT
    try:
        return several(formulas.read_name)(names)
    except ValueError as wanted:
        raise ValueError(f"names must be {wanted}, not {names!r}.") from None


def _offset_names(offsets: Any) -> list[str]:
    return [f"{dy},{dx}" for dy, dx in read_offsets(offsets)]


def pair_rule(pattern: Pattern, dtype: np.dtype) -> Rule:
    """The pattern's rule, if it has few enough labels for a matrix."""
    check_labels(pattern)
    return pattern.rule(dtype)


def read_offsets(offsets: Any) -> Offsets:
    """Offsets as a tuple of ``(dy, dx)``."""
    if offsets is DIRECTIONS:
        return DIRECTIONS
    try:
        steps = tuple((index(dy), index(dx)) for dy, dx in offsets)
    except (TypeError, ValueError):
        steps = ()
    if not steps or max(abs(n) for step in steps for n in step) >= 2**30:
        raise ValueError(
            f"offsets must be pairs of whole numbers (dy, dx), as in [(0, 1)], not {offsets!r}."
        )
    return steps


def _check(
    tiles: Any, pattern: str | Pattern, mask: Any, border: str, channel_axis: ChannelAxis
) -> tuple[Stack, Pattern]:
    pattern = parse_pattern(pattern)
    stack = Stack(tiles, mask, channel_axis)
    stack.check_size(pattern.reach, pattern, border)
    check_range(stack, pattern)
    return stack, pattern
