"""A number that a picture shares with its copies, in whatever format and bit depth."""

import hashlib

import numpy as np

from gputex.core.pixels import is_8_bit, to_gray
from gputex.files.read import Page

MODULUS = 2**56
_WIDENINGS = (1, 257, 256, 1 / 255)
"""The factors by which programs turn 8-bit values into 16-bit or float ones."""


def fingerprint(tiles: np.ndarray) -> int:
    """Made from where the tiles get brighter, which no rescaling of grey levels changes."""
    rises = tiles[:, 1:] > tiles[:, :-1], tiles[:, :, 1:] > tiles[:, :, :-1]
    packed = np.hstack([np.packbits(each.reshape(len(tiles), -1), axis=1) for each in rises])
    digests = (hashlib.blake2b(row.data, digest_size=7).digest() for row in packed)
    return sum(map(int.from_bytes, digests)) % MODULUS


def narrowed_grey(page: Page, window: tuple[slice, slice]) -> np.ndarray | None:
    """The 8-bit grey values, if these are 8-bit colours in a deeper type.

    Their own grey is rounded more finely, and so has rises that the original's lacks.
    """
    if page.channels == 1 or is_8_bit(page.dtype):
        return None
    colours = np.dstack([each.values for each in page.read_channels(range(3), *window)])
    for factor in _WIDENINGS:
        scaled = colours / np.float32(factor)
        if (abs(scaled - np.rint(scaled).clip(0, 255)) < 1e-3).all():
            return to_gray(np.rint(scaled).astype(np.uint8), -1)
    return None
