"""Fitting the arrays of a ``Discriminant`` to some rows, with settings that are given."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from scipy import linalg

from gputex.core.slices import batches
from gputex.learning.classify.discriminant import (
    MOST_PROTOTYPES,
    ROWS_AT_ONCE,
    Discriminant,
    FeatureRows,
    square_roots,
    squared_distances,
    standardise,
)
from gputex.learning.common.sampling import balanced_sample

_AXES = 320
_SHRINKAGE = {"kernel": 3.0, "lda": 0.1, "nearest": 3.0}
_OTHER_WEIGHT = 0.2  # all other columns together vary about as much as one rooted histogram


class Projection:
    """Some training rows on their principal axes: the costly step, which the methods share."""

    def __init__(
        self,
        values: FeatureRows,
        labels: np.ndarray,
        rows: np.ndarray,
        histograms: np.ndarray,
        used: np.ndarray,
        seed: int,
    ) -> None:
        self.labels = labels[rows]
        self.chosen = balanced_sample(self.labels, MOST_PROTOTYPES, np.random.default_rng(seed))
        sample = values[rows[self.chosen]]
        centre, scale = _scaling(sample, histograms)
        scale *= used
        axes = _principal_axes(standardise(sample, histograms > 0, centre, scale))
        identity, unset = np.eye(axes.shape[1]), np.empty((0, 0))
        self.plain = Discriminant("", histograms > 0, centre, scale, axes, identity, unset, unset)
        self.points = self.plain.embed(values, rows)[0]
        self.counts = np.bincount(self.labels)
        self.means = np.array(
            [self.points[self.labels == k].mean(0) for k in range(len(self.counts))]
        )

    def fit(self, settings: Sequence[tuple[str, float]]) -> list[Discriminant]:
        """A model for each method and ridge."""
        models, classes = [], np.eye(len(self.counts))
        for method, group in groupby(settings, lambda setting: setting[0]):
            whitening = _whitening(self.points - self.means[self.labels], _SHRINKAGE[method])
            # Lengths are measured in the mean distance between two samples.
            unit = np.sqrt(2 * (self.points[self.chosen] @ whitening).var(axis=0).sum()) or 1
            whitening /= unit
            points = self.points @ whitening
            if method == "kernel":
                found = self._regressions(points, [ridge for _, ridge in group])
            elif method == "lda":
                found = [(self.means @ whitening, classes)]
            else:
                found = [(points, classes[self.labels])]
            model = replace(self.plain, method=method, whitening=whitening, unit=float(unit))
            models += [replace(model, prototypes=p, weights=w) for p, w in found]
        return models

    def _regressions(
        self, points: np.ndarray, ridges: list[float]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Kernel ridge regressions of the classes, on Gaussians at the chosen points."""
        prototypes, count = points[self.chosen], len(self.counts)
        shares = np.sqrt(self.counts.mean() / self.counts)[:, None]
        targets = shares * (np.eye(count) - 1 / count)
        normal, moments = np.zeros((len(prototypes),) * 2), np.zeros((len(prototypes), count))
        for some in batches(len(points), ROWS_AT_ONCE):
            kernel = shares[self.labels[some]] * np.exp(
                -squared_distances(points[some], prototypes)
            )
            normal += kernel.T @ kernel
            moments += kernel.T @ targets[self.labels[some]]
        normal += 1e-12 * np.trace(normal) * np.eye(len(normal))  # equal rows make it singular
        penalty = np.exp(-squared_distances(prototypes, prototypes))
        factors = (np.linalg.cholesky(normal + ridge * penalty) for ridge in ridges)
        return [(prototypes, linalg.cho_solve((factor.T, False), moments)) for factor in factors]


def _scaling(values: np.ndarray, histograms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and scale. Every histogram gets the length 1."""
    rows = square_roots(values, histograms > 0)
    known = np.isfinite(rows)
    counts = known.sum(axis=0).clip(1)
    centre = rows.sum(axis=0, where=known) / counts
    scale, other = np.sqrt(histograms), histograms == 0
    offsets = np.where(known[:, other], rows[:, other] - centre[other], 0)
    deviation = np.sqrt(np.square(offsets).sum(axis=0) / counts[other])
    deviation[deviation <= 1e-9 * np.abs(centre[other])] = np.inf  # constant, but for rounding
    scale[other] = _OTHER_WEIGHT / (deviation * np.sqrt(other.sum()))
    return centre, scale


def _principal_axes(rows: np.ndarray) -> np.ndarray:
    """``(F, R)`` float32, from whichever product of the rows is the smaller."""
    wide = rows.shape[1] > len(rows)
    powers, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    kept = np.flatnonzero(powers > max(1e-10 * powers[-1], 1e-20))[-_AXES:]
    if not len(kept):  # all rows are equal, and every class will tie
        return np.eye(rows.shape[1], 1, dtype=np.float32)
    axes = rows.T @ (vectors[:, kept] / np.sqrt(powers[kept])) if wide else vectors[:, kept]
    return axes.astype(np.float32)


def _whitening(offsets: np.ndarray, shrinkage: float) -> np.ndarray:
    """Shrinks the directions in which rows stray from their class, more so with more rows."""
    powers, vectors = np.linalg.eigh(offsets.T @ offsets)
    floor = max(shrinkage * powers.sum() / min(len(offsets), MOST_PROTOTYPES), 1e-12)
    return vectors / np.sqrt(1 + powers.clip(0) / floor)
