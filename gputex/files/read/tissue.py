"""Telling the tissue on a slide from the glass, in a small copy of it."""

import numpy as np

from gputex.core.colours import white_of
from gputex.files.read.page import Page, windows_of
from gputex.files.read.views import Shrunk

SIDE = 1024
"""About how long a copy is enough."""
_CLEAR = 0.9  # glass lets through at least this much of the light, in every colour
_BLACK = 0.08  # of white: where the scanner did not look
_GLOW = 0.1  # of the way from a dark background to the brightest tissue


def find_tissue(small: Page) -> Page:
    """A page that is True on tissue, at the scale of a low level or less."""
    from scipy import ndimage

    if (factor := max(small.shape) // (2 * SIDE) + 1) > 1:
        small = Shrunk(small, (factor, factor))
    channels = small.read_channels(range(small.channels))
    values = np.nan_to_num(np.array([pixels.values for pixels in channels], np.float32))
    if small.kind == "rgb":
        tissue = _absorbs(values[:3], small.white or white_of(small.dtype))
    elif small.channels == 1 and _has_bright_frame(values[0]):
        tissue = _absorbs(values, 0)
    else:
        tissue = np.logical_or.reduce([_glows(plane) for plane in values])
    for pixels in channels:
        tissue &= True if pixels.valid is None else pixels.valid
    # Gaps of a pixel or two are filled, and then specks of that size are dropped.
    tissue = ndimage.grey_opening(ndimage.grey_closing(tissue, 3), 3)
    return Page(tissue.shape, [windows_of(lambda: tissue)], tissue.dtype, scale=small.scale)


def _absorbs(colours: np.ndarray, white: float) -> np.ndarray:
    """Find tissue in bright field. The brightest pixels are glass, unless they are stained."""
    least, most = colours.min(axis=0), colours.max(axis=0)
    glass = np.percentile(least, 98)
    if np.median(most[least >= glass]) * _CLEAR > glass:
        glass = white
    return (least < _CLEAR * glass) & (most > _BLACK * glass)


def _glows(plane: np.ndarray) -> np.ndarray:
    """Find tissue in fluorescence. It must stand clear of the background's noise."""
    floor, low, high = np.percentile(plane, (1, 10, 99.5))
    return plane > low + max(_GLOW * (high - low), 5 * (low - floor))


def _has_bright_frame(plane: np.ndarray) -> bool:
    frame = np.concatenate([plane[[0, -1]].ravel(), plane[:, [0, -1]].ravel()])
    return bool(np.median(frame) > plane.mean())
