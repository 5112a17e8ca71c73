"""The methods that an experiment compares: the paper's, and a user's own."""

from collections.abc import Mapping

import numpy as np

from gputex.descriptors import Feature, Features, parse_features
from gputex.texture.channel_ranges import zero_of
from gputex.texture.ranges import gray_range
from gputex.texture.vectors import features


def one_feature(text: str) -> Feature:
    """Return the feature that a line of the choices names."""
    first, *others = parse_features(text)
    if others:
        raise ValueError(f"the choices name one feature on each line, not {text!r}.")
    return first


def own_methods(chosen: Features | None) -> dict[str, Feature]:
    """Return a user's features by their text, which in lower case is never a paper's name."""
    return {} if chosen is None else {str(each): each for each in parse_features(chosen)}


def methods_text(methods: Mapping[str, Feature]) -> str:
    """Return what each name stands for, where that is not the name itself."""
    return ", ".join(f"{name} is {each}" for name, each in methods.items() if name != str(each))


def fits(feature: Feature, side: int) -> bool:
    """Whether a square of this side leaves the feature at least 2×2 pixels to count."""
    return side >= 2 * feature.reach + 2


def prepared(methods: Mapping[str, Feature], pictures: np.ndarray, tile: int) -> dict[str, Feature]:
    """Return the methods with one grey range and zero for all the pictures, where they need them.

    A method that cannot describe these tiles is refused now, before the work starts.
    """
    ready, ends = {}, gray_range(pictures)
    for name, feature in methods.items():
        if not fits(feature, tile):
            side = 2 * feature.reach + 2
            raise ValueError(
                f"{name} needs tiles of at least {side}×{side}, and these are {tile}×{tile}; use "
                "a smaller feature, or on your own classes a larger `tile=`."
            )
        if feature.lacks_range(pictures.dtype):
            feature = feature.with_range(ends)
        feature = feature.with_zero(zero_of(ends))
        feature.check(pictures.dtype)
        ready[name] = feature
    return ready


def describe(tiles: np.ndarray, feature: Feature, device: str) -> np.ndarray:
    """Return the ``(tiles, columns)`` features of ``(tiles, H, W)``."""
    return defined(features(tiles[:, None], feature, device=device)[:, 0])


def defined(values: np.ndarray) -> np.ndarray:
    """Return the values with 0 for any that is undefined, such as a flat tile's skewness."""
    return np.nan_to_num(values, copy=False, posinf=0, neginf=0)
