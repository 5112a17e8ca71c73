"""Classifiers of feature vectors that are a few plain arrays, so that a file can hold them.

Histograms are square-rooted, which evens out their sampling noise, and other columns are
standardised. The rows are then projected on their principal axes, and directions in which a class
varies within itself (lighting, scale, pose) are shrunk. The three methods differ only in how they
score a point in that space.
"""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from gputex.core.slices import batches
from gputex.patterns.spec import UnknownNameError

METHODS = ("kernel", "lda", "nearest")

MOST_PROTOTYPES = 1200
"""Bounds a model's size, as the number of axes does, and makes fitting linear in rows."""
ROWS_AT_ONCE = 2048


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
        scores = self.sharpness * scores
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))  # SciPy is slow to import
        return odds / odds.sum(axis=1, keepdims=True)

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
        for some in batches(len(rows), ROWS_AT_ONCE):
            scaled = standardise(values[rows[some]], self.rooted, self.centre, self.scale)
            points[some] = scaled @ axes
            lost[some] = _squares(scaled) - _squares(points[some])
        return points @ self.whitening, lost.clip(0)

    def scores(self, points: np.ndarray, lost: np.ndarray) -> np.ndarray:
        """``(rows, K)`` scores. With the kernel, all classes tie far from every training sample."""
        scores = np.empty((len(points), self.weights.shape[1]))
        for some in batches(
            len(points), max(64, ROWS_AT_ONCE * MOST_PROTOTYPES // len(self.prototypes))
        ):
            distances = squared_distances(points[some], self.prototypes)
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


def square_roots(values: np.ndarray, rooted: np.ndarray) -> np.ndarray:
    """Return a float64 copy, with the roots of the positive values in the ``rooted`` columns."""
    rows = np.array(values, float)
    return np.sqrt(rows, out=rows, where=rooted & (rows > 0))


def standardise(
    values: np.ndarray, rooted: np.ndarray, centre: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Return the rows rooted, centred and scaled. What is not finite counts as the centre."""
    rows = square_roots(values, rooted)
    rows -= centre
    rows[~np.isfinite(rows)] = 0
    rows *= scale
    return rows


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return ``(points, others)`` squared Euclidean distances."""
    return (_squares(points)[:, None] + _squares(others) - 2 * points @ others.T).clip(0)
