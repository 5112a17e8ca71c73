"""Nearest-neighbour classification of feature vectors, with distances taken on the device."""

from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gputex.core.arrays import Array
from gputex.learning.classify.base import Classifier
from gputex.texture.distances import METRICS, nearest
from gputex.texture.tensors import as_host_array

HISTOGRAM_METRICS = ("g", "chi2")


class NearestNeighbors(Classifier):
    """A scikit-learn classifier that gives a sample the commonest class of its nearest rows.

    Parameters
    ----------
    n_neighbors : int
        How many training rows vote. A tied vote goes to the class that sorts first.
    metric : {"g", "chi2", "euclidean", "manhattan"}
        ``"g"`` (the G statistic) or ``"chi2"`` for histograms; ``"euclidean"`` or
        ``"manhattan"`` for any features, which should be scaled first.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where distances are computed. The fitted rows stay on the host, so a
        fitted classifier can move between machines. Results are NumPy arrays.

    Attributes
    ----------
    classes_ : array, shape (classes,)

    See Also
    --------
    g_statistic

    Examples
    --------
    >>> model = gputex.NearestNeighbors().fit([[9, 1], [2, 8]], ["smooth", "rough"])
    >>> model.predict([[30, 70]]).tolist()
    ['rough']
    """

    models_: np.ndarray
    model_classes_: np.ndarray
    classes_: np.ndarray

    def __init__(self, n_neighbors: int = 1, *, metric: str = "g", device: str = "auto") -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.device = device

    def fit(self, X: Array, y: ArrayLike) -> Self:
        """Keep the ``(rows, features)`` training rows and their ``(rows,)`` classes."""
        if self.metric not in METRICS:
            raise ValueError(f"metric must be one of {', '.join(METRICS)}, not {self.metric!r}.")
        X, y = validate_data(self, as_host_array(X), as_host_array(y), dtype=np.float64)
        check_classification_targets(y)
        self._check_histograms(X)
        if not isinstance(self.n_neighbors, Integral) or not 1 <= self.n_neighbors <= len(X):
            raise ValueError(
                "n_neighbors must be a whole number from 1 to the number of training rows "
                f"(n_samples = {len(X)}), not {self.n_neighbors!r}."
            )
        self.models_ = X
        self.classes_, self.model_classes_ = np.unique(y, return_inverse=True)
        return self

    def kneighbors(self, X: Array) -> tuple[np.ndarray, np.ndarray]:
        """Distances and row numbers of the nearest rows, each ``(samples, n_neighbors)``."""
        check_is_fitted(self)
        X = validate_data(self, as_host_array(X), dtype=np.float64, reset=False)
        self._check_histograms(X)
        return nearest(X, self.models_, self.metric, int(self.n_neighbors), device=self.device)

    def predict_proba(self, X: Array) -> np.ndarray:
        """Each class's share of the votes, ``(samples, classes)``, in the order of ``classes_``."""
        _, rows = self.kneighbors(X)
        votes = np.zeros((len(rows), len(self.classes_)))
        np.add.at(votes, (np.arange(len(rows))[:, None], self.model_classes_[rows]), 1)
        return votes / rows.shape[1]

    def _check_histograms(self, X: np.ndarray) -> None:
        if self.metric in HISTOGRAM_METRICS and X.min() < 0:
            raise ValueError(
                f"Negative values in data: metric {self.metric!r} compares histograms; "
                'for other features, scale them and use metric="euclidean".'
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.metric in HISTOGRAM_METRICS
        # G compares proportions, so it cannot part points on one ray from the origin.
        tags.classifier_tags.poor_score = self.metric == "g"
        return tags
