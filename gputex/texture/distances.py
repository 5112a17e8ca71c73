"""Distances between feature vectors, in batches of bounded size on either device."""

from collections.abc import Callable
from functools import partial
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from gputex.backends import Backend, backend_of, run_on
from gputex.backends.sums import row_totals
from gputex.backends.threads import spread
from gputex.core.arrays import Array, namespace, on_gpu
from gputex.core.docstrings import shared_parameters
from gputex.core.slices import batches
from gputex.texture.in_kind import TensorKind
from gputex.texture.tensors import as_array, like

METRICS = ("g", "chi2", "euclidean", "manhattan")


@overload
def g_statistic(samples: TensorKind, models: Any, *, device: str = ...) -> TensorKind: ...
@overload
def g_statistic(samples: object, models: Any, *, device: str = ...) -> NDArray[np.float64]: ...
@shared_parameters
def g_statistic(samples: Any, models: Any, *, device: str = "auto") -> Array:
    """The log-likelihood ratio G of each sample histogram against each model histogram.

    G is 0 for histograms in proportion, and grows as they differ. It is SciPy's
    ``chi2_contingency(correction=False, lambda_="log-likelihood")`` on the non-empty bins.

    Parameters
    ----------
    samples : array_like, shape (..., bins)
        Counts or fractions.
    models : array_like, shape (models, bins) or (bins,)
        The same.
    {device}

    Returns
    -------
    array of float64, shape (..., models)
        Two single histograms give one number.

    References
    ----------
    .. [1] R. R. Sokal and F. J. Rohlf, "Biometry", W. H. Freeman, 1969.

    Examples
    --------
    >>> gputex.g_statistic([[10, 0], [3, 3]], [[5, 5]]).round(3)
    array([[8.63],
           [0.  ]])
    """
    return pairwise(samples, models, "g", device=device)


def pairwise(samples: Any, models: Any, metric: str, *, device: str = "auto") -> Array:
    """The distance from each sample to each model, shaped as by :func:`g_statistic`."""
    job = _Comparison(samples, models, metric)
    table = job.reduce(lambda distances: distances, len(job.models), device)
    return like(table.reshape(job.shape), samples)[()]


def nearest(
    samples: Any, models: Any, metric: str, k: int = 1, *, device: str = "auto"
) -> tuple[Array, Array]:
    """``(samples, k)`` distances to the nearest models, and their indices; the first wins ties."""
    job = _Comparison(samples, models, metric)
    if not 1 <= k <= len(job.models):
        raise ValueError(f"k must be from 1 to the number of models, {len(job.models)}, not {k}.")

    def best(distances: Array) -> Array:
        xp = namespace(distances)
        order = _least(distances, k)
        return xp.concatenate([xp.take_along_axis(distances, order, 1), order], axis=1)

    found = job.reduce(best, 2 * k, device)
    with backend_of(found):
        return like(found[:, :k], samples), like(found[:, k:].astype(np.int64), samples)


def _least(distances: Array, k: int) -> Array:
    """The columns of each row's k least values, in order. Picking a few is quicker than sorting."""
    xp = namespace(distances)
    if k > 16:
        return xp.argsort(distances, 1, kind="stable")[:, :k]
    picked, rows = [distances.argmin(1)], xp.arange(len(distances))
    left = xp.minimum(distances, np.finfo(float).max) if k > 1 else distances
    for _ in range(k - 1):
        left[rows, picked[-1]] = np.inf
        picked.append(left.argmin(1))
    return xp.stack(picked, axis=1)


class _Comparison:
    def __init__(self, samples: Any, models: Any, metric: str) -> None:
        if metric not in METRICS:
            raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(METRICS)}.")
        samples, models = as_array(samples), as_array(models)
        if not (
            samples.ndim and 1 <= models.ndim <= 2 and samples.shape[-1] == models.shape[-1] > 0
        ):
            raise ValueError(
                f"samples of shape {samples.shape} cannot be compared with models of shape "
                f"{models.shape}; give both the same number of bins on the last axis."
            )
        if not {samples.dtype.kind, models.dtype.kind} <= set("buif"):
            raise ValueError("samples and models must be real numbers.")
        self.metric, self.shape = metric, samples.shape[:-1] + models.shape[:-1]
        with backend_of(samples):  # a copy is made on their own card
            self.samples = samples.reshape(-1, samples.shape[-1])
        self.models = models if models.ndim == 2 else models[None]

    def _checked(self, values: Array) -> Array:
        values = values.astype(np.float64)
        if self.metric in ("g", "chi2") and (values < 0).any():
            raise ValueError(
                f"the {self.metric} distance compares histograms, and some values are negative; "
                "use histogram features, or the euclidean or manhattan distance."
            )
        return values

    def reduce(self, keep: Callable[[Array], Array], columns: int, device: str) -> Array:
        """``(samples, columns)``: what is kept of each sample's distances to all models."""
        job, work = partial(self._reduce, keep, columns), self.samples.size * len(self.models)
        return run_on(device, job, self.samples, self.models, work=work, kernels=16)

    def _reduce(self, keep: Callable[[Array], Array], columns: int, backend: Backend) -> Array:
        count, bins = self.models.shape
        on_cpu = backend.xp is np
        # The size of the temporary arrays, which SciPy's distances do without.
        terms = 2**16 if on_cpu and self.metric in ("g", "chi2") else 2**22 if on_cpu else 2**24
        with backend:
            models = self._checked(backend.put(self.models))
            model_parts = _g_parts(models) if self.metric == "g" else None

        def rows(samples: Array) -> Array:
            table = backend.xp.empty((len(samples), count))
            for some in batches(count, terms // samples.size):
                table[:, some] = _between(samples[:, None], models[some], self.metric)
            if model_parts is not None:
                table = _g(table, _g_parts(samples), model_parts)
            return keep(table)

        def compute(batch: slice) -> Array:
            samples = self._checked(backend.put(self.samples[batch]))
            parts = [samples[some] for some in batches(len(samples), terms // max(count * bins, 1))]
            threads = backend.threads if on_cpu else 1
            return backend.xp.concatenate(list(spread(rows, parts, threads, "cpu")))

        with backend:
            shape, to_host = (len(self.samples), columns), not on_gpu(self.samples)
            return backend.gather(compute, shape, np.dtype(float), 8 * (bins + columns), to_host)


def _between(samples: Array, models: Array, metric: str) -> Array:
    """``(samples, 1, bins)`` and ``(models, bins)`` to distances, or to G's sum over both."""
    if metric == "g":
        return row_totals(_x_log_x(samples + models))
    if metric != "chi2" and not on_gpu(models):
        from scipy.spatial.distance import cdist

        return cdist(samples[:, 0], models, "cityblock" if metric == "manhattan" else metric)
    gap = samples - models
    if metric == "manhattan":
        return row_totals(abs(gap))
    gap *= gap
    if metric == "euclidean":
        return row_totals(gap) ** 0.5
    gap /= samples + (models + _TINY)
    return row_totals(gap)


_TINY = 1e-300  # turns 0 log 0 and 0 / 0 into 0, and is lost in any other sum


def _x_log_x(values: Array) -> Array:
    logs = namespace(values).log(values + _TINY)
    logs *= values
    return logs


def _g_parts(histograms: Array) -> tuple[Array, Array]:
    """Each histogram's total, and its own terms of G."""
    total = histograms.sum(1)
    return total, _x_log_x(histograms).sum(1) - _x_log_x(total)


def _g(both: Array, samples: tuple[Array, Array], models: tuple[Array, Array]) -> Array:
    half = samples[1][:, None] + models[1] - (both - _x_log_x(samples[0][:, None] + models[0]))
    return 2 * namespace(half).maximum(half, 0)
