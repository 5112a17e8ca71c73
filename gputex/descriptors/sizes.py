"""The four matrices of levels by a size, which share their formulas."""

from functools import cache, cached_property

from gputex.backends.families import Request
from gputex.core.docstrings import shared_parameters
from gputex.descriptors.family import Family, MatrixFeatures, OfLevels
from gputex.descriptors.steps import Formulas, Steps, entropy_of, or_nan
from gputex.patterns.spec import flag, option

_FORMULAS: Formulas = {
    "{small}_emphasis": lambda small, n: small / n,
    "{large}_emphasis": lambda large, n: large / n,
    "low_gray_emphasis": lambda low, n: low / n,
    "high_gray_emphasis": lambda high, n: high / n,
    "{small}_low_gray_emphasis": lambda small_low, n: small_low / n,
    "{small}_high_gray_emphasis": lambda small_high, n: small_high / n,
    "{large}_low_gray_emphasis": lambda large_low, n: large_low / n,
    "{large}_high_gray_emphasis": lambda large_high, n: large_high / n,
    "gray_nonuniformity": lambda i_squares, n: i_squares / n,
    "gray_nonuniformity_normalized": lambda i_squares, n: i_squares / (n * n),
    "{size}_nonuniformity": lambda j_squares, n: j_squares / n,
    "{size}_nonuniformity_normalized": lambda j_squares, n: j_squares / (n * n),
    "percentage": lambda n, pixels: n / or_nan(pixels),
    "gray_variance": lambda i_spread, n: i_spread / n,
    "{size}_variance": lambda j_spread, n: j_spread / n,
    "entropy": lambda c_logs, n: entropy_of(c_logs, n),
    "energy": lambda c_squares, n: c_squares / (n * n),
}
"""In IBSI's order. Only ``ngldm`` has the last."""
_WORDS = {
    "runs": ("short_run", "long_run", "length"),
    "zones": ("small_zone", "large_zone", "size"),
    "distances": ("small_distance", "large_distance", "distance"),
    "dependences": ("low_dependence", "high_dependence", "dependence"),
}


@cache
def size_features(family: str, merged: bool = False) -> MatrixFeatures:
    """Return the features of one family's matrix of levels by sizes."""
    words = dict(zip(("small", "large", "size"), _WORDS[family], strict=True))
    formulas = {name.format(**words): formula for name, formula in _FORMULAS.items()}
    names = list(formulas)
    if family != "dependences":
        names.remove("energy")
    return MatrixFeatures(
        Request(family, merged), Steps(names, formulas | {"n": lambda count: or_nan(count)})
    )


@shared_parameters
class GLRLM(OfLevels, Family, name="glrlm"):
    """Grey level run length matrix: the runs of one level along each direction.

    16 columns, the mean over 4 directions, or over 13 in a volume. Levels count from 1.

    Parameters
    ----------
    {levels, low, high, range, width, of, merge}

    References
    ----------
    {ibsi}

    Examples
    --------
    >>> stripes = np.tile(np.uint8([0, 100]), (8, 4))
    >>> gputex.features(stripes, gputex.GLRLM(levels=32))[1]  # long_run_emphasis
    np.float64(16.75)
    """

    merge: bool = option(flag, default=False, kw_only=True)

    @cached_property
    def parts(self) -> tuple[MatrixFeatures, ...]:
        return (size_features("runs", self.merge),)


@shared_parameters
class GLSZM(OfLevels, Family, name="glszm"):
    """Grey level size zone matrix: the connected zones of one level, by their size.

    16 columns. A pixel has 8 neighbours, and a voxel 26. Levels count from 1.

    Parameters
    ----------
    {levels, low, high, range, width, of}

    References
    ----------
    {ibsi}

    Examples
    --------
    >>> stripes = np.tile(np.uint8([0, 100]), (8, 4))
    >>> gputex.features(stripes, gputex.GLSZM(levels=32))[1]  # large_zone_emphasis
    np.float64(64.0)
    """

    @property
    def parts(self) -> tuple[MatrixFeatures, ...]:
        return (size_features("zones"),)


@shared_parameters
class GLDZM(OfLevels, Family, name="gldzm"):
    """Grey level distance zone matrix: the zones of ``glszm``, by their distance from the edge.

    16 columns. It is the least city-block distance, and is 1 on the edge of the mask or the tile.

    Parameters
    ----------
    {levels, low, high, range, width, of}

    References
    ----------
    {ibsi}

    Examples
    --------
    >>> dot = np.pad(np.uint8([[255]]), 2)
    >>> gputex.features(dot, gputex.GLDZM())[1]  # large_distance_emphasis: (1² + 3²) / 2
    np.float64(5.0)
    """

    @property
    def parts(self) -> tuple[MatrixFeatures, ...]:
        return (size_features("distances"),)


@shared_parameters
class NGLDM(OfLevels, Family, name="ngldm"):
    """Neighbouring grey level dependence matrix: each pixel by 1 + its equal neighbours.

    17 columns. It is the GLDM of pyradiomics. Levels count from 1.

    Parameters
    ----------
    {levels, low, high, range, width, of}

    References
    ----------
    {ibsi}

    Examples
    --------
    >>> gputex.features(np.zeros((2, 2), np.uint8), gputex.NGLDM())[1]  # high_dependence_emphasis
    np.float64(16.0)
    """

    @property
    def parts(self) -> tuple[MatrixFeatures, ...]:
        return (size_features("dependences"),)
