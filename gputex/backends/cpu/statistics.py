"""First-order sums of each tile's values, and of its histogram."""

from collections.abc import Callable

import numpy as np

from gputex.backends.families import PERCENTILES
from gputex.backends.sums import Sums, c_log_c, dot
from gputex.core.slices import batches

_VALUES_AT_ONCE = 2**17


def of_values(pixels: np.ndarray, valid: np.ndarray) -> Sums:
    """``STATISTICS`` of the ``(tiles, ...)`` pixels that count."""
    tiles = len(pixels)
    if tiles == 1 and valid.any():
        values = pixels[valid][None]
        count = np.array([values.size])
    else:  # those that do not count become the greatest, and so sort to the end
        last = np.inf if pixels.dtype.kind == "f" else pixels.max()
        values = np.where(valid, pixels, last).reshape(tiles, -1)
        count = valid.reshape(tiles, -1).sum(1)
    values.sort(axis=1, kind="stable" if values.itemsize == 1 else None)
    return _statistics(
        count,
        lambda ranks: np.take_along_axis(values, ranks, axis=1),
        lambda some: (values[:, some], np.arange(some.start, some.stop) < count[:, None]),
        batches(max(1, count.max()), _VALUES_AT_ONCE // tiles),
    )


def of_levels(counts: np.ndarray, tops: np.ndarray) -> Sums:
    """Return the ``STATISTICS`` and ``HISTOGRAM_SUMS`` of ``(tiles, levels)`` counts.

    A tile has ``tops`` levels.
    """
    levels, count, below = np.arange(1, counts.shape[1] + 1), counts.sum(1), counts.cumsum(1)
    sums = _statistics(
        count,
        lambda ranks: (below[:, None, :] <= ranks[..., None]).sum(2) + 1,
        lambda _: (levels, counts),
        [slice(None)],
    )
    off_centre = abs(levels * count[:, None] - dot(counts, levels)[:, None])
    is_commonest = counts == counts.max(1, keepdims=True)
    # The gradient is between a level's two neighbours, or at an end between it and its one.
    before, after = np.maximum(levels - 1, 1), np.minimum(levels + 1, tops[:, None])
    rises = np.take_along_axis(counts, after - 1, axis=1) - counts[:, before - 1]
    rises = np.where(levels <= tops[:, None], rises / np.maximum(after - before, 1), np.nan)
    return sums | {
        "c_squares": dot(counts.astype(float), counts.astype(float)),
        "c_logs": c_log_c(counts).sum(1),
        "commonest": np.where(is_commonest, off_centre, np.inf).argmin(1) + 1.0,
        "rise": np.nanmax(rises, axis=1),
        "rise_at": np.nanargmax(rises, axis=1) + 1.0,
        "fall": np.nanmin(rises, axis=1),
        "fall_at": np.nanargmin(rises, axis=1) + 1.0,
    }


@np.errstate(invalid="ignore", over="ignore")  # infinite pixels give NaN
def _statistics(
    count: np.ndarray,
    ranked: Callable[[np.ndarray], np.ndarray],
    read: Callable[[slice], tuple[np.ndarray, np.ndarray]],
    parts: list[slice],
) -> Sums:
    """``ranked`` gives sorted values by their places; ``read``, a part's values and their weights.

    Sums are taken about the median, so that a flat tile has no spread at all.
    """
    places, shares = np.divmod(np.maximum(count - 1, 0)[:, None] * PERCENTILES, 100)
    lower, upper = (ranked(each).astype(float) for each in (places, places + (shares > 0)))
    marks = np.where(lower == upper, lower, lower + (upper - lower) * (shares / 100))
    sums = {f"p{share}": marks[:, k] for k, share in enumerate(PERCENTILES)}
    p10, median, p90 = (sums[name][:, None] for name in ("p10", "p50", "p90"))

    def weighted(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, their weights, and those of the values from p10 to p90."""
        values, weights = read(part)
        values, weights = np.where(weights, values, np.float64(0)), weights.astype(float)
        return values, weights, weights * ((values >= p10) & (values <= p90))

    def first(values: np.ndarray, weights: np.ndarray, robust: np.ndarray) -> list[np.ndarray]:
        above = values - median
        plain = [dot(weights, each) for each in (above, abs(above), values * values)]
        return [*plain, robust.sum(1), dot(robust, np.where(robust, above, 0))]

    def second(values: np.ndarray, weights: np.ndarray, robust: np.ndarray) -> list[np.ndarray]:
        away = values - mean[:, None]
        square, off = away * away, np.where(robust, abs(values - robust_mean[:, None]), 0)
        plain = [dot(weights, each) for each in (square, square * away, square * square, abs(away))]
        return [*plain, dot(robust, off)]

    above, from_median, squares, kept, kept_above = np.sum([first(*weighted(p)) for p in parts], 0)
    mean = median[:, 0] + above / np.maximum(count, 1)
    robust_mean = median[:, 0] + kept_above / np.maximum(kept, 1)
    found = np.sum([second(*weighted(part)) for part in parts], 0)
    sums |= dict(zip(("m2", "m3", "m4", "from_mean", "from_robust"), found, strict=True))
    sums |= {"count": count.astype(float), "centre": mean, "squares": squares}
    return sums | {"from_median": from_median, "robust_count": kept}
