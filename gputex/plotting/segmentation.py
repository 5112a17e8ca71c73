"""Classes drawn over their image, with a legend."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gputex.plotting.figure import DPI, drawing, shorten
from gputex.plotting.thumbnail import Thumbnail, display_range

ORIGIN = "overlay"
_LEGEND_ROWS = 28


def draw_overlay(
    path: Path,
    small: Thumbnail,
    palette: np.ndarray,
    shape: tuple[int, int],
    legend: Sequence[tuple[int, str, float]],
    accuracy: float | None,
) -> None:
    """Draw a thumbnail of grey and class values. The legend has values, names and shares."""
    from matplotlib.patches import Patch

    grey, values = small.pixels[..., 0], small.pixels[..., 1].astype(np.uint8)
    inches = max(6, max(grey.shape) / DPI) / max(grey.shape)
    columns = math.ceil(len(legend) / _LEGEND_ROWS)
    width = grey.shape[1] * inches + 0.7 + 2.3 * columns
    height = max(grey.shape[0] * inches, 0.22 * len(legend) / columns + 0.5) + 0.7
    with drawing(path, ORIGIN, width, height) as figure:
        axes = figure.subplots()
        extent = (0, shape[1], shape[0], 0)
        axes.imshow(grey, "gray", extent=extent, **display_range(grey))
        tint = np.dstack([palette[values], np.where(np.isnan(grey), 0, 140).astype(np.uint8)])
        axes.imshow(tint, extent=extent, interpolation="nearest")
        if accuracy is not None:
            axes.set_title(f"{accuracy:.1%} of pixels agree with the ground truth")
        entries = [
            Patch(color=palette[value] / 255, label=f"{value}: {shorten(name, 20)} ({share:.1%})")
            for value, name, share in legend
        ]
        figure.legend(handles=entries, loc="outside right center", ncols=columns, frameon=False)
