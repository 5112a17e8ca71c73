"""A contact sheet of a map."""

from pathlib import Path

import numpy as np

from gputex.plotting.figure import sheet, shorten
from gputex.plotting.thumbnail import display_range

ORIGIN = "map sheet"


def draw_bands(path: Path, bands: np.ndarray, names: list[str], title: str) -> None:
    """The image, then each band with its own scale. ``names`` has one for each of these."""
    tall = float(np.clip(bands.shape[0] / bands.shape[1], 0.4, 2))
    with sheet(path, ORIGIN, bands.shape[2], title, 2.9, 2.2 * tall + 0.3) as panels:
        for band, (panel, name) in enumerate(zip(panels, names, strict=True)):
            values = bands[..., band]
            drawn = panel.imshow(values, "viridis" if band else "gray", **display_range(values))
            panel.set_title(shorten(name, 36), fontsize=9)
            panel.figure.colorbar(drawn, panel.inset_axes((1.03, 0, 0.05, 1)))
