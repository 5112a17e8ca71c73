"""Training patches as another photograph of the same texture might show them."""

import numpy as np

from gputex.core.pixels import Pixels
from gputex.learning.common.changes import Blur, EvenNoise, WashOut, changed

_BLUR = 0.8  # pixels
_NOISE = 0.3  # in standard deviations of the texture
_TURNS = 5
_DRIFTING_TURNS = 3


def drifted(patches: Pixels, turns: np.ndarray, rng: np.random.Generator) -> Pixels:
    """Return ``(n, h, w)`` patches that took the drifts in turn. One with gaps stays as it is."""
    values = patches.values.copy()
    whole = np.isfinite(values).all(axis=(1, 2))
    if patches.valid is not None:
        whole &= patches.valid.all(axis=(1, 2))
    if not whole.any() or not (spread := values[whole][:64].std(axis=(1, 2), dtype=float).mean()):
        return patches
    for turn, drift in enumerate([WashOut(spread), Blur(_BLUR), EvenNoise(_NOISE * spread)]):
        chosen = whole & (turns % _TURNS == turn)
        values[chosen] = changed([Pixels(values[chosen])], drift, rng)[0].values
    return Pixels(values, patches.valid)


def is_kept(turns: np.ndarray) -> np.ndarray:
    """Return which of the patches with these turns do not drift."""
    return turns % _TURNS >= _DRIFTING_TURNS
