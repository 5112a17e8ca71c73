"""Finding the images that are copies of one picture.

Between two neighbouring pixels a picture gets brighter or darker. A change of bit depth, window or
gamma may flatten such a step, but cannot reverse it. So copies agree in the steps that both have,
and other pictures agree in about half.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gputex.core.pixels import Pixels
from gputex.core.slices import batches

_STEPS = 1024
_FEWEST_SHARED = 32
_AGREEMENT = 0.95
_PAIRS_AT_ONCE = 1 << 22
_PLACES = np.random.default_rng(0).random(_STEPS)


class Signature(NamedTuple):
    """What a picture shares with its copies."""

    shape: tuple[int, ...]
    signs: np.ndarray
    """-1, 0 or 1 for the steps at fixed places."""
    digest: bytes
    """A hash of all the steps, for a picture so sparse that the fixed places miss them."""


def signature_of(pixels: Pixels, shape: tuple[int, ...]) -> Signature | None:
    """Return the signature of a 2-D part of an image of this shape, or None if it is flat."""
    values = pixels.values if pixels.valid is None else pixels.filled()
    pairs = (values[1:], values[:-1]), (values[:, 1:], values[:, :-1])
    steps = np.concatenate([((a > b).astype(np.int8) - (a < b)).ravel() for a, b in pairs])
    if not steps.any():
        return None
    places = np.unique((_PLACES * len(steps)).astype(int))
    return Signature(shape, steps[places], hashlib.sha256(steps.data).digest())


def copy_pairs(signatures: Sequence[Signature]) -> Iterator[tuple[int, int]]:
    """Yield the numbers of images, all of one shape, that are copies: enough pairs to link all."""
    firsts: dict[bytes, int] = {}
    for number, signature in enumerate(signatures):
        if (first := firsts.setdefault(signature.digest, number)) != number:
            yield first, number
    distinct = list(firsts.values())
    signs = np.array([signatures[number].signs for number in distinct], np.float32)
    has_step = abs(signs)
    for some in batches(len(signs), max(1, _PAIRS_AT_ONCE // len(signs))):
        shared = has_step[some] @ has_step[: some.stop].T
        agreeing = (shared + signs[some] @ signs[: some.stop].T) / 2
        are_copies = (shared >= _FEWEST_SHARED) & (agreeing >= _AGREEMENT * shared)
        for row, column in np.argwhere(np.tril(are_copies, some.start - 1)).tolist():
            yield distinct[column], distinct[some.start + row]
