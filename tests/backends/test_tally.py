import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputex.backends.cpu import tally


@pytest.mark.parametrize("by_scipy", [False, True])
@pytest.mark.parametrize("masked", [False, True])
def test_both_ways_of_counting_give_bincounts(by_scipy, masked, monkeypatch):
    monkeypatch.setattr(tally, "SPARSE_KEYS", 0)
    rng = np.random.default_rng(0)
    keys = [rng.integers(0, 256, shape, np.uint8) for shape in [(300, 4, 5), (1, 900), (2, 0)]]
    parts = [(each, rng.random(each.shape) < 0.7 if masked else None) for each in keys]
    expected = [
        np.bincount((row if valid is None else row[valid[k]]).ravel(), minlength=256)
        for each, valid in parts
        for k, row in enumerate(each)
    ]
    assert_array_equal(tally.Tally(by_scipy).count(parts, 256), expected)
