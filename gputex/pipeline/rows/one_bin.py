"""Counting the samples that a bin's width leaves with one grey level, and so with no texture."""

import numpy as np

from gputex.core.objects import Runs
from gputex.descriptors.tallies import in_one_bin
from gputex.patterns import Gray
from gputex.pipeline.rows.batch import Batch, as_one_image


def count_in_one_bin(batch: Batch, binnings: tuple[Gray, ...]) -> int:
    """Return how many tiles or objects have several values, which any binning puts in one bin."""
    return int(np.count_nonzero(in_one_bin(*_extremes(batch), binnings)))


def _extremes(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest counted value of each sample that has any."""
    values, counted = batch.tiles.values, batch.tiles.without_nan().mask()
    if batch.regions is None:
        found = [tile[inside] for tile, inside in zip(values, counted, strict=True)]
        found = [each for each in found if each.size]
        return np.array([each.min() for each in found]), np.array([each.max() for each in found])
    labels, _ = as_one_image(np.where(counted, batch.regions, 0))
    ids, inside = Runs.of(labels).ids, labels != 0
    objects, known = np.searchsorted(ids, labels[inside]), values.reshape(labels.shape)[inside]
    least, most = np.empty((2, len(ids)), values.dtype)
    least[objects] = most[objects] = known
    np.minimum.at(least, objects, known)
    np.maximum.at(most, objects, known)
    return least, most
