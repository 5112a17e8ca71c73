import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import chi2_contingency

import gputex
from gputex.texture.distances import nearest, pairwise
from tests.samples import assert_close

SAMPLES, MODELS = (np.random.default_rng(n).poisson(1.5, (n, 12)) for n in (7, 4))


def scipy_g(sample, model):
    table = np.array([sample, model])[:, sample + model > 0]
    return chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic


def test_g_is_scipys(device):
    assert_close(
        gputex.g_statistic(SAMPLES, MODELS, device=device), cdist(SAMPLES, MODELS, scipy_g)
    )
    assert_close(
        gputex.g_statistic(SAMPLES[0], MODELS[1], device=device), scipy_g(SAMPLES[0], MODELS[1])
    )
    assert gputex.g_statistic(SAMPLES[:0], MODELS, device=device).shape == (0, 4)
    assert gputex.g_statistic(SAMPLES, MODELS[:0], device=device).shape == (7, 0)


def test_counts_do_not_overflow_their_type(device):
    sample, model = np.array([200, 250]), np.array([255, 3])
    assert_close(
        gputex.g_statistic(np.uint8(sample), np.uint8(model), device=device), scipy_g(sample, model)
    )


@pytest.mark.parametrize(
    ("metric", "theirs"),
    [
        ("euclidean", "euclidean"),
        ("manhattan", "cityblock"),
        (
            "chi2",
            lambda a, b: sum((x - y) ** 2 / (x + y) for x, y in zip(a, b, strict=True) if x + y),
        ),
    ],
)
def test_other_metrics_and_the_nearest(metric, theirs, device):
    expected = cdist(SAMPLES, MODELS, theirs)
    assert_close(pairwise(SAMPLES, MODELS, metric, device=device), expected)
    for k in (1, 3):
        distances, indices = nearest(SAMPLES, MODELS, metric, k, device=device)
        assert_close(distances, np.sort(expected)[:, :k])
        assert_close(np.take_along_axis(expected, indices, 1), distances)


def test_more_models_than_fit_one_batch(device):
    rng = np.random.default_rng(0)
    samples, models = rng.random((3, 900)), rng.random((200, 900))
    assert_close(pairwise(samples, models, "euclidean", device=device), cdist(samples, models))


def test_bad_histograms():
    with pytest.raises(ValueError, match="same number of bins"):
        gputex.g_statistic(SAMPLES, MODELS[:, 1:])
    with pytest.raises(ValueError, match="negative"):
        gputex.g_statistic(-SAMPLES, MODELS)


@pytest.mark.parametrize("k", [1, 5, 16, 17, 30])
def test_the_nearest_are_in_order_and_the_first_wins_ties(k):
    points = np.random.default_rng(0).integers(0, 3, (30, 2))
    expected = np.argsort(abs(points[:, None] - points).sum(2), axis=1, kind="stable")[:, :k]
    assert (nearest(points, points, "manhattan", k)[1] == expected).all()
