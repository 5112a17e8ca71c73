"""The OLTP paper's classifier: a sample goes to the class of the nearest model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gputex.core.pixels import tile_view
from gputex.core.slices import batches
from gputex.descriptors import Feature
from gputex.experiments.methods import describe
from gputex.texture.distances import nearest

RULE = (
    "A histogram goes to the model with the lowest G statistic, on counts. Any other feature goes "
    "to the nearest by Euclidean distance, with each column scaled by its spread among the models"
)
_SHORTLIST_FROM = 128
"""With fewer models, a shortlist costs more than it saves."""
_SAMPLES_A_SHORTLIST = 16


class Models(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    spread: np.ndarray
    """The standard deviation of each column, over the samples that they were made from."""


@dataclass(frozen=True)
class Matcher:
    """One method's way to describe samples and to match them with models."""

    feature: Feature
    device: str

    def describe(self, tiles: np.ndarray) -> np.ndarray:
        """Return a row for each of ``(tiles, side, side)``."""
        return self.as_rows(describe(tiles, self.feature, self.device), tiles.shape[-1])

    def as_rows(self, values: np.ndarray, side: int) -> np.ndarray:
        """Return the features of squares of this side as they are matched: histograms as counts."""
        if not self.feature.histograms:
            return values
        return np.round(values * (side - 2 * self.feature.reach) ** 2, 6)

    def each_a_model(self, rows: np.ndarray, labels: np.ndarray) -> Models:
        """Return these samples as models."""
        return Models(rows, labels, rows.std(axis=0))

    def pooled(self, rows_by_class: Iterable[np.ndarray]) -> Models:
        """Return one model for each class: the sum of its histograms, or its mean features."""
        summaries = [(len(rows), rows.mean(axis=0), rows.var(axis=0)) for rows in rows_by_class]
        counts, means, variances = map(np.array, zip(*summaries, strict=True))
        spread = np.sqrt(variances.mean(axis=0) + means.var(axis=0))
        if self.feature.histograms:  # G favours a model with fewer counts, so all get as many
            means = np.round(means * counts.max(), 6)
        return Models(means, np.arange(len(means)), spread)

    def of_pictures(self, pictures_by_class: Iterable[np.ndarray], side: int) -> Models:
        """Return one model for each class, from its whole pictures, for samples of this side.

        Features other than histograms change with a sample's size, so they are taken on tiles.
        """
        if not self.feature.histograms:
            tiles = (tile_view(pictures, side) for pictures in pictures_by_class)
            pictures_by_class = (each.reshape(-1, side, side) for each in tiles)
        return self.pooled(map(self.describe, pictures_by_class))

    def classify(self, rows: np.ndarray, models: Models, are_models: bool = False) -> np.ndarray:
        """Return each row's class. If the rows ``are_models``, none is matched with itself."""
        count = 2 if are_models else 1
        if self.feature.histograms:
            found = lowest_g(rows, models.rows, count, self.device)
        else:
            varies = models.spread > 1e-9 * np.abs(models.rows).max(axis=0)
            scale = np.where(varies, models.spread, np.inf)
            ours, theirs = rows / scale, models.rows / scale
            found = nearest(ours, theirs, "euclidean", count, device=self.device)[1]
        is_itself = are_models & (found[:, 0] == np.arange(len(rows)))
        return models.labels[np.where(is_itself, found[:, -1], found[:, 0])]


def lowest_g(samples: np.ndarray, models: np.ndarray, count: int, device: str) -> np.ndarray:
    """Return the ``(samples, count)`` numbers of the models with the lowest G statistic.

    G takes a logarithm for each bin of each pair, so most models are first ruled out by
    H = Σ(√s − √m)², which is one matrix product. For histograms with equal totals,
    H ln 2 ≤ G / 2 ≤ H, so the shortlist always holds the answer.
    """
    total = models[0].sum()
    have_one_total = all(np.allclose(each.sum(1), total, 1e-7) for each in (samples, models))
    if len(models) < _SHORTLIST_FROM or not have_one_total:
        return nearest(samples, models, "g", count, device=device)[1]
    found, roots = np.empty((len(samples), count), int), np.sqrt(models).T
    for some in batches(len(samples), _SAMPLES_A_SHORTLIST):
        hellinger = 2 * (total - np.sqrt(samples[some]) @ roots)
        enough = np.partition(hellinger, count - 1)[:, count - 1, None] / np.log(2)
        shortlist = np.flatnonzero((hellinger <= enough + 1e-5 * total).any(axis=0))
        chosen = nearest(samples[some], models[shortlist], "g", count, device=device)[1]
        found[some] = shortlist[chosen]
    return found
