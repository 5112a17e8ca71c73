"""Classes drawn over their image, with a legend."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from gputex.plotting.figure import DPI, drawing, shorten
from gputex.plotting.thumbnail import Thumbnail, display_range

if TYPE_CHECKING:
    from gputex.learning.segmentation import Segmentation

ORIGIN = "overlay"
_LEGEND_ROWS = 28


def draw_overlay(
    result: Segmentation, small: Thumbnail, palette: np.ndarray, shape: tuple[int, int]
) -> None:
    from matplotlib.patches import Patch

    grey, values = small.pixels[..., 0], small.pixels[..., 1].astype(np.uint8)
    inches = max(6, max(grey.shape) / DPI) / max(grey.shape)
    columns = math.ceil(len(result.classes) / _LEGEND_ROWS)
    width = grey.shape[1] * inches + 0.7 + 2.3 * columns
    height = max(grey.shape[0] * inches, 0.22 * len(result.classes) / columns + 0.5) + 0.7
    with drawing(result.overlay, ORIGIN, width, height) as figure:
        axes = figure.subplots()
        extent = (0, shape[1], shape[0], 0)
        axes.imshow(grey, "gray", extent=extent, **display_range(grey))
        tint = np.dstack([palette[values], np.where(np.isnan(grey), 0, 140).astype(np.uint8)])
        axes.imshow(tint, extent=extent, interpolation="nearest")
        if result.score:
            axes.set_title(f"{result.score.accuracy:.1%} of pixels agree with the ground truth")
        entries = [
            Patch(color=palette[value] / 255, label=f"{value}: {shorten(name, 20)} ({share:.1%})")
            for value, name, share in zip(result.values, result.classes, result.shares, strict=True)
        ]
        figure.legend(handles=entries, loc="outside right center", ncols=columns, frameon=False)
