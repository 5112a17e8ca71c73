"""Classifiers of feature vectors that are a few plain arrays, so that a file can hold them.

Histograms are square-rooted, which evens out their sampling noise, and other columns are
standardised. The rows are then projected on their principal axes, and directions in which a class
varies within itself (lighting, scale, pose) are shrunk. The three methods differ only in how they
score a point in that space.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Protocol, Self

import numpy as np
from scipy import linalg, special

from gputex.core.slices import batches
from gputex.learning.common.sampling import balanced_sample
from gputex.patterns.spec import UnknownNameError

METHODS = ("kernel", "lda", "nearest")

_AXES = 320
_PROTOTYPES = 1200  # with the axes, this bounds a model's size and makes fitting linear in rows
_SHRINKAGE = {"kernel": 3.0, "lda": 0.1, "nearest": 3.0}
_OTHER_WEIGHT = 0.2  # all other columns together vary about as much as one rooted histogram
_ROWS = 2048


class FeatureRows(Protocol):
    """A table of features, such as an array."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Discriminant:
    """A fitted classifier of F columns into K classes, with R axes and M prototypes."""

    method: str
    rooted: np.ndarray  # (F,) bool
    centre: np.ndarray  # (F,)
    scale: np.ndarray  # (F,)
    axes: np.ndarray  # (F, R), orthonormal
    whitening: np.ndarray  # (R, R)
    prototypes: np.ndarray  # (M, R)
    weights: np.ndarray  # (M, K)
    unit: float = 1.0
    """The length, before whitening, that counts as 1."""
    sharpness: float = 1.0
    familiar: float = 0.0
    """The winning score below which confidence is cut. At 0 it never is."""

    def probabilities(self, values: FeatureRows, rows: np.ndarray | None = None) -> np.ndarray:
        """``(n, K)`` for ``(n, F)`` features, or these rows. NaN counts as the training mean."""
        scores = damped(self.scores(*self.embed(values, rows)), self.familiar)
        return special.softmax(self.sharpness * scores, axis=1)

    def of_columns(self, places: np.ndarray | slice) -> Self:
        """Return the classifier on only some columns. The others must not count."""
        names = ("rooted", "centre", "scale", "axes")
        return replace(self, **{name: getattr(self, name)[places] for name in names})

    def embed(
        self, values: FeatureRows, rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """``(n, R)`` points, and the squared length of what the axes leave out of each."""
        rows = np.arange(len(values)) if rows is None else rows
        points, lost = np.empty((len(rows), len(self.whitening))), np.empty(len(rows))
        axes = self.axes.astype(float)
        for some in batches(len(rows), _ROWS):
            scaled = _standardise(values[rows[some]], self.rooted, self.centre, self.scale)
            points[some] = scaled @ axes
            lost[some] = _squares(scaled) - _squares(points[some])
        return points @ self.whitening, lost.clip(0)

    def scores(self, points: np.ndarray, lost: np.ndarray) -> np.ndarray:
        """``(rows, K)`` scores. With the kernel, all classes tie far from every training sample."""
        scores = np.empty((len(points), self.weights.shape[1]))
        for some in batches(len(points), max(64, _ROWS * _PROTOTYPES // len(self.prototypes))):
            distances = _distances(points[some], self.prototypes)
            if self.method == "kernel":
                least = distances.min(axis=1, keepdims=True)
                far = least + lost[some, None] / self.unit**2
                fade = np.exp(-far.clip(max=20))  # never to an exact tie
                scores[some] = fade * (np.exp(least - distances) @ self.weights)
            else:
                members = self.weights.T > 0
                scores[some] = np.transpose([-distances[:, m].min(axis=1) for m in members])
        return scores


def damped(scores: np.ndarray, familiar: float) -> np.ndarray:
    """Flattens each row whose best score is below ``familiar``, and keeps its order.

    A sample that suits no class well may still suit one far better than the rest.
    """
    if familiar <= 0:
        return scores
    return scores * np.square((scores.max(axis=1, keepdims=True) / familiar).clip(0.1, 1))


def check_method(method: str) -> str:
    if method not in METHODS:
        raise UnknownNameError(
            f"the classifier must be one of {', '.join(METHODS)}, not {method!r}."
        )
    return method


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
        self.chosen = balanced_sample(self.labels, _PROTOTYPES, np.random.default_rng(seed))
        sample = values[rows[self.chosen]]
        centre, scale = _scaling(sample, histograms)
        scale *= used
        axes = _principal_axes(_standardise(sample, histograms > 0, centre, scale))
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
        for some in batches(len(points), _ROWS):
            kernel = shares[self.labels[some]] * np.exp(-_distances(points[some], prototypes))
            normal += kernel.T @ kernel
            moments += kernel.T @ targets[self.labels[some]]
        normal += 1e-12 * np.trace(normal) * np.eye(len(normal))  # equal rows make it singular
        penalty = np.exp(-_distances(prototypes, prototypes))
        factors = (np.linalg.cholesky(normal + ridge * penalty) for ridge in ridges)
        return [(prototypes, linalg.cho_solve((factor.T, False), moments)) for factor in factors]


def _roots(values: np.ndarray, rooted: np.ndarray) -> np.ndarray:
    rows = np.array(values, float)
    return np.sqrt(rows, out=rows, where=rooted & (rows > 0))


def _standardise(
    values: np.ndarray, rooted: np.ndarray, centre: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    rows = _roots(values, rooted)
    rows -= centre
    rows[~np.isfinite(rows)] = 0
    rows *= scale
    return rows


def _scaling(values: np.ndarray, histograms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and scale. Every histogram gets the length 1."""
    rows = _roots(values, histograms > 0)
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
    floor = max(shrinkage * powers.sum() / min(len(offsets), _PROTOTYPES), 1e-12)
    return vectors / np.sqrt(1 + powers.clip(0) / floor)


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (_squares(points)[:, None] + _squares(others) - 2 * points @ others.T).clip(0)
