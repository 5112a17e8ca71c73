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
    if small.kind == "rgb" or (values.shape[0] == 3 and _is_bright(values, small.dtype)):
        tissue = _absorbs(values[:3], small.white or white_of(small.dtype))
    elif small.channels == 1 and _frame_level(values[0]) > values.mean():
        tissue = _absorbs(values, 0)
    else:
        is_scanned = np.abs(values).max(axis=0) > 0
        tissue = np.logical_or.reduce([_differs(plane, is_scanned) for plane in values])
    for pixels in channels:
        tissue &= True if pixels.valid is None else pixels.valid
    # Gaps of a pixel or two are filled, and then specks of that size are dropped.
    tissue = ndimage.grey_opening(ndimage.grey_closing(tissue, 3), 3)
    return Page(tissue.shape, [windows_of(lambda: tissue)], tissue.dtype, scale=small.scale)


def _is_bright(planes: np.ndarray, dtype: np.dtype) -> bool:
    """Whether 8-bit planes are as bright as colour in bright field, which files seldom declare."""
    brightest = planes.max(axis=0)
    return dtype == np.uint8 and (brightest > 127).sum() > (brightest > 0).sum() / 2


def _differs(plane: np.ndarray, is_scanned: np.ndarray) -> np.ndarray:
    """Find tissue in one of several channels, on the side on which it leaves the background."""
    if not is_scanned.any():
        return is_scanned
    background = _frame_level(plane)
    darkest, brightest = np.percentile(plane[is_scanned], (0.1, 99.9))
    if background - darkest > 2 * (brightest - background):
        return _absorbs(plane[None], 0)
    return _glows(plane)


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


def _frame_level(plane: np.ndarray) -> float:
    """Return the median along the edges, which are mostly background."""
    return float(np.median(np.concatenate([plane[[0, -1]].ravel(), plane[:, [0, -1]].ravel()])))
