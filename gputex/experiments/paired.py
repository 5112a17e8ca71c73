"""The test of whether one method's lead over another is beyond the noise."""

from typing import NamedTuple

import numpy as np
from scipy import stats

LEVEL = 0.01
"""A lead is beyond the noise if its p-value is below this.

It is stricter than the usual 0.05 because test samples are also each other's models, which the
test does not see: at 0.05, nearest-tile comparisons of equal methods raise too many false alarms.
"""


class Lead(NamedTuple):
    """A mean difference, the ends of its 99% confidence interval, and its two-sided p-value."""

    mean: float
    low: float
    high: float
    p: float


def paired_test(ours: np.ndarray, theirs: np.ndarray) -> Lead:
    """Return the paired t-test of two methods' scores on the same independent units."""
    gaps = ours - theirs
    mean = float(gaps.mean())
    if len(gaps) < 2:
        return Lead(mean, -np.inf, np.inf, 1.0)
    if np.allclose(gaps, mean):  # with no spread, t is undefined
        return Lead(mean, mean, mean, 1.0 if np.isclose(mean, 0) else 0.0)
    result = stats.ttest_rel(ours, theirs)
    low, high = result.confidence_interval(1 - LEVEL)
    return Lead(mean, float(low), float(high), float(result.pvalue))


def p_text(p: float) -> str:
    """Return a p-value as papers print it."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
