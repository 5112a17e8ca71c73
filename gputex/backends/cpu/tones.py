"""The sums of a neighbourhood grey tone difference matrix."""

import numpy as np

from gputex.backends.sums import Sums, dot
from gputex.core.slices import batches

_CELLS_AT_ONCE = 2**16


def tone_sums(n: np.ndarray, s: np.ndarray) -> Sums:
    """``TONE_SUMS`` of ``(tiles, levels)`` counts and summed differences."""
    used = np.flatnonzero(n.any(0))
    n, s, i = n[:, used], s[:, used], used + 1.0
    is_present, count = n > 0, n.sum(1)
    present, away = is_present.sum(1), np.square(i - (dot(n, i) / np.maximum(count, 1))[:, None])
    # In sorted order, each product is added for those before it, and taken for those after.
    ranks = np.arange(len(i)) - (len(i) - present[:, None])
    gaps = 2 * dot(np.sort(i * n, axis=1), 2.0 * ranks - present[:, None] + 1)
    mixed, apart = np.empty(len(n)), abs(i[:, None] - i)
    endless = np.where(is_present, n, np.inf)  # so that an absent level adds nothing
    for some in batches(len(n), _CELLS_AT_ONCE // max(apart.size, 1)):
        shares = apart / (endless[some, :, None] + endless[some, None, :])
        mixed[some] = 2 * np.einsum("tij,ti->t", shares, n[some] * s[some])
    return {
        "count": count,
        "present": present.astype(float),
        "s": s.sum(1),
        "ns": dot(n, s),
        "spread": dot(n, away),
        "present_spread": dot(is_present, away),
        "gaps": gaps,
        "mixed": mixed,
    }
