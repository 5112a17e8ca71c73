"""Haralick features from the sums of :mod:`gputex.backends.sums`."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from gputex.core.arrays import Array, namespace
from gputex.descriptors.steps import Steps, entropy_of, or_nan, ratio, snap

DEFAULT = (
    "asm",
    "energy",
    "idm",
    "contrast",
    "correlation",
    "entropy",
    "variance",
    "sum_average",
    "sum_entropy",
    "difference_entropy",
    "inertia",
    "cluster_shade",
    "cluster_prominence",
)
"""The 13 of the ULBPM paper, in its order."""

FULL = (
    *DEFAULT,
    "joint_maximum",
    "joint_average",
    "difference_average",
    "difference_variance",
    "sum_variance",
    "dissimilarity",
    "inverse_difference",
    "inverse_difference_normalized",
    "idm_normalized",
    "inverse_variance",
    "autocorrelation",
    "cluster_tendency",
    "information_correlation_1",
    "information_correlation_2",
)
"""The default 13, and the rest of IBSI's 25."""

IBSI = (
    *("joint_maximum", "joint_average", "variance", "entropy"),
    *("difference_average", "difference_variance", "difference_entropy"),
    *("sum_average", "sum_variance", "sum_entropy", "asm", "contrast", "dissimilarity"),
    *("inverse_difference", "inverse_difference_normalized", "idm", "idm_normalized"),
    *("inverse_variance", "correlation", "autocorrelation"),
    *("cluster_tendency", "cluster_shade", "cluster_prominence"),
    *("information_correlation_1", "information_correlation_2"),
)
"""IBSI's 25 features, in its order."""

_ALL = (*FULL, "maximal_correlation")

_ELSEWHERE = {
    "homogeneity": "idm (scikit-image's) or inverse_difference (MATLAB's)",
    "mean": "joint_average",
    "std": "variance, which is its square",
    "angularsecondmoment": "asm",
    "jointenergy": "asm",
    "inversedifferencemoment": "idm",
    "id": "inverse_difference",
    "idn": "inverse_difference_normalized",
    "idmn": "idm_normalized",
    "imc1": "information_correlation_1",
    "imc2": "information_correlation_2",
    "infomeas1": "information_correlation_1",
    "infomeas2": "information_correlation_2",
    "jointentropy": "entropy",
    "jointvariance": "variance",
    "sumsquares": "variance",
    "maximumprobability": "joint_maximum",
    "mcc": "maximal_correlation",
    "maximalcorrelationcoefficient": "maximal_correlation",
}
"""The names in scikit-image, MATLAB, pyradiomics, CellProfiler and IBSI."""

_FORMULAS: dict[str, Callable[..., Array]] = {
    "n": lambda pairs: or_nan(pairs),
    "asm": lambda c_squares, mass: c_squares / (mass * mass),
    "energy": lambda asm: asm**0.5,
    "idm": lambda d_idm, n: d_idm / n,
    "contrast": lambda d2, n: d2 / n,
    "correlation": lambda covariance, deviations: ratio(covariance, deviations, 1).clip(-1, 1),
    "entropy": lambda c_logs, mass: entropy_of(c_logs, mass),
    "sum_average": lambda s1, n: s1 / n,
    "sum_entropy": lambda s_logs, n: entropy_of(s_logs, n),
    "difference_entropy": lambda d_logs, n: entropy_of(d_logs, n),
    "inertia": lambda contrast: contrast,
    "cluster_shade": lambda s3, n: s3 / n,
    "cluster_prominence": lambda s4, n: s4 / n,
    "joint_maximum": lambda c_max, mass: c_max / mass,
    "difference_average": lambda d1, n: d1 / n,
    "difference_variance": lambda contrast, dissimilarity: abs(contrast - dissimilarity**2),
    "sum_variance": lambda s2, n: s2 / n,
    "dissimilarity": lambda difference_average: difference_average,
    "inverse_difference": lambda d_inverse, n: d_inverse / n,
    "inverse_difference_normalized": lambda d_inverse_normalized, n: d_inverse_normalized / n,
    "idm_normalized": lambda d_idm_normalized, n: d_idm_normalized / n,
    "inverse_variance": lambda d_inverse_square, n: d_inverse_square / n,
    "autocorrelation": lambda covariance, joint_average, sum_average: (
        covariance + joint_average * (sum_average - joint_average)
    ),
    "cluster_tendency": lambda sum_variance: sum_variance,
    "maximal_correlation": lambda c_singular, n: c_singular + 0 * n,
    "x_entropy": lambda x_logs, mass: entropy_of(x_logs, mass),
    "information": lambda x_entropy, y_entropy, entropy: snap(x_entropy + y_entropy - entropy),
    "information_correlation_1": lambda information, x_entropy, y_entropy: ratio(
        0 - information, namespace(x_entropy).maximum(x_entropy, y_entropy), 0
    ),
    "information_correlation_2": lambda information: (
        abs(namespace(information).expm1(-2 * information)) ** 0.5
    ),
}
_SYMMETRIC: dict[str, Callable[..., Array]] = {
    "mass": lambda n: 2 * n,
    "joint_average": lambda sum_average: sum_average / 2,
    "variance": lambda sum_variance, contrast: (sum_variance + contrast) * 0.25,
    "covariance": lambda sum_variance, contrast: (sum_variance - contrast) * 0.25,
    "deviations": lambda variance: variance,
    "y_entropy": lambda x_entropy: x_entropy,
}
_ASYMMETRIC: dict[str, Callable[..., Array]] = {
    "mass": lambda n: n,
    "joint_average": lambda x1, n: x1 / n,
    "variance": lambda x2, n: x2 / n,
    "covariance": lambda s2, x2, y2, n: (s2 - x2 - y2) / (2 * n),
    "deviations": lambda x2, y2, n: (x2 * y2) ** 0.5 / n,
    "y_entropy": lambda y_logs, mass: entropy_of(y_logs, mass),
}
_FROM_ONE = {"sum_average": lambda s1, n: s1 / n + 2}  # of symmetric matrices; the rest follow


def our_name(name: Any) -> str | None:
    """What we call the Haralick feature that another library has under this name, if any."""
    plain = re.sub("[ _]", "", str(name).lower())
    return _ELSEWHERE.get(plain) or {each.replace("_", ""): each for each in _ALL}.get(plain)


def read_name(name: Any) -> str:
    """A reader of the names of Haralick features."""
    if name not in _ALL:
        ours = our_name(name)
        raise ValueError(f"our name for it, {ours}" if ours else f"among {', '.join(_ALL)}")
    return name


@lru_cache(maxsize=256)
def steps(names: tuple[str, ...], symmetric: bool, from_one: bool = False) -> Steps:
    """The steps to these features. With ``from_one``, levels count from 1, as in IBSI."""
    formulas = _FORMULAS | (_SYMMETRIC if symmetric else _ASYMMETRIC)
    return Steps(names, formulas | _FROM_ONE if from_one else formulas)
