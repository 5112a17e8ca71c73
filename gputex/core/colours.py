"""Channels that are worked out from the red, green and blue of each pixel."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from gputex.core.pixels import Pixels

Channel = int | str | None
"""A number, a name in the file, a colour or a stain. None is the grey values."""
Derive = Callable[[Sequence[np.ndarray], float], np.ndarray]
"""Takes the three colours, and the value of white."""

# How much each stain absorbs of each colour: Ruifrok and Johnston, Anal Quant Cytol Histol, 2001.
_ABSORPTION = ((0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78))
_DARKEST = 1e-6  # of white; as in scikit-image, it also sets the unit of density


def _stain(stain: int, colours: Sequence[np.ndarray], white: float) -> np.ndarray:
    """The float32 amount of a stain, by colour deconvolution."""
    amount = np.zeros(colours[0].shape, np.float32)
    for colour, weight in zip(colours, np.linalg.inv(_ABSORPTION)[:, stain], strict=True):
        if colour.dtype.kind == "u" and colour.itemsize <= 2:
            amount += _density_table(colour.dtype, white, weight).take(colour)
        elif np.any(colour > 2 * white):
            raise ValueError("has colours far above 1, but for stains floats must run from 0 to 1.")
        else:
            amount += weight * _density(colour, white)
    return np.maximum(amount, 0, out=amount)


def _density(light: np.ndarray, white: float) -> np.ndarray:
    return np.log(np.maximum(light / white, _DARKEST)) / np.log(_DARKEST)


@cache
def _density_table(dtype: np.dtype, white: float, weight: float) -> np.ndarray:
    return (weight * _density(np.arange(256**dtype.itemsize), white)).astype(np.float32)


def _tint(colour: int, colours: Sequence[np.ndarray], _white: float) -> np.ndarray:
    """One colour's float32 share of itself and green: from 0 to 1, and a half for grey or black."""
    own, green = (colours[k].astype(np.float32) for k in (colour, 1))
    total = 2 * (abs(own) + abs(green))
    total[total == 0] = 1
    with np.errstate(invalid="ignore"):  # infinite colours become NaN
        return 0.5 + (own - green) / total


TINTS = ("redness", "blueness")
"""The colour without the brightness, at any exposure and bit depth. Grey images have them too."""
STAINS = ("hematoxylin", "eosin", "dab")
DERIVED: dict[str, Derive] = {
    "redness": partial(_tint, 0),
    "blueness": partial(_tint, 2),
    **{name: partial(_stain, number) for number, name in enumerate(STAINS)},
}


def with_one_mask(colours: Sequence[Pixels]) -> list[Pixels]:
    """Return the colours with the mask of what is mixed from them: data in one colour is enough."""
    masks = [colour.valid for colour in colours if colour.valid is not None]
    valid = np.logical_or.reduce(masks) if len(masks) == len(colours) else None
    return [Pixels(colour.values, valid) for colour in colours]


def derive(name: str, colours: Sequence[Pixels], white: float = 1) -> Pixels:
    """Return a tint or a stain, from red, green and blue. Only stains depend on ``white``."""
    values = DERIVED[name]([colour.values for colour in colours], white)
    return Pixels(values, with_one_mask(colours)[0].valid)


@cache
def derived_type(name: str, dtype: np.dtype) -> np.dtype:
    """The type of a derived channel's pixels, for colours of this type."""
    return DERIVED[name]([np.ones((1, 1), dtype)] * 3, white_of(dtype)).dtype


def white_of(dtype: np.dtype) -> int:
    """The value of white, where nothing says otherwise."""
    return 1 if dtype.kind in "bf" else int(np.iinfo(dtype).max)
