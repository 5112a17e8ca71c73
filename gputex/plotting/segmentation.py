"""The classes of pixels or of tiles, drawn over their image with a legend."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gputex.files.read.overview import Overview
from gputex.plotting.figure import DPI, drawing, shorten
from gputex.plotting.overview import Cells, draw_overview

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ORIGIN = "overlay"
_LEGEND_LINES = 28
_LEAST_INCHES = 7
_OPACITY = 115  # of 255


class Entry(NamedTuple):
    """A class in the legend."""

    name: str
    colour: np.ndarray | None
    """Red, green and blue from 0 to 255, or None for a background that is left as it is."""
    share: float
    note: str = ""


def draw_classes(
    path: Path,
    overview: Overview,
    classes: Cells,
    legend: Sequence[Entry],
    title: str,
    truth: Cells | None = None,
) -> None:
    """Tint the picture by class numbers, which are places in the legend; others are left clear.

    The borders between the values of ``truth`` are drawn as lines.
    """
    from matplotlib import rc_context
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    tints = np.zeros((len(legend) + 1, 4), np.uint8)
    for tint, entry in zip(tints, legend, strict=False):
        if entry.colour is not None:
            tint[:] = *entry.colour, _OPACITY
    shape = overview.pixels.shape[:2]
    inches = max(_LEAST_INCHES, max(shape) / DPI)
    tall, wide = np.multiply(shape, inches / max(shape))
    lines = sum(2 if entry.note else 1 for entry in legend)
    columns, points = math.ceil(lines / _LEGEND_LINES), 5 + 0.6 * inches
    width = wide + 0.9 + 0.28 * points * columns
    height = max(tall, 0.025 * points * lines / columns + 0.5) + 0.8
    with drawing(path, ORIGIN, width, height) as figure, rc_context({"font.size": points}):
        axes = figure.subplots()
        axes.set_title(title)
        draw_overview(axes, overview)
        numbers, rim = _enlarged(classes.values, round(inches * DPI), 5)
        tinted = tints.take(numbers, axis=0, mode="clip")
        tinted[rim & (tinted[..., 3] > 0), 3] = 255  # a tint may be much like the stain under it
        axes.imshow(tinted, extent=classes.extent, interpolation="nearest")
        handles: list[Patch | Line2D] = [
            Patch(facecolor=tuple(tint / 255), edgecolor="grey", label=_label(entry))
            for tint, entry in zip(tints, legend, strict=False)
        ]
        if truth:
            _draw_borders(axes, truth, round(inches * DPI))
            handles.append(Line2D([], [], color="black", label="the truth's outline"))
        figure.legend(handles=handles, loc="outside right center", ncols=columns, frameon=False)


def _label(entry: Entry) -> str:
    return f"{shorten(entry.name, 24)} ({entry.share:.1%})\n{entry.note}".strip()


def _enlarged(labels: np.ndarray, side: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return labels with about so many dots to a side, and their borders as lines so wide."""
    from scipy import ndimage

    zoom = max(1, side // max(labels.shape))
    large = labels.repeat(zoom, axis=0).repeat(zoom, axis=1)
    return large, ndimage.maximum_filter(large, width) != ndimage.minimum_filter(large, width)


def _draw_borders(axes: Axes, labels: Cells, side: int) -> None:
    """Draw black lines with a white rim, on a raster of about the picture's ``side`` in dots."""
    from scipy import ndimage

    _, line = _enlarged(labels.values, side, 2)
    ink = np.zeros((*line.shape, 4), np.uint8)
    ink[ndimage.binary_dilation(line)] = 255, 255, 255, 200
    ink[line] = 0, 0, 0, 255
    axes.imshow(ink, extent=labels.extent)
