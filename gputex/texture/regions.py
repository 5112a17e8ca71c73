"""Features of labelled objects."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Concatenate, Generic, NamedTuple, Protocol, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

from gputex.backends import Backend
from gputex.backends.block import Block, Objects
from gputex.core.arrays import Array, to_host
from gputex.core.docstrings import shared_parameters
from gputex.core.objects import Runs, whole_labels
from gputex.core.slices import batches
from gputex.descriptors import DEFAULT_FEATURES, Features, FeatureSet
from gputex.descriptors.responses import Placed, by_response
from gputex.filters import Filters
from gputex.texture.in_kind import EagerKind, Options
from gputex.texture.labelled import (
    Layout,
    aligned,
    channel_number,
    is_labelled,
    labelled,
    split_dimensions,
)
from gputex.texture.ranges import check_range, check_responses
from gputex.texture.stack import ChannelAxis, Stack
from gputex.texture.tensors import as_labels, like
from gputex.texture.vectors import features_for

Ids = TypeVar("Ids")
Values = TypeVar("Values")


class RegionFeatures(NamedTuple, Generic[Ids, Values]):
    ids: Ids
    """``(objects,)``: the labels that occur, ascending."""
    values: Values
    """``(objects, columns)`` float64."""


class _OfRegions(Protocol[Options]):
    """A function whose results are of the kind of its image, or else NumPy arrays."""

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, image: EagerKind, *args: Options.args, **kwargs: Options.kwargs
    ) -> RegionFeatures[EagerKind, EagerKind]: ...
    @overload
    def __call__(
        self, image: object, *args: Options.args, **kwargs: Options.kwargs
    ) -> RegionFeatures[NDArray[np.integer[Any]], NDArray[np.float64]]: ...


def _overloaded(function: Callable[Concatenate[Any, Options], Any]) -> _OfRegions[Options]:
    return cast(_OfRegions[Options], function)


@_overloaded
@shared_parameters
def region_features(
    image: Any,
    regions: Any,
    features: Features = DEFAULT_FEATURES,
    *,
    mask: Any = None,
    channel_axis: ChannelAxis = None,
    ndim: int = 2,
    keep: Sequence[float] | None = None,
    filter: Filters | None = None,
    spacing: float | Sequence[float] | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> RegionFeatures[Array, Array]:
    """A feature vector for each object of a label image.

    An object's row is ``features(image, mask=regions == id)``: NaN if it is too thin to hold a
    whole neighbourhood. Filters run once, on the box round all the objects. The time grows with the
    area of the objects' bounding boxes.

    Parameters
    ----------
    image : array_like, shape (H, W) or (D, H, W)
        As the tiles of `features`.
    regions : array_like of whole numbers, in the image's shape
        0 is background, and each other value is an object.
    {features, mask, channel_axis, ndim, keep, filter, spacing, device, threads}

    Returns
    -------
    ids : array, shape (objects,)
        The labels that occur, ascending.
    values : array of float64, shape (objects, columns)
        The columns are named by `feature_names`.

    See Also
    --------
    features : The feature vectors of whole tiles.

    Examples
    --------
    >>> regions = np.kron([[7, 0, 2]], np.ones((8, 8), int))
    >>> ids, values = gputex.region_features(np.zeros((8, 24), np.uint8), regions, "riu2")
    >>> ids, values.shape
    (array([2, 7]), (2, 10))
    """
    chosen = features_for(features, ndim, filter, spacing)
    if is_labelled(image):
        _, dims = split_dimensions(image, channel_number(image, channel_axis), ndim)
        mask, regions = aligned(mask, image, dims), aligned(regions, image, dims)
    stack = Stack(image, mask, channel_axis, ndim, keep)
    labels = whole_labels(to_host(as_labels(regions)))
    if labels is None:
        raise ValueError("the regions hold fractions; pass whole numbers, with 0 for background.")
    if stack.front or labels.shape != stack.shape:
        raise ValueError(
            f"the image has shape {stack.shape} and the regions {labels.shape}; "
            "pass one (H, W) image, or with ndim=3 one volume, and labels of the same size."
        )
    for feature in chosen:
        check_range(stack, feature)
    check_responses(stack, chosen)
    runs = Runs.of(labels)
    if problem := runs.problem():
        raise ValueError(f"the label image {problem}")
    job = partial(object_features, stack=stack, labels=labels, runs=runs, chosen=chosen)
    values = stack.run(job, device, threads, chosen.cost, chosen.kernels)
    values = like(values, stack.source)
    if not is_labelled(image):
        return RegionFeatures(like(runs.ids, stack.source), values)
    table = labelled(
        values, image, [], dims, Layout(after={"object": runs.ids, "feature": chosen.names})
    )
    return RegionFeatures(table["object"], table)


def object_features(
    backend: Backend, stack: Stack, labels: np.ndarray, runs: Runs, chosen: FeatureSet
) -> Array:
    """``(objects, columns)`` in the backend's memory, for arguments that have been checked.

    The labels of several tiles are one tall image, in which no two tiles share a number.
    """
    ids, (corners, sizes), counting, inner = runs.ids, runs.boxes(), backend.counting, None
    if len(ids) and stack.count == 1:  # only the box round all the objects goes to the backend
        first = corners.min(0)
        box = tuple(map(slice, first.tolist(), (corners + sizes).max(0).tolist()))
        stack, inner = stack.around(box, chosen.margins(stack.ndim, stack.may_lack_data))
        labels, corners = labels[box], corners - first
    with backend:
        values = backend.xp.empty((len(ids), chosen.width))
        if not len(ids):
            return values
        at_once = (
            counting.takes_objects and ids[-1] < 2**31 and min(labels.shape) > 2 * chosen.reach
        )
        regions = backend.put(labels.astype(np.int32, order="C", copy=False) if at_once else labels)
        shapes = _rounded(np.maximum(sizes, chosen.min_side))
        scratch = chosen.scratch

        def measure_together(jobs: Placed, whole: Block, batch: slice) -> None:
            boxes = ids[batch], corners[batch], sizes[batch], shapes[batch].prod(1)
            block = replace(whole, objects=Objects(regions, *boxes), stats={})
            for job, columns in jobs:
                job.write(counting, block, "valid", values[batch, columns])

        def measure_boxes(
            jobs: Placed, whole: Block, shape: tuple[int, ...], members: np.ndarray, batch: slice
        ) -> None:
            some = members[batch]
            block = _cut(backend, whole, regions, ids[some], corners[some], shape)
            rows = backend.put(some)
            for job, columns in jobs:
                values[rows, columns] = job.compute(counting, block, "valid")

        tiles = stack.block(backend, slice(0, stack.count))
        for jobs, response in by_response(chosen.jobs, tiles, inner):
            whole = replace(response, known=None).changed(lambda a: a.reshape(1, *labels.shape))
            together = [each for each in jobs if at_once and each[0].takes_objects(labels.ndim)]
            by_boxes = [each for each in jobs if each not in together]
            if together:
                # Histograms hold twice their result on the way, and start as one batch.
                budget = max(4 * counting.batch_bytes, 2 * values.nbytes)
                for batch in batches(len(ids), budget // (8 * scratch)):
                    backend.fit(partial(measure_together, together, whole), batch)
            if by_boxes:
                width = sum(job.length for job, _ in jobs)
                for shape, members in _groups(shapes):
                    item_bytes = max(16 * math.prod(shape), 8 * (width + scratch))
                    for batch in batches(len(members), counting.batch_bytes // item_bytes):
                        backend.fit(partial(measure_boxes, by_boxes, whole, shape, members), batch)
    return values


def _rounded(sizes: np.ndarray) -> np.ndarray:
    """Sides rounded up by at most a quarter, or to 4, so that many objects share a box."""
    step = 2 ** np.maximum(2, np.frexp(sizes)[1] - 3)
    return -(-sizes // step) * step


def _groups(sizes: np.ndarray) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Each size of box, and its objects."""
    order = np.lexsort(sizes.T)
    for members in np.split(order, np.flatnonzero(np.diff(sizes[order], axis=0).any(1)) + 1):
        yield tuple(sizes[members[0]].tolist()), members


def _cut(
    backend: Backend,
    whole: Block,
    regions: Array,
    ids: np.ndarray,
    corners: np.ndarray,
    shape: tuple[int, ...],
) -> Block:
    """The objects' boxes as tiles, each masked to its own object."""
    xp = backend.xp
    inside = np.minimum(shape, regions.shape)
    starts = tuple(backend.put(each) for each in np.minimum(corners, regions.shape - inside).T)

    def boxes(plane: Array) -> Array:
        grid = (regions.shape - inside + 1).tolist()
        view = xp.lib.stride_tricks.as_strided(plane, (*grid, *inside.tolist()), plane.strides * 2)
        return view[starts]

    own = boxes(regions) == backend.put(ids).reshape(-1, *[1] * len(shape))
    block = whole.changed(lambda array: boxes(array[0]))
    block.mask = own if block.mask is None else block.mask & own
    block.outline = None if block.outline is None else block.outline & own
    if (inside < shape).any():  # the image itself is smaller than the box
        margins = [(0, 0), *((0, n) for n in (shape - inside).tolist())]
        block = block.changed(lambda array: xp.pad(array, margins))
    return block
