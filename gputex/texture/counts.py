"""Labels, histograms, co-occurrence matrices and Haralick features of one pattern.

Every function takes ``(..., H, W)`` tiles and these keywords:

mask
    Nonzero where a pixel counts; the tiles' shape, or one tile's. NaN pixels never count.
border
    ``"valid"`` labels only pixels whose neighbourhood lies in the tile. ``"reflect"`` mirrors
    the tile about its edge pixels and labels all.
channel_axis
    The axis of a colour array, which is then made grey.
device
    ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``. The result is wherever the tiles were.
threads
    How many CPU threads to use; by default all.
"""

from collections.abc import Sequence
from operator import index
from typing import Any

import numpy as np

from gputex.arrays import Array, namespace
from gputex.backends import Backend
from gputex.backends.block import Block
from gputex.backends.cells import Offsets, layout
from gputex.patterns import Pattern, parse_pattern
from gputex.patterns.rules import Rule
from gputex.patterns.spec import several
from gputex.texture import formulas
from gputex.texture.lazy import over_chunks
from gputex.texture.stack import Stack

DIRECTIONS: Offsets = ((0, 1), (-1, 1), (-1, 0), (-1, -1))
"""``(dy, dx)`` at 0°, 45°, 90° and 135°."""
MAX_LEVELS = 256


@over_chunks
def encode(
    tiles: Any,
    pattern: str | Pattern,
    *,
    mask: Any = None,
    border: str = "valid",
    channel_axis: int | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Array:
    """Label images, ``(..., H - 2r, W - 2r)`` for a pattern that reaches r pixels.

    They have the smallest unsigned type that fits. A pixel whose neighbourhood touches a masked
    or NaN pixel gets the label ``pattern.size``, one above the last.

    >>> encode([[73, 35, 55], [22, 40, 25], [57, 20, 11]], "lbp")
    array([[69]], dtype=uint8)
    """
    stack, pattern = _check(tiles, pattern, mask, border, channel_axis)
    rule = pattern.rule(stack.dtype)
    dtype = rule.label_type(masked=False)
    if dtype != rule.label_type(masked=True) and stack.has_gaps():
        dtype = rule.label_type(masked=True)
    lost = 2 * rule.reach if border == "valid" else 0
    backend = stack.backend(device, threads, pattern.cost, pattern.kernels)
    return stack.apply(
        backend,
        lambda block: backend.labels(bordered(block, rule.reach, border), rule, dtype),
        (stack.shape[-2] - lost, stack.shape[-1] - lost),
        dtype,
    )


@over_chunks
def histogram(
    tiles: Any,
    pattern: str | Pattern,
    *,
    mask: Any = None,
    border: str = "valid",
    channel_axis: int | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Array:
    """How often each label occurs in each tile: ``(..., labels)`` int64.

    >>> histogram(np.zeros((5, 5), np.uint8), "riu2")
    array([0, 0, 0, 0, 0, 0, 0, 0, 9, 0])
    """
    stack, pattern = _check(tiles, pattern, mask, border, channel_axis)
    bins, rules = pattern.bins, [part.rule(stack.dtype) for part in pattern.parts]
    backend = stack.backend(device, threads, pattern.cost, pattern.kernels)

    def count(block: Block) -> Array:
        return join(
            [backend.histogram(bordered(block, rule.reach, border), rule) for rule in rules]
        )

    return stack.apply(backend, count, (bins,), np.int64)


@over_chunks
def cooccurrence(
    tiles: Any,
    pattern: str | Pattern,
    *,
    offsets: Sequence[Sequence[int]] = DIRECTIONS,
    symmetric: bool = True,
    mask: Any = None,
    border: str = "valid",
    channel_axis: int | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Array:
    """Co-occurrence matrices: ``(..., offsets, labels, labels)`` int64.

    Cell ``[i, j]`` counts the pixels labelled i that have a j at the offset ``(dy, dx)``. In a
    symmetric matrix each pair counts both ways.

    >>> cooccurrence([[0, 0, 1]], "gray:levels=2", offsets=[(0, 1)], symmetric=False)
    array([[[1, 1],
            [0, 0]]])
    """
    stack, pattern = _check(tiles, pattern, mask, border, channel_axis)
    rule, steps = pair_rule(pattern, stack.dtype), read_offsets(offsets)
    shape = len(steps), rule.size, rule.size
    backend = stack.backend(device, threads, pattern.cost + len(steps), pattern.kernels)

    def count(block: Block) -> Array:
        return backend.matrices(bordered(block, rule.reach, border), rule, steps, symmetric)

    return stack.apply(backend, count, shape, np.int64)


@over_chunks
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
    channel_axis: int | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Array:
    """Haralick features of each co-occurrence matrix: ``(..., offsets, features)`` float64.

    The features are the 13 of the ULBPM paper; with ``full``, those and the rest of IBSI's 25; or
    the ``names`` given. They are NaN where a matrix is empty.

    >>> haralick([[0, 1, 0]], "gray:levels=2", offsets=[(0, 1)], names=["contrast", "entropy"])
    array([[1., 1.]])
    """
    stack, pattern = _check(tiles, pattern, mask, border, channel_axis)
    rule, steps = pair_rule(pattern, stack.dtype), read_offsets(offsets)
    chosen = formulas.FULL if full else formulas.DEFAULT
    if names is not None:
        try:
            chosen = several(formulas.read_name)(names)
        except ValueError as wanted:
            raise ValueError(f"names must be {wanted}, not {names!r}.") from None
    backend = stack.backend(device, threads, pattern.cost + len(steps), pattern.kernels)
    return stack.apply(
        backend,
        lambda block: block_haralick(
            backend, bordered(block, rule.reach, border), rule, steps, chosen, bool(symmetric)
        ),
        (len(steps), len(chosen)),
        np.float64,
        scratch=3 * len(steps) * len(chosen),
    )


def block_haralick(
    backend: Backend,
    block: Block,
    rule: Rule,
    offsets: Offsets,
    names: tuple[str, ...],
    symmetric: bool = True,
) -> Array:
    """``(tiles, offsets, names)`` features of a block."""
    recipe, cells = formulas.recipe(names, symmetric), layout(rule.size, symmetric)
    return recipe.features(backend.pair_sums(block, rule, offsets, cells, recipe.sums))


def bordered(block: Block, reach: int, border: str) -> Block:
    """The block that a rule of this reach is applied to."""
    return block.padded(reach) if border == "reflect" and reach else block


def join(parts: list[Array]) -> Array:
    """The arrays side by side on their last axis."""
    return parts[0] if len(parts) == 1 else namespace(parts[0]).concatenate(parts, axis=-1)


def pair_rule(pattern: Pattern, dtype: np.dtype) -> Rule:
    """The pattern's rule, if it has few enough labels for a matrix."""
    if pattern.size > MAX_LEVELS:
        raise ValueError(
            f"{pattern} has {pattern.size:,} labels, and a co-occurrence matrix has at most "
            f"{MAX_LEVELS}; use a pattern with fewer, such as ulbp, oltp or gray."
        )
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
    tiles: Any, pattern: str | Pattern, mask: Any, border: str, channel_axis: int | None
) -> tuple[Stack, Pattern]:
    pattern = parse_pattern(pattern)
    stack = Stack(tiles, mask, channel_axis)
    stack.check_size(pattern.reach, pattern, border)
    return stack, pattern
