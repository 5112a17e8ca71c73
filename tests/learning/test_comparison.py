import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from gputex.learning.classify.comparison import area_under_roc, clear_gains


def gains(wins, losses, units=240):
    return np.repeat([1.0, -1.0, 0.0], [wins, losses, units - wins - losses])


@pytest.mark.parametrize(
    ("wins", "losses"),
    [(0, 0), (1, 0), (4, 0), (5, 0), (8, 3), (10, 2), (30, 22), (40, 20), (0, 9)],
)
def test_one_rival_on_equal_units_gets_the_exact_sign_test(wins, losses):
    chance = stats.binom.sf(wins - 1, wins + losses, 0.5)
    assert clear_gains(gains(wins, losses)[None]).tolist() == [chance <= 0.05]


def test_more_rivals_ask_for_more_unless_they_are_the_same():
    rng, own = np.random.default_rng(0), gains(6, 0)
    others = [rng.permutation(gains(15, 15)) for _ in range(10)]
    assert clear_gains(np.array([own] * 11)).all()
    assert not clear_gains(np.array([own, *others])).any()
    assert clear_gains(np.array([gains(14, 0), *others])).tolist() == [True] + [False] * 10


def test_rivals_that_are_no_better_seldom_win():
    rng = np.random.default_rng(1)
    right = (rng.random((200, 12, 40)) < 0.8) * rng.random((200, 1, 40))
    assert np.mean([clear_gains(each[1:] - each[0]).any() for each in right]) < 0.09


@pytest.mark.parametrize("seed", range(5))
def test_the_auc_is_that_of_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random(60) < 0.3
    scores = (rng.random(60) + 0.3 * truth).round(1)
    assert area_under_roc(scores, truth) == pytest.approx(roc_auc_score(truth, scores))
