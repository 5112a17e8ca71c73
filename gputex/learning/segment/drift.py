"""Training patches as another photograph of the same texture might show them."""

import numpy as np
from scipy import ndimage

from gputex.augment import nearest_of_type
from gputex.core.pixels import Pixels

_BLUR = 0.8  # pixels
_STEP = (0.5, 1.0)  # like the noise, in standard deviations of the texture
_NOISE = 0.3


def _washed_out(values: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    """On a few coarse levels, as near black or white, where neighbours often tie."""
    step, start = spread * rng.uniform(*_STEP, (len(values), 1, 1)), values[:, :1, :1]
    return start + step * np.rint((values - start) / step)


def _blurred(values: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    return ndimage.gaussian_filter(values, _BLUR, radius=2, axes=(1, 2))


def _noisy(values: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    return values + _NOISE * spread * rng.standard_normal(values.shape, np.float32)


_DRIFTS = (_washed_out, _blurred, _noisy, None, None)


def drifted(patches: Pixels, turns: np.ndarray, rng: np.random.Generator) -> Pixels:
    """``(n, h, w)`` patches, which take the drifts in turn. One with gaps is left as it is."""
    values = patches.values.copy()
    whole = np.isfinite(values).all(axis=(1, 2))
    if patches.valid is not None:
        whole &= patches.valid.all(axis=(1, 2))
    if not whole.any() or not (spread := values[whole][:64].std(axis=(1, 2), dtype=float).mean()):
        return patches
    for turn, drift in enumerate(_DRIFTS):
        if drift:
            chosen = whole & (turns % len(_DRIFTS) == turn)
            changed = drift(values[chosen].astype(float), spread, rng)
            values[chosen] = nearest_of_type(changed, values.dtype)
    return Pixels(values, patches.valid)


def is_kept(turns: np.ndarray) -> np.ndarray:
    """Which of the patches with these turns do not drift."""
    return np.array([drift is None for drift in _DRIFTS])[turns % len(_DRIFTS)]
