"""Haralick features from the sums of :mod:`gputex.backends.sums`, for NumPy and CuPy alike.

A formula's argument names say what it is made from: sums, or other formulas. So a request for a
few features tells a backend which sums it may leave out.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gputex.arrays import Array, namespace, on_gpu
from gputex.backends.cuda import fusion
from gputex.backends.sums import Sums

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
"""Those and the rest of IBSI's 25."""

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
}
"""The names in scikit-image, MATLAB, pyradiomics, CellProfiler and IBSI."""

_ROUNDING = 1e-12  # an entropy below this is what rounding leaves of 0


def _entropy(logs: Array, total: Array) -> Array:
    xp = namespace(total)
    return _snap(xp.log2(total) - logs / total)


def _snap(bits: Array) -> Array:
    return abs(bits) * (bits > _ROUNDING)


def _ratio(top: Array, bottom: Array, if_zero: float) -> Array:
    xp = namespace(top)
    zero = bottom == 0
    return xp.where(zero, if_zero, top / xp.where(zero, 1, bottom))


_FORMULAS: dict[str, Callable[..., Array]] = {
    "n": lambda pairs: namespace(pairs).where(pairs > 0, pairs, np.nan),
    "asm": lambda c_squares, mass: c_squares / (mass * mass),
    "energy": lambda asm: asm**0.5,
    "idm": lambda d_idm, n: d_idm / n,
    "contrast": lambda d2, n: d2 / n,
    "correlation": lambda covariance, deviations: _ratio(covariance, deviations, 1).clip(-1, 1),
    "entropy": lambda c_logs, mass: _entropy(c_logs, mass),
    "sum_average": lambda s1, n: s1 / n,
    "sum_entropy": lambda s_logs, n: _entropy(s_logs, n),
    "difference_entropy": lambda d_logs, n: _entropy(d_logs, n),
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
    "x_entropy": lambda x_logs, mass: _entropy(x_logs, mass),
    "information": lambda x_entropy, y_entropy, entropy: _snap(x_entropy + y_entropy - entropy),
    "information_correlation_1": lambda information, x_entropy, y_entropy: _ratio(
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
    "y_entropy": lambda y_logs, mass: _entropy(y_logs, mass),
}


def our_name(name: Any) -> str | None:
    """What we call the Haralick feature that another library has under this name, if any."""
    plain = re.sub("[ _]", "", str(name).lower())
    return _ELSEWHERE.get(plain) or {each.replace("_", ""): each for each in FULL}.get(plain)


def read_name(name: Any) -> str:
    """A reader of the names of Haralick features."""
    if name not in FULL:
        ours = our_name(name)
        raise ValueError(f"our name for it, {ours}" if ours else f"among {', '.join(FULL)}")
    return name


class Steps:
    """The sums that some features need, and the steps from those to the features."""

    def __init__(self, names: Sequence[str], symmetric: bool) -> None:
        formulas = _FORMULAS | (_SYMMETRIC if symmetric else _ASYMMETRIC)
        self.names = names
        self.sums: set[str] = set()
        self._steps: dict[str, tuple[Callable[..., Array], list[str]]] = {}

        def need(name: str) -> None:
            if name not in formulas:
                self.sums.add(name)
            elif name not in self._steps:
                parts = list(inspect.signature(formulas[name]).parameters)
                for part in parts:
                    need(part)
                self._steps[name] = formulas[name], parts

        for name in names:
            need(name)

    def columns(self, sums: Sums) -> list[Array]:
        """Each feature, in the shape of the sums; NaN where there are no pairs."""
        values = dict(sums)
        for name, (formula, parts) in self._steps.items():
            values[name] = formula(*[values[part] for part in parts])
        return [values[name] for name in self.names]

    def features(self, sums: Sums) -> Array:
        """The same, along a new last axis."""
        if on_gpu(sums["pairs"]):
            return fusion.stacked(self.columns, sums)
        return np.stack(self.columns(sums), axis=-1)


steps = lru_cache(maxsize=256)(Steps)


def mean_of_directions(directions: Iterable[list[Array]]) -> list[Array]:
    """The mean of each of the directions' arrays, skipping directions that are empty (NaN)."""
    totals: list[Array] = []
    filled: Array = 0
    for arrays in directions:
        xp = namespace(arrays[0])
        empty = xp.isnan(arrays[0])
        if on_gpu(empty) or empty.any():  # on a card, asking would mean waiting for it
            arrays, filled = [xp.where(empty, 0, array) for array in arrays], filled + ~empty
        else:
            filled = filled + 1
        if totals:
            for total, array in zip(totals, arrays, strict=True):
                total += array
        else:
            totals = [array.copy() for array in arrays]
    share = 1 / xp.where(filled > 0, filled, np.nan)
    for total in totals:
        total *= share
    return totals
