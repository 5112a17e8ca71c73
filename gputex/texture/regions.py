"""Features of labelled objects."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gputex.arrays import Array, to_host
from gputex.backends import Backend
from gputex.backends.block import Block
from gputex.descriptors import DEFAULT_FEATURES, Features, FeatureSet, parse_features
from gputex.docstrings import shared_parameters
from gputex.objects import Runs, whole_labels
from gputex.slices import batches
from gputex.texture.ranges import check_range
from gputex.texture.stack import Stack
from gputex.texture.tensors import as_labels, like


class RegionFeatures(NamedTuple):
    ids: Array
    """``(objects,)``: the labels that occur, ascending."""
    values: Array
    """``(objects, columns)`` float64."""


@shared_parameters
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
    """A feature vector for each object of a label image.

    An object's row is ``features(image, mask=regions == id)``: NaN if it is too thin to hold a
    whole neighbourhood.

    Parameters
    ----------
    image : array_like, shape (H, W)
        As the tiles of `features`.
    regions : array_like of whole numbers, shape (H, W)
        0 is background, and each other value is an object.
    {features, mask, channel_axis, device, threads}

    Returns
    -------
    ids : array, shape (objects,)
        The labels that occur, ascending.
    values : array of float64, shape (objects, columns)
        The columns are named by `feature_names`.

    See Also
    --------
    features : The same for whole tiles.

    Examples
    --------
    >>> regions = np.kron([[7, 0, 2]], np.ones((8, 8), int))
    >>> ids, values = gputex.region_features(np.zeros((8, 24), np.uint8), regions, "riu2")
    >>> ids, values.shape
    (array([2, 7]), (2, 10))
    """
    chosen, stack = parse_features(features), Stack(image, mask, channel_axis)
    labels = whole_labels(to_host(as_labels(regions)))
    if labels is None:
        raise ValueError("the regions hold fractions; pass whole numbers, with 0 for background.")
    if stack.front or labels.shape != stack.shape:
        raise ValueError(
            f"the image has shape {stack.shape} and the regions {labels.shape}; "
            "pass one (H, W) image and a label image of the same size."
        )
    for feature in chosen:
        check_range(stack, feature)
    runs = Runs.of(labels)
    if problem := runs.problem():
        raise ValueError(f"the label image {problem}")
    backend = stack.backend(device, threads, chosen.cost, chosen.kernels)
    values = object_features(backend, stack, labels, runs, chosen)
    return RegionFeatures(like(runs.ids, image), like(values, image))


def object_features(
    backend: Backend, stack: Stack, labels: np.ndarray, runs: Runs, chosen: FeatureSet
) -> Array:
    """``(objects, columns)`` in the backend's memory, for arguments that have been checked."""
    ids, (corners, sizes), counting = runs.ids, runs.boxes(), backend.counting
    with backend:
        whole, regions = stack.block(backend, slice(0, 1)), backend.put(labels)
        values = backend.xp.full((len(ids), chosen.width), np.nan)
        for shape, members in _groups(np.maximum(sizes, chosen.min_side)):
            item_bytes = max(16 * shape[0] * shape[1], 8 * (chosen.width + chosen.scratch))
            for batch in batches(len(members), counting.batch_bytes // item_bytes):
                some = members[batch]
                block = _cut(backend, whole, regions, ids[some], corners[some], shape)
                values[backend.put(some)] = chosen.compute(counting, block)
    return values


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
