"""An image as a segmenter reads it, and its classes a piece at a time."""

import math
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from gputex.core.colours import TINTS
from gputex.core.slices import batches
from gputex.files.read import ImageError
from gputex.files.read.raster import Raster
from gputex.learning.segment.adaptation import prepared
from gputex.learning.segment.patches import PATCH
from gputex.learning.segment.segmenter import Segmenter
from gputex.pipeline.plan import Plan
from gputex.pipeline.source import Source

PIECE = 1024
"""The side of the pieces that an image is segmented in: a multiple of ``rasters.TILE``."""
NO_DATA = 255
"""The class number of a pixel that holds no data."""


class PageScene(Raster):
    """A raster, of a file or of an array, that is a ``Scene``."""

    @classmethod
    def of(cls, plan: Plan, source: Source) -> Self:
        """Return the planned channels of a file that holds one picture, within its mask."""
        raster = plan.raster_of(source)
        return cls(raster.page, raster.channels)

    @property
    def offers_tints(self) -> bool:
        return self.page.is_colour and tuple(self.channels) == (None,)

    def with_tints(self) -> Self:
        return type(self)(self.page, (*self.channels, *TINTS))

    def check_size(self) -> None:
        """Refuse an image that is smaller than a patch."""
        height, width = self.shape
        if min(height, width) < PATCH:
            reason = f"is {width}×{height}, too small to segment; it needs {PATCH}×{PATCH} pixels."
            raise ImageError(self.page.path, reason)

    def bands(
        self, segmenter: Segmenter, smoothing: float, device: str, done: Callable[[int], object]
    ) -> Iterator[np.ndarray]:
        """Return bands of class numbers, ``PIECE`` rows tall. ``done`` hears of each piece's size.

        An image that does not suit the segmenter is refused at once, before any band is asked for.
        """
        check_smoothing(smoothing)
        self.check_size()
        if segmenter.codebook.reads_tints and not self.page.is_colour:
            reason = "has no colour, which is needed to tell the classes apart"
            raise ImageError(self.page.path, f"{reason}; or learn them with `channel='grey'`.")
        voter, scene = prepared(segmenter, self, device)

        def piece(rows: slice, columns: slice) -> np.ndarray:
            found = voter.classify(scene, rows, columns, smoothing, device)
            if (valid := scene.read(rows, columns)[0].valid) is not None:
                found[~valid] = NO_DATA
            done(found.size)
            return found

        height, width = self.shape
        return (
            np.hstack([piece(rows, columns) for columns in batches(width, PIECE)])
            for rows in batches(height, PIECE)
        )


def check_smoothing(smoothing: float) -> None:
    if not 0 < smoothing < math.inf:
        raise ValueError(f"smoothing must be a number above 0, not {smoothing}.")
