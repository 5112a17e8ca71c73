"""Small views of images of any size."""

import math
from typing import Any

import numpy as np


class Thumbnail:
    """Every n-th pixel of an image that arrives in rectangles, at most ``side`` to a side."""

    def __init__(self, shape: tuple[int, ...], side: int, dtype: Any) -> None:
        self.step = math.ceil(max(shape[:2]) / side)
        self.pixels = np.zeros((*(math.ceil(n / self.step) for n in shape[:2]), *shape[2:]), dtype)

    def add(self, top: int, left: int, values: np.ndarray) -> None:
        step = self.step
        kept = values[-top % step :: step, -left % step :: step]
        y, x = math.ceil(top / step), math.ceil(left / step)
        with np.errstate(over="ignore"):
            self.pixels[y : y + kept.shape[0], x : x + kept.shape[1]] = kept


def display_range(values: np.ndarray) -> dict[str, Any]:
    """Limits for ``imshow`` that a few extreme or missing pixels do not spoil."""
    known = values[np.isfinite(values)].astype(float)
    low, high = np.percentile(known, (1, 99)) if known.size else (0, 1)
    return {"vmin": low, "vmax": high}
