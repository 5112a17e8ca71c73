"""The warnings about images that are unlike those that a model learnt from."""

from collections.abc import Iterable, Sequence

import numpy as np

from gputex.backends import backend_of
from gputex.core.arrays import Array, to_host
from gputex.core.colours import TINTS
from gputex.core.some import first_few
from gputex.learning.common.tiles import Tiles
from gputex.texture.ranges import Range

_FAR_OUTSIDE = 0.25
"""The share of an image's pixels that may lie outside the values trained on."""
_NAMED = 20


def far_outside(shares: dict[str, float], trained: Iterable[Range | None]) -> list[str]:
    """Return the warning, if any, from the share of each image that lies outside these ranges."""
    images = [f"{name} ({share:.0%})" for name, share in shares.items() if share > _FAR_OUTSIDE]
    if not images:
        return []
    spans = ", ".join(f"{low:.7g} to {high:.7g}" for low, high in filter(None, trained))
    return [
        f"The model depends on grey levels, and learnt from values of {spans}. Much of these "
        f"images lies outside that, so their classes may be wrong: {first_few(images, _NAMED)}."
    ]


def without_colour(images: list[str]) -> list[str]:
    """Return the warning, if any, of grey images that were given to a model of colour."""
    if not images:
        return []
    return [
        "The model uses colour. These images show none, so their classes may be wrong: "
        f"{first_few(images, _NAMED)}."
    ]


class Cautions:
    """Gathers what there is to warn of in some numbered images, a stack of tiles at a time."""

    def __init__(
        self, numbers: Sequence[int], trained: Sequence[Range | None], uses_colour: bool
    ) -> None:
        self.numbers, self.trained, self.uses_colour = numbers, trained, uses_colour
        self.counted, self.outside, self.coloured = np.zeros((3, len(numbers)))

    def add(self, images: np.ndarray, tiles: Tiles, keep: Range | None) -> None:
        """Take the tiles of these images: their channels and then, with colour, their tints."""
        for pixels, ends in zip(tiles, self.trained, strict=False):
            if ends:
                with backend_of(pixels.values) as own, np.errstate(over="ignore"):
                    values, valid, _ = pixels.keeping(keep)
                    counts = own.xp.isfinite(values) & (True if valid is None else valid)
                    beyond = counts & ((values < ends[0]) | (values > ends[1]))
                    np.add.at(self.counted, images, _count_in_each(counts))
                    np.add.at(self.outside, images, _count_in_each(beyond))
        if self.uses_colour:
            for tint in tiles[-len(TINTS) :]:
                np.add.at(self.coloured, images, _count_in_each(abs(tint.values - 0.5) > 0))

    def texts(self) -> list[str]:
        """Return the warnings."""
        shares = self.outside / self.counted.clip(1)
        named = {self._name(k): shares[k] for k in np.flatnonzero(shares).tolist()}
        grey = np.flatnonzero(self.coloured == 0).tolist() if self.uses_colour else []
        return far_outside(named, self.trained) + without_colour(list(map(self._name, grey)))

    def _name(self, place: int) -> str:
        return f"image {self.numbers[place]}"


def _count_in_each(flags: Array) -> np.ndarray:
    return to_host(flags.sum(axis=tuple(range(1, flags.ndim))))
