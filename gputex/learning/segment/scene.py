"""What a segmenter reads of an image: the chosen channels and then, for colour, the two tints."""

from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from gputex.core.pixels import Pixels

Planes = Sequence[Pixels]
"""The pixels of each channel and tint, all of one shape."""


class Scene(Protocol):
    """An image of any size, which is read a part at a time."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def channels(self) -> Sequence[object]: ...

    @property
    def offers_tints(self) -> bool:
        """Whether the image is in colour, and no channel was chosen."""

    def with_tints(self) -> Self:
        """Return the image with its two tints after its channels."""

    def mirrored(self, top: int, left: int, height: int, width: int) -> Planes:
        """Return a rectangle that may pass the image's edges, where the image is mirrored."""

    def squares(self, corners: np.ndarray, side: int) -> Planes:
        """Return ``(n, side, side)`` squares at ``(n, 2)`` corners, mirrored past the edges."""
