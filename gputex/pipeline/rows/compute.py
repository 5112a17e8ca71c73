"""Turning batches of tiles into each job's rows, on one device."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gputex.backends import Backend
from gputex.core import slices
from gputex.core.arrays import to_host
from gputex.core.objects import Runs
from gputex.pipeline.rows.batch import Batch, as_one_image, grouped, joined_tiles
from gputex.pipeline.rows.form import KEYS, RowForm
from gputex.pipeline.rows.parts import FILTERED_PIXELS
from gputex.pipeline.rows.stats import Tally
from gputex.texture.regions import object_features
from gputex.texture.stack import Stack
from gputex.texture.vectors import tile_features

OnDevice = Callable[[Callable[[Backend], np.ndarray]], np.ndarray]
"""Gives a function a backend, and returns what the function does."""


class Computed(NamedTuple):
    """The rows of one job."""

    data: bytes
    with_nan: int
    """How many of them have a feature that is NaN."""
    tallies: list[Tally]
    """Of the responses that are watched."""


def compute_rows(
    form: RowForm, batches: list[Batch], owners: int, on_device: OnDevice, small: int
) -> list[Computed | Exception]:
    """Return each owner's rows in order, or the reason why it has none.

    Batches of under ``small`` pixels are padded to share a call.
    """
    keep = form.plan.reading.keep
    errors: dict[int, Exception] = {}
    done: list[tuple[list[Batch], np.ndarray]] = []
    groups = grouped(batches, small)
    while groups:
        group = groups.pop()
        try:
            done.append(
                (group, on_device(partial(_features, group, keep[1] if keep else math.inf)))
            )
        except (ValueError, MemoryError) as error:  # such as ltp on 16 bits with no threshold
            if len(group) == 1:
                errors[group[0].owner] = error.with_traceback(None)
            else:  # halve the suspects, so that it costs no other file its rows
                groups += [group[: len(group) // 2], group[len(group) // 2 :]]
    by_batch, tallies = [], defaultdict[int, list[Tally]](list)
    for batch, values in _each_batch(done):
        if batch.owner not in errors:
            width = values.shape[1] - 2 * len(batch.watched)
            by_batch.append((batch, values[:, :width]))
            if batch.watched:
                counts = values[:, width:].sum(0).astype(int).tolist()
                tallies[batch.owner] += zip(batch.watched, counts[::2], counts[1::2], strict=True)
    rows, edges = _in_order(form, by_batch, owners)
    has_nan = np.isnan(rows[:, len(form.keys) :]).any(axis=1)
    with_nan = np.diff(np.append(0, np.cumsum(has_nan))[edges]).tolist()
    return [
        errors.get(owner) or Computed(rows[low:high].tobytes(), with_nan[owner], tallies[owner])
        for owner, (low, high) in enumerate(pairwise(edges))
    ]


def _features(group: list[Batch], ceiling: float, backend: Backend) -> np.ndarray:
    """Return a row of features for each of a group's keys."""
    tiles, features = joined_tiles(group), group[0].features
    if group[0].regions is None:
        return tile_features(backend, Stack.of_tiles(tiles, ceiling, group[0].known), features)
    parts = [batch.regions for batch in group if batch.regions is not None]
    regions = parts[0] if len(parts) == 1 else np.concatenate(parts)

    def of_objects(some: slice) -> np.ndarray:
        labels, own = as_one_image(regions[some])[0], tiles.at(some)
        if not features.is_filtered:  # a filter must not read the next tile
            own = own.changed(lambda array: array.reshape(1, *labels.shape))
        stack = Stack.of_tiles(own, ceiling)
        return to_host(object_features(backend, stack, labels, Runs.of(labels), features))

    if not features.is_filtered:
        return of_objects(slice(None))
    most = FILTERED_PIXELS // regions[0].size
    return np.concatenate(list(map(of_objects, slices.batches(len(regions), most))))


def _each_batch(done: list[tuple[list[Batch], np.ndarray]]) -> Iterator[tuple[Batch, np.ndarray]]:
    """Yield each batch with its own rows of its group's."""
    for group, values in done:
        start = 0
        for batch in group:
            yield batch, values[start : (start := start + len(batch.keys))]


def _in_order(
    form: RowForm, done: list[tuple[Batch, np.ndarray]], owners: int
) -> tuple[np.ndarray, list[int]]:
    """Return all the rows, sorted by owner and keys, and where each owner's rows start and end."""
    by_measure: dict[int, list[tuple[Batch, np.ndarray]]] = defaultdict(list)
    for batch, values in done:
        by_measure[batch.measure].append((batch, values))
    count = sum(len(batch.keys) for batch, _ in by_measure[0])
    rows, column = np.empty((count, form.row_bytes // 8), "<f8"), len(form.keys)
    if not count:
        return rows, [0] * (owners + 1)
    for measure in range(len(form.columns)):
        batches, blocks = zip(*by_measure[measure], strict=True)
        keys = np.concatenate([batch.keys for batch in batches])
        owner = np.repeat([batch.owner for batch in batches], list(map(len, blocks)))
        order = np.lexsort([*keys.T[len(KEYS) - 1 :: -1], owner])
        if measure == 0:
            rows[:, :column] = keys[order]
        places, width = np.argsort(order), blocks[0].shape[1]
        rows[places, column : column + width] = blocks[0] if len(blocks) == 1 else np.vstack(blocks)
        column += width
    return rows, np.searchsorted(owner[order], np.arange(owners + 1)).tolist()
