"""Counting and adding, with SciPy's compiled loops and without them."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputex
from gputex.backends.cells import Grouping
from gputex.backends.cpu import loops, sliding, tally
from gputex.backends.grid import Windows
from gputex.patterns import rules


@pytest.fixture(params=["scipy", "numpy"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(loops, "MOST_KEYS", 500)
    monkeypatch.setattr(loops, "_ones", loops._ones.__wrapped__)
    if request.param == "numpy":
        monkeypatch.setattr(loops, "_compiled", lambda: None)


def test_scipy_has_the_loops_and_its_package_stays_unloaded():
    code = (
        "import sys; from gputex.backends.cpu import loops\n"
        "assert loops._compiled() and 'scipy' not in sys.modules\n"
        "import scipy.sparse; assert scipy.sparse.eye_array(3).tocsr().toarray().sum() == 3"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_loops_that_are_missing_or_have_changed_are_not_used(monkeypatch):
    monkeypatch.setattr(loops, "_works", lambda _: False)
    assert loops._compiled.__wrapped__() is None
    monkeypatch.undo()
    monkeypatch.setattr(loops.PathFinder, "find_spec", lambda *_: None)
    assert loops._compiled.__wrapped__() is None


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("shape", [(300, 4, 5), (1, 900), (2, 0), (2, 3, 700), (3, 40, 50)])
def test_counts_are_bincounts(shape, masked, either_way):
    rng = np.random.default_rng(0)
    keys, valid = rng.integers(0, 256, shape, np.uint8)[..., ::-1], rng.random(shape) < 0.7
    rows = [row[kept] if masked else row.ravel() for row, kept in zip(keys, valid, strict=True)]
    expected = [np.bincount(row, minlength=256) for row in rows]
    assert_array_equal(tally.count(keys, valid if masked else None, 256), expected)


@pytest.mark.parametrize("shape", [(40, 30), (2, 600)])
def test_sums_of_a_table_and_of_groups(shape, either_way):
    rng = np.random.default_rng(0)
    table, counts = rng.random(50), rng.integers(0, 50, shape, np.int32)
    assert_allclose(loops.table_sums(table, counts), table[counts].sum(1), rtol=1e-13)
    keys = np.arange(shape[1]) % 7
    expected = [np.bincount(keys, row) for row in counts]
    assert_array_equal(loops.group_sums(counts.T.copy(), Grouping.by(keys)), expected)


@pytest.mark.parametrize("windows", [Windows((9, 8), (1, 1)), Windows((17, 18), (2, 1))])
def test_recounted_windows_have_the_sums_of_moved_ones(windows, either_way):
    keys = np.random.default_rng(0).integers(3, 40, (40, 30), np.uint8)
    keys[10:35, 5:28] = 7
    counter = np.min_scalar_type(windows.size[0] * windows.size[1])
    moved, _ = sliding._moved_sums(keys, windows, 40, 0)
    assert_array_equal(sliding._recounted_logs(keys, windows, counter), moved)


@pytest.mark.parametrize("table", [np.arange(256) % 10, np.arange(256) % 9 - 1])
def test_a_table_with_a_label_that_has_no_bin_is_refused(table):
    class Careless(gputex.patterns.Pattern):
        def _rule(self, dtype):
            return rules.Binary(9, 1, table)

    with pytest.raises(ValueError, match="labels from 0 to 8"):
        gputex.histogram(np.zeros((5, 5), np.uint8), Careless())
