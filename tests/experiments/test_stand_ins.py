import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

from gputex.experiments.ulbpm.stand_ins import (
    STAND_INS,
    stand_in,
    stand_in_probabilities,
    weka_errors,
)


@pytest.mark.parametrize("name", STAND_INS)
def test_stand_ins_learn_whatever_the_features_scales(name):
    """Haralick features span 1e-4 to 1e8, and the largest need not be the useful ones."""
    rows, labels = load_iris(return_X_y=True)
    scaled = rows * [1, 2**26, 2**-13, 2**-13]
    found = stand_in_probabilities(name, scaled[::2], labels[::2], scaled[1::2])
    assert np.mean(found.argmax(axis=1) == labels[1::2]) > 0.9
    plain = stand_in_probabilities(name, rows[::2], labels[::2], rows[1::2])
    np.testing.assert_allclose(found, plain)


def test_the_perceptron_has_wekas_shape():
    model = stand_in("MultilayerPerceptron", features=13, classes=6)[-1]
    assert (model.hidden_layer_sizes, model.activation) == ((9,), "logistic")


def test_errors_are_means_over_rows_and_classes():
    rng = np.random.default_rng(0)
    found, truth = rng.dirichlet(np.ones(6), 40), rng.integers(6, size=40)
    flat = np.eye(6)[truth].ravel(), found.ravel()
    expected = mean_absolute_error(*flat), root_mean_squared_error(*flat)
    assert weka_errors(found, truth) == pytest.approx(expected)
    assert weka_errors(np.eye(6), np.roll(range(6), 1))[0] == pytest.approx(1 / 3)


def test_an_unknown_name_lists_the_known():
    with pytest.raises(ValueError, match="J48"):
        stand_in("C5", 2, 2)
