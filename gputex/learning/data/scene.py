"""An image file as a segmenter reads it."""

from typing import Self

from gputex.core.colours import TINTS
from gputex.files.read.raster import Raster
from gputex.pipeline.plan import Plan
from gputex.pipeline.source import Source


class FileScene(Raster):
    """A raster that is a ``Scene``."""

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
