"""Features of how each level differs from its neighbours."""

from gputex.backends.families import Request
from gputex.core.docstrings import shared_parameters
from gputex.descriptors.family import Family, MatrixFeatures, OfLevels
from gputex.descriptors.steps import Formulas, Steps, or_nan, ratio

# Adding 0 * n keeps an empty tile NaN where a value stands in for a division by 0.
_FORMULAS: Formulas = {
    "coarseness": lambda n, ns: ratio(n, ns, 1e6) + 0 * n,
    "contrast": lambda spread, s, present, n: (
        ratio(2 * spread, present * (present - 1), 0) * s / (n * n)
    ),
    "busyness": lambda ns, gaps, n: ratio(ns, gaps, 0) + 0 * n,
    "complexity": lambda mixed, n: mixed / n,
    "strength": lambda spread, present_spread, present, s, n: (
        ratio(2 * (present * spread / n + present_spread), s, 0) + 0 * n
    ),
}
TONES = MatrixFeatures(
    Request("tones"), Steps(list(_FORMULAS), {**_FORMULAS, "n": lambda count: or_nan(count)})
)


@shared_parameters
class NGTDM(OfLevels, Family, name="ngtdm"):
    """Neighbourhood grey tone difference matrix: each level against the mean of its neighbours.

    5 columns. A pixel with no counted neighbour is left out. A flat tile's coarseness is 10⁶.

    Parameters
    ----------
    {levels, low, high, range, width, of}

    References
    ----------
    {ibsi}

    Examples
    --------
    >>> gputex.features(np.uint8([[0, 1]]), gputex.NGTDM())
    array([1.  , 0.25, 1.  , 1.  , 1.  ])
    """

    @property
    def parts(self) -> tuple[MatrixFeatures, ...]:
        return (TONES,)
