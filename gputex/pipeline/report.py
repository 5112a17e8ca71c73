"""What a run tells its caller, and the user."""

import logging
import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from gputex.core.errors import ReportWarning
from gputex.texture.ranges import Range

_SHOWN = 10


@dataclass
class Report:
    """What a run did."""

    images: int = 0
    """How many were found, including the unchanged and the failed."""
    unchanged: int = 0
    rows: int = 0
    failures: list[tuple[str, str]] = field(default_factory=list)
    """The name of each file that gave no rows, and the reason."""
    passed_over: Counter[str] = field(default_factory=Counter)
    gray_ranges: tuple[Range | None, ...] = ()
    """The grey range of each channel, if the run had to choose them."""
    key: str | None = None
    """The column by which the rows of the metadata found their images."""
    warnings: list[str] = field(default_factory=list)
    """All that a user should read besides the failures."""
    device: str = "cpu"
    seconds: float = 0.0
    errors_table: Path | None = None

    def warn(self) -> None:
        """Issue it all as one Python warning, at the caller's caller."""
        lines = list(self.warnings)
        if self.failures:
            lines.append(f"{len(self.failures):,} of {self.images:,} images gave no rows.")
            lines += [f"{name}: {reason}" for name, reason in self.failures[:_SHOWN]]
        if len(self.failures) > _SHOWN:
            lines.append("gputex.pipeline.collect returns them all.")
        if lines:
            warnings.warn("\n".join(lines), ReportWarning, stacklevel=3)


def say(text: str) -> None:
    """Tell the user now. Unless logging is set up otherwise, it goes to standard error."""
    logging.getLogger("gputex").warning(text)
