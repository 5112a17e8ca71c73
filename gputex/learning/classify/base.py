"""What the classifiers for scikit-learn share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from gputex.texture.tensors import as_host_array


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier that gives probabilities, and takes tensors wherever it takes arrays."""

    def predict(self, X: Any) -> np.ndarray:
        """The class of each sample, ``(samples,)``."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the samples, by weight, whose predicted class is that in ``y``."""
        return super().score(X, as_host_array(y), as_host_array(sample_weight))
