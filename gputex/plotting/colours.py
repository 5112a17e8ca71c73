"""Colours for looking at label images."""

import colorsys

import numpy as np

_GOLDEN = (5**0.5 - 1) / 2
_MOST_COLOURS = 6561
_SHADES = ((0.65, 0.95), (0.85, 0.65), (0.35, 0.85))  # saturation and value, in turn


def label_colours(count: int) -> np.ndarray:
    """A (count, 3) uint8 palette in which close labels look far apart, whatever ``count`` is."""
    colours = [
        colorsys.hsv_to_rgb((0.58 + label * _GOLDEN) % 1, *_SHADES[label // 5 % len(_SHADES)])
        for label in range(count)
    ]
    return np.rint(255 * np.array(colours).reshape(count, 3)).astype(np.uint8)


def colour_labels(labels: np.ndarray, count: int) -> np.ndarray:
    """Labels (..., H, W) as RGB (..., H, W, 3). Any label of ``count`` or more is black."""
    if count > _MOST_COLOURS:  # no eye tells more apart, so they repeat
        labels = np.where(labels < count, labels % _MOST_COLOURS, _MOST_COLOURS)
        count = _MOST_COLOURS
    palette = np.vstack([label_colours(count), np.zeros((1, 3), np.uint8)])
    return palette.take(labels, axis=0, mode="clip")
