"""scikit-learn stand-ins for the four Weka classifiers of the ULBPM paper, and Weka's errors."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.tree import DecisionTreeClassifier

MOST_UNITS = 100
"""Weka's rule would give a long histogram, such as ``ts``, gigabytes of weights to fit."""
STAND_INS = {
    "NaiveBayes": "GaussianNB",
    "MultilayerPerceptron": "MLPClassifier, one logistic layer of (features + classes) / 2 units, "
    f"at most {MOST_UNITS}",
    "IBk": "range scaling and KNeighborsClassifier with one neighbour",
    "J48": "DecisionTreeClassifier, entropy, at least 2 rows a leaf (CART, not C4.5)",
}
"""What stands in for each Weka classifier."""


def stand_in(name: str, features: int, classes: int, seed: int = 0) -> Pipeline:
    """An unfitted stand-in for the Weka classifier of this name.

    All four see inputs scaled to [-1, 1]. Weka's NaiveBayes ignores scale, but GaussianNB adds a
    share of the largest variance to every other, which would drown the small Haralick features.
    """
    classifiers = {
        "NaiveBayes": GaussianNB(),
        "MultilayerPerceptron": MLPClassifier(
            (min((features + classes) // 2, MOST_UNITS),),
            activation="logistic",
            solver="lbfgs",  # scikit-learn's advice for small data
            max_iter=500,
            random_state=seed,
        ),
        "IBk": KNeighborsClassifier(1),
        "J48": DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=seed),
    }
    if name not in classifiers:
        raise ValueError(f"classifier must be one of {', '.join(classifiers)}, not {name!r}.")
    return make_pipeline(MinMaxScaler((-1, 1)), classifiers[name])


def stand_in_probabilities(
    name: str, train: np.ndarray, labels: np.ndarray, test: np.ndarray, seed: int = 0
) -> np.ndarray:
    """Fit a stand-in and give the test rows' ``(rows, classes)`` probabilities, classes sorted."""
    model = stand_in(name, train.shape[1], len(np.unique(labels)), seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Weka too stops after 500 epochs
        return model.fit(train, labels).predict_proba(test)


def weka_errors(probabilities: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Weka's mean absolute error and root mean squared error.

    ``probabilities`` is ``(rows, classes)`` and ``truth`` holds each row's true column. Both
    errors are means over every row and class, so with K classes the first cannot pass 2 / K.
    """
    errors = np.array(probabilities, dtype=float)
    errors[np.arange(len(errors)), truth] -= 1
    return float(np.abs(errors).mean()), float(np.sqrt(np.square(errors).mean()))
