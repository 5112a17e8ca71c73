"""Statistics of a tile's values, and of their histogram."""

import numpy as np

from gputex.backends.families import Request
from gputex.core.docstrings import shared_parameters
from gputex.descriptors.family import Family, MatrixFeatures, OfLevels
from gputex.descriptors.feature import Invariance
from gputex.descriptors.steps import Formulas, Steps, entropy_of, or_nan, ratio

# Adding `empty` makes a feature NaN where a tile has nothing to count.
_FORMULAS: Formulas = {
    "n": lambda count: or_nan(count),
    "empty": lambda n: 0 * n,
    "mean": lambda centre, empty: centre + empty,
    "variance": lambda m2, n: m2 / n,
    "skewness": lambda m3, variance, n: ratio(m3 / n, variance * variance**0.5, 0),
    "kurtosis": lambda m4, variance, n: ratio(m4 / n, variance * variance, 3) - 3,
    "median": lambda p50, empty: p50 + empty,
    "minimum": lambda p0, empty: p0 + empty,
    "percentile_10": lambda p10, empty: p10 + empty,
    "percentile_90": lambda p90, empty: p90 + empty,
    "maximum": lambda p100, empty: p100 + empty,
    "interquartile_range": lambda p25, p75, empty: p75 - p25 + empty,
    "range": lambda minimum, maximum: maximum - minimum,
    "mean_absolute_deviation": lambda from_mean, n: from_mean / n,
    "robust_mean_absolute_deviation": lambda from_robust, robust_count, empty: (
        ratio(from_robust, robust_count, 0) + empty
    ),
    "median_absolute_deviation": lambda from_median, n: from_median / n,
    "coefficient_of_variation": lambda variance, mean: ratio(variance**0.5, mean, np.nan),
    "quartile_dispersion": lambda interquartile_range, p25, p75: ratio(
        interquartile_range, p25 + p75, np.nan
    ),
    "energy": lambda squares, empty: squares + empty,
    "root_mean_square": lambda squares, n: (squares / n) ** 0.5,
    "mode": lambda commonest, empty: commonest + empty,
    "entropy": lambda c_logs, n: entropy_of(c_logs, n),
    "uniformity": lambda c_squares, n: c_squares / (n * n),
    "maximum_gradient": lambda rise, empty: rise + empty,
    "maximum_gradient_level": lambda rise_at, empty: rise_at + empty,
    "minimum_gradient": lambda fall, empty: fall + empty,
    "minimum_gradient_level": lambda fall_at, empty: fall_at + empty,
}
_NAMES = list(_FORMULAS)
_PLACE, _SPREAD, _POWER, _SHAPE = _NAMES[2:11], _NAMES[11:18], _NAMES[18:20], _NAMES[21:]
VALUES = MatrixFeatures(Request("values"), Steps([*_PLACE, *_SPREAD, *_POWER], _FORMULAS))
LEVELS = MatrixFeatures(Request("levels"), Steps([*_PLACE, "mode", *_SPREAD, *_SHAPE], _FORMULAS))
COLUMNS = [*VALUES.steps.names, *(f"histogram_{name}" for name in LEVELS.steps.names)]
"""In IBSI's order."""


@shared_parameters
class FirstOrder(OfLevels, Family, name="firstorder"):
    """Statistics of the values, and of their histogram.

    18 + 23 columns. The kurtosis is the excess over 3, and the histogram's levels count from 1.

    Parameters
    ----------
    {levels, low, high, range, width, of}

    References
    ----------
    {ibsi}

    Examples
    --------
    >>> gputex.features(np.uint8([[1, 2], [3, 6]]), gputex.FirstOrder())[:2]  # mean, variance
    array([3. , 3.5])
    """

    @property
    def parts(self) -> tuple[MatrixFeatures, ...]:
        return VALUES, LEVELS

    @property
    def columns(self) -> list[str]:
        return COLUMNS

    @property
    def invariances(self) -> Invariance:
        return super().invariances if self.of else Invariance.ROTATION
