import numpy as np
import pytest
from scipy.stats import chi2_contingency
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

from gputex.learning.classify.neighbors import METRICS, NearestNeighbors

REFERENCES = {
    "g": lambda a, b: chi2_contingency([a, b], False, "log-likelihood").statistic,
    "chi2": lambda a, b: ((a - b) ** 2 / (a + b)).sum(),
    "euclidean": "euclidean",
    "manhattan": "manhattan",
}


@pytest.mark.parametrize("metric", METRICS)
def test_scikit_learns_estimator_checks(metric):
    check_estimator(NearestNeighbors(metric=metric, device="cpu"), on_skip=None)


@pytest.mark.parametrize("metric", METRICS)
def test_votes_are_scikit_learns(metric, device):
    rng = np.random.default_rng(0)
    train, test = rng.uniform(1, 50, (25, 6)), rng.uniform(1, 50, (12, 6))
    labels = rng.choice(["bark", "sand", "wool"], len(train))
    ours = NearestNeighbors(4, metric=metric, device=device).fit(train, labels)
    names, codes = np.unique(labels, return_inverse=True)  # scikit-learn 1.6 trips over text
    theirs = KNeighborsClassifier(4, metric=REFERENCES[metric], algorithm="brute").fit(train, codes)
    np.testing.assert_array_equal(ours.kneighbors(test)[1], theirs.kneighbors(test)[1])
    np.testing.assert_allclose(ours.predict_proba(test), theirs.predict_proba(test))
    np.testing.assert_array_equal(ours.predict(test), names[theirs.predict(test)])


def test_the_default_compares_proportions():
    model = NearestNeighbors().fit([[900, 100], [2, 8]], ["smooth", "rough"])
    assert model.predict([[9, 1], [200, 800]]).tolist() == ["smooth", "rough"]


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"metric": "cosine"}, [[1], [2]], "metric must be one of"),
        ({"n_neighbors": 3}, [[1], [2]], "n_neighbors"),
        ({"n_neighbors": 1.5}, [[1], [2]], "n_neighbors"),
        ({}, [[-1], [2]], "euclidean"),
    ],
)
def test_bad_input(options, rows, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(**options).fit(rows, [0, 1])
