"""Grey images with an axis of one channel, as PyTorch and Keras have them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputex
from tests import samples


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("axis", [1, -1])
def test_the_transformer_takes_them_as_grey(axis, ndim):
    grey = samples.tiles((3, 6, 12, 14)[-ndim - 1 :], "uint16")
    transformer = gputex.TextureFeatures("riu2,glcm:levels=8", ndim=ndim)
    expected, images = transformer.fit_transform(grey), np.expand_dims(grey, axis)
    assert_array_equal(transformer.fit_transform(images), expected)
    assert_array_equal(transformer.fit_transform(list(images)), expected)


def test_so_does_the_classifier():
    grey, labels = samples.tiles((8, 32, 32)), [0, 1] * 4
    expected = gputex.TextureClassifier().fit(grey, labels).predict_proba(grey)
    fitted = gputex.TextureClassifier().fit(grey[:, None], labels)
    assert_array_equal(fitted.predict_proba(grey[:, None]), expected)
