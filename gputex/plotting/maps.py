"""A contact sheet of a map."""

import math
from pathlib import Path

import numpy as np

from gputex.files.read.overview import Overview
from gputex.plotting.figure import DPI, sheet, shorten
from gputex.plotting.overview import Cells, draw_overview
from gputex.plotting.thumbnail import display_range

ORIGIN = "map sheet"
_SHEET_INCHES = 14
_PANEL_INCHES = (4, 9)
_OPACITY_ON_SLIDES = 0.7


def panel_side(bands: int) -> int:
    """Return the longer side, in dots, of each panel on a sheet of so many bands."""
    return round(DPI * np.clip(_SHEET_INCHES / math.sqrt(1 + bands), *_PANEL_INCHES))


def draw_bands(
    path: Path, overview: Overview, bands: Cells, names: list[str], title: str, is_slide: bool
) -> None:
    """Draw the image, and then each band over it with its own colour bar.

    A slide shows through its bands. Any other image shows only where they have no data.
    """
    inches = panel_side(len(names)) / DPI
    tall, wide = inches * np.divide(overview.size, max(overview.size)).clip(0.4)
    with sheet(path, ORIGIN, 1 + len(names), title, wide + 0.9, tall + 0.3) as panels:
        for panel in panels:
            draw_overview(panel, overview)
        for band, (panel, name) in enumerate(zip(panels[1:], names, strict=True)):
            values, alpha = bands.values[..., band], _OPACITY_ON_SLIDES if is_slide else 1
            limits = display_range(values)
            drawn = panel.imshow(values, "viridis", extent=bands.extent, alpha=alpha, **limits)
            panel.set_title(shorten(name, 44), fontsize=11)
            panel.figure.colorbar(drawn, panel.inset_axes((1.02, 0, 0.04, 1)))
