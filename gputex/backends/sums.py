"""The short list of sums that a backend reduces a co-occurrence matrix to.

With s = i + j and d = abs(i - j), and c a count:

===================================  ==========================================================
``pairs``                            the number of pairs
``s1``; ``s2``, ``s3``, ``s4``       Σ s; Σ (s - mean s)**k, over the pairs
``x1``, ``x2``, ``y2``               the same of i and j, for matrices that are not symmetric
``d1``, ``d2``, ``d_idm``, ...       Σ weight(d) over the pairs: see :func:`difference_weights`
``s_logs``, ``d_logs``               Σ c log2 c over the histogram of s, of d
``x_logs``, ``y_logs``               the same over the matrix's row sums, and column sums
``c_logs``, ``c_squares``, ``c_max`` Σ c log2 c, Σ c², and max c over the matrix's cells
``c_singular``                       see :func:`second_singular`
===================================  ==========================================================

The last three rows see each pair of a symmetric matrix twice, as the matrix does. No sum goes
through BLAS, whose rounding depends on a row's place in the batch.
"""

from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache, partial

import numpy as np

from gputex.backends.cells import Cells, marginal
from gputex.core.arrays import Array, namespace, on_gpu, to_host

Sums = dict[str, Array]
FinishedSums = Mapping[str, Array]
"""Sums that are only read from here on."""
TABLED = 2**18
"""Counts below this take c log2 c from a table."""


@lru_cache(maxsize=64)
def difference_weights(levels: int) -> dict[str, np.ndarray]:
    """The weight of each difference, for each of the sums that are linear in their histogram."""
    d = np.arange(levels, dtype=np.float64)
    return {
        "d1": d,
        "d2": d**2,
        "d_idm": 1 / (1 + d**2),
        "d_inverse": 1 / (1 + d),
        **_normalized_weights(d / levels),
        "d_inverse_square": (d > 0) / np.maximum(d, 1) ** 2,
    }


def _normalized_weights(shares: np.ndarray) -> dict[str, np.ndarray]:
    return {"d_idm_normalized": 1 / (1 + shares**2), "d_inverse_normalized": 1 / (1 + shares)}


KERNEL_SUMS = (
    *("pairs", "s1", "s2", "s3", "s4"),
    *("s_logs", "d_logs", "x_logs", "c_logs", "c_squares", "c_max"),
    *difference_weights(1),
)
"""The sums of a symmetric matrix, in the order that the kernels write them."""


def second_singular(counts: np.ndarray, cells: Cells) -> np.ndarray:
    """The second singular value of each matrix, once it is divided by the roots of its margins.

    That of a matrix with one row or column is 1, as its correlation is.
    """
    found, (rows, columns) = np.ones(len(counts)), cells.labels.T
    for k, each in enumerate(counts):
        matrix = np.zeros((cells.levels, cells.levels))
        matrix[rows, columns] = each
        matrix = matrix + matrix.T if cells.symmetric else matrix
        matrix = matrix[matrix.any(1)][:, matrix.any(0)]
        if min(matrix.shape) > 1:
            scaled = matrix / np.sqrt(np.outer(matrix.sum(1), matrix.sum(0)))
            found[k] = min(np.linalg.svd(scaled, compute_uv=False)[1], 1)
    return found


def c_log_c(counts: Array, most: float = np.inf) -> Array:
    """c log2 c of each count, and 0 of 0. ``most`` is a bound on integer counts."""
    if most < TABLED and not on_gpu(counts):
        return log_table(int(most).bit_length()).take(counts, mode="wrap")
    return counts * namespace(counts).log2(counts + (counts == 0), dtype=np.float64)


@cache
def log_table(bits: int) -> np.ndarray:
    """c log2 c of every count of so many bits."""
    return c_log_c(np.arange(2**bits))


def of_counts(
    counts: Array,
    cells: Cells,
    wanted: Collection[str],
    most: float = np.inf,
    spans: np.ndarray | None = None,
) -> Sums:
    """Return the wanted sums of ``(matrices, cells)`` counts. ``most`` bounds a matrix's pairs.

    ``spans`` are the matrices' own numbers of levels, if they differ from that of the cells.
    """
    sums = of_marginals(lambda kind: marginal(cells, kind).sum(counts), cells, wanted, most, spans)
    return sums | of_cells(counts, cells, wanted, most, partial(_total_logs, most=most))


def _total_logs(counts: Array, most: float) -> Array:
    """Return each row's Σ c log2 c, rounded in the same way however many rows there are."""
    logs = c_log_c(counts, most)
    if len(logs) == 1 and not on_gpu(logs):  # NumPy adds up a lone long row in another order
        return row_totals(logs.repeat(2, axis=0))[:1]
    return row_totals(logs)


def of_cells(
    counts: Array,
    cells: Cells,
    wanted: Collection[str],
    most: float,
    total_logs: Callable[[Array], Array],
) -> Sums:
    """Return the wanted sums that no marginal gives. ``total_logs`` gives each row's Σ c log2 c."""
    sums: Sums = {}
    diagonal = cells.diagonal(counts)
    if "c_logs" in wanted:
        sums["c_logs"] = total_logs(counts)
        if cells.symmetric:
            sums["c_logs"] = 2 * (sums["c_logs"] + diagonal.sum(1))
    if "c_squares" in wanted:
        sums["c_squares"] = _squares(counts, most)
        if cells.symmetric:
            sums["c_squares"] = 2 * (sums["c_squares"] + _squares(diagonal, most))
    if "c_max" in wanted:
        sums["c_max"] = counts.max(1)
        if cells.symmetric:
            sums["c_max"] = namespace(counts).maximum(sums["c_max"], 2 * diagonal.max(1))
    if "c_singular" in wanted:
        sums["c_singular"] = namespace(counts).asarray(second_singular(to_host(counts), cells))
    return sums


def of_marginals(
    histogram: Callable[[str], Array],
    cells: Cells,
    wanted: Collection[str],
    most: float,
    spans: np.ndarray | None = None,
) -> Sums:
    """The wanted sums that need only ``histogram(kind)``, of shape ``(matrices, bins)``."""
    sums: Sums = {}
    cheapest = "d" if cells.symmetric else "x"  # any marginal gives the number of pairs
    for kind in sorted({name[0] for name in wanted} & set("dsxy")) or cheapest:
        counts = histogram(kind)
        xp = namespace(counts)
        if "pairs" not in sums:
            sums["pairs"] = row_totals(counts) / (2 if kind in "xy" and cells.symmetric else 1)
        if f"{kind}_logs" in wanted:
            sums[f"{kind}_logs"] = row_totals(c_log_c(counts, 2 * most))
        counts = counts.astype(np.float64)
        if kind == "d":
            weighing = difference_weights(cells.levels)
            if spans is not None:
                weighing = weighing | _normalized_weights(weighing["d1"] / spans[:, None])
            for name, weights in weighing.items():
                if name in wanted:
                    sums[name] = dot(counts, xp.asarray(weights))
        elif top := max((k for k in range(1, 5) if f"{kind}{k}" in wanted), default=0):
            values = xp.arange(counts.shape[1], dtype=np.float64)
            sums[f"{kind}1"] = dot(counts, values)
            away = values - (sums[f"{kind}1"] / (sums["pairs"] + (sums["pairs"] == 0)))[:, None]
            for power in range(2, top + 1):
                counts *= away
                sums[f"{kind}{power}"] = dot(counts, away)
    return sums


def _squares(counts: Array, most: float) -> Array:
    """Return each row's sum of squares, in a type that holds four times as much."""
    if most >= 2**14:
        counts = counts.astype(np.int64 if most < 2**30 else np.float64, copy=False)
    return dot(counts, counts)


def row_totals(counts: Array) -> Array:
    """The sums along the last axis, which must fit the counts' type. Quick for short rows."""
    if not on_gpu(counts):
        return np.einsum("...i->...", counts)
    # CuPy gives a whole block of threads to each contiguous row, however short.
    return (counts[..., ::-1] if counts.shape[-1] < 128 else counts).sum(-1)


def fractions(counts: Array, parts: int = 1, out: Array | None = None) -> Array:
    """Counts as fractions that sum to ``1 / parts`` on the last axis; NaN if they are all 0."""
    xp, total = namespace(counts), row_totals(counts)[..., None]
    return xp.divide(counts, xp.where(total > 0, total * float(parts), np.nan), out=out)


def dot(rows: Array, other: Array) -> Array:
    """The dot product of each row with ``other``, or with its own row of it."""
    if on_gpu(rows):
        return row_totals(rows * other)
    return np.einsum("ij,ij->i" if other.ndim == 2 else "ij,j->i", rows, other)
