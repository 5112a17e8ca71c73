"""Judging held-out predictions: whether one set beats another beyond the noise, and their AUC."""

import numpy as np

from gputex.core.slices import batches

_LEVEL = 0.05
_DRAWS = 9999
_SIGNS_AT_ONCE = 1 << 22


def clear_gains(gains: np.ndarray) -> np.ndarray:
    """Return which rivals beat a baseline, from ``(rivals, units)`` gains over it.

    It is a one-sided, paired permutation test. If a rival is no better, each independent unit's
    gain could as well have had the other sign. A rival's standardised sum must pass what the
    luckiest of all the rivals reaches in 95% of such draws, which corrects for their number.
    """
    gains = np.where(np.isclose(gains, 0, atol=1e-12), 0, gains)
    gains = gains[:, gains.any(axis=0)]
    if not gains.size:
        return np.zeros(len(gains), bool)
    lengths = np.linalg.norm(gains, axis=1, keepdims=True)
    gains, rng = gains / np.where(lengths, lengths, 1), np.random.default_rng(0)
    luckiest, units = np.empty(_DRAWS), gains.shape[1]
    for some in batches(_DRAWS, _SIGNS_AT_ONCE // units):
        signs = 2.0 * rng.integers(2, size=(units, some.stop - some.start), dtype=bool) - 1
        luckiest[some] = (gains @ signs).max(axis=0)
    as_lucky = (luckiest >= gains.sum(axis=1, keepdims=True) - 1e-9).sum(axis=1)
    return (1 + as_lucky) / (1 + _DRAWS) <= _LEVEL


def area_under_roc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """Return the chance that a positive scores above a negative. A tie counts a half."""
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    below = np.searchsorted(negatives, positives, "left")
    not_above = np.searchsorted(negatives, positives, "right")
    return float((below + not_above).mean() / 2 / len(negatives))
