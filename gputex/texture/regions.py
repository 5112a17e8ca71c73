"""Features of labelled objects."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gputex.arrays import Array, to_host
from gputex.backends import Backend
from gputex.backends.block import Block, batches
from gputex.texture.stack import Stack
from gputex.texture.tensors import as_array, like
from gputex.texture.vectors import (
    DEFAULT_FEATURES,
    Features,
    block_features,
    effort,
    min_side,
    parse_features,
    scratch,
    width,
)


class RegionFeatures(NamedTuple):
    ids: Array
    """``(objects,)``: the labels that occur, ascending."""
    values: Array
    """``(objects, columns)`` float64."""


def region_features(
    image: Any,
    regions: Any,
    features: Features = DEFAULT_FEATURES,
    *,
    mask: Any = None,
    channel_axis: int | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> RegionFeatures:
    """A feature vector for each object of an ``(H, W)`` label image, in which 0 is background.

    An object's row is ``features(image, mask=regions == id)``: NaN if it is too thin to hold a
    whole neighbourhood.

    >>> regions = np.kron([[7, 0, 2]], np.ones((8, 8), int))
    >>> ids, values = region_features(np.zeros((8, 24), np.uint8), regions, "riu2")
    >>> ids, values.shape
    (array([2, 7]), (2, 10))
    """
    chosen, stack = parse_features(features), Stack(image, mask, channel_axis)
    regions = as_array(regions)
    if stack.front or regions.shape != stack.shape:
        raise ValueError(
            f"the image has shape {stack.shape} and the regions {regions.shape}; "
            "pass one (H, W) image and a label image of the same size."
        )
    if regions.dtype.kind not in "bui":
        raise ValueError(f"the regions are {regions.dtype}; pass integer labels, 0 for background.")
    ids, corners, sizes = _boxes(to_host(regions))
    columns = sum(map(width, chosen))
    with stack.backend(device, threads, *effort(chosen)) as backend:
        whole, regions = stack.block(backend, slice(0, 1)), backend.put(regions)
        values = backend.xp.full((len(ids), columns), np.nan)
        side = min_side(chosen)
        for shape, members in _groups(np.maximum(sizes, side)):
            item_bytes = max(16 * shape[0] * shape[1], 8 * (columns + scratch(chosen)))
            for batch in batches(len(members), backend.batch_bytes // item_bytes):
                some = members[batch]
                block = _cut(backend, whole, regions, ids[some], corners[some], shape)
                values[backend.put(some)] = block_features(backend, block, chosen)
        return RegionFeatures(like(ids, image), like(values, image))


def _boxes(regions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ids, and the ``(objects, 2)`` corners and sizes of their boxes, from runs along rows."""
    height, width = regions.shape
    fresh = np.ones((height, width + 1), bool)  # a run starts here; the last column ends each row
    np.not_equal(regions[:, 1:], regions[:, :-1], out=fresh[:, 1:-1])
    y, x = np.divmod(np.flatnonzero(fresh), width + 1)
    runs = np.flatnonzero(x < width)
    runs = runs[regions[y[runs], x[runs]] != 0]
    ids, owner = np.unique(regions[y[runs], x[runs]], return_inverse=True)
    if len(ids) and ids[0] < 0:
        raise ValueError(f"the regions hold the label {ids[0]}; use 0 for background.")
    start, stop = np.full((2, len(ids)), height + width), np.zeros((2, len(ids)), np.int64)
    for axis, (first, last) in enumerate([(y[runs], y[runs] + 1), (x[runs], x[runs + 1])]):
        np.minimum.at(start[axis], owner, first)
        np.maximum.at(stop[axis], owner, last)
    return ids.astype(np.uint8) if ids.dtype == bool else ids, start.T, (stop - start).T


def _groups(sizes: np.ndarray) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
    """Objects that share a box, whose sides are rounded up by at most a quarter, or to 4."""
    step = 2 ** np.maximum(2, np.frexp(sizes)[1] - 3)
    sizes = -(-sizes // step) * step
    keys = sizes[:, 0] << 32 | sizes[:, 1]
    order = np.argsort(keys, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else ():
        yield (int(sizes[members[0], 0]), int(sizes[members[0], 1])), members


def _cut(
    backend: Backend,
    whole: Block,
    regions: Array,
    ids: np.ndarray,
    corners: np.ndarray,
    shape: tuple[int, int],
) -> Block:
    """The objects' boxes as tiles, each masked to its own object."""
    xp = backend.xp
    inside = np.minimum(shape, regions.shape)
    y, x = (backend.put(each) for each in np.minimum(corners, regions.shape - inside).T)

    def boxes(plane: Array) -> Array:
        grid = (regions.shape - inside + 1).tolist()
        view = xp.lib.stride_tricks.as_strided(plane, (*grid, *inside.tolist()), plane.strides * 2)
        return view[y, x]

    pixels, mask = boxes(whole.pixels[0]), boxes(regions) == backend.put(ids)[:, None, None]
    if whole.mask is not None:
        mask &= boxes(whole.mask[0])
    if (inside < shape).any():  # the image itself is smaller than the box
        margins = [(0, 0), *((0, n) for n in (shape - inside).tolist())]
        pixels, mask = xp.pad(pixels, margins), xp.pad(mask, margins)
    return Block(pixels, mask)
