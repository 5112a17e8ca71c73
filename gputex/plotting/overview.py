"""An image's own picture with a scale bar, and the grids that are laid over it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gputex.files.read.overview import Overview
from gputex.plotting.thumbnail import display_range

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_BAR = 0.3  # of the picture's width
_UNITS = ((1e6, "m"), (1e3, "mm"), (1, "µm"))


class Cells(NamedTuple):
    """Values on a regular grid. Lengths are in pixels of the full resolution."""

    values: np.ndarray
    step: tuple[float, float]
    """The height and width of a cell."""
    first: tuple[float, float]
    """The y and x of the first cell's centre."""

    @classmethod
    def of_pixels(cls, values: np.ndarray, scale: tuple[float, float], every: int) -> Cells:
        """Return the grid of every n-th pixel of a page whose pixels have this size."""
        return cls(values, (every * scale[0], every * scale[1]), (scale[0] / 2, scale[1] / 2))

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """The left, right, bottom and top edges, as ``imshow`` takes them."""
        top, left = np.subtract(self.first, np.divide(self.step, 2))
        height, width = np.multiply(self.values.shape[:2], self.step)
        return left, left + width, top + height, top


def draw_overview(axes: Axes, overview: Overview) -> None:
    """Draw the picture, and keep the axes to it whatever is drawn afterwards."""
    pixels, (height, width) = overview.pixels, overview.size
    low, high = (0, 255) if overview.is_photograph else display_range(pixels).values()
    light = np.nan_to_num((pixels - low) / (high - low or 1)).clip(0, 1)
    has_data = ~np.isnan(pixels).all(axis=2)
    shown = np.dstack([np.broadcast_to(light, (*has_data.shape, 3)), has_data])
    axes.imshow(np.rint(255 * shown).astype(np.uint8), extent=(0, width, height, 0))
    axes.set_autoscale_on(False)
    if overview.pixel_width:
        _draw_scale_bar(axes, width, overview.pixel_width)


def scale_bar(most: float) -> tuple[float, str]:
    """Return the longest round length within so many micrometres, and its label."""
    power = 10.0 ** math.floor(math.log10(most))
    length = power * max(digit for digit in (1, 2, 5) if digit == 1 or digit * power <= most)
    unit, name = next((pair for pair in _UNITS if length >= pair[0]), _UNITS[-1])
    return length, f"{length / unit:g} {name}"


def _draw_scale_bar(axes: Axes, width: float, pixel_width: float) -> None:
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    length, label = scale_bar(_LONGEST_BAR * width * pixel_width)
    bar = AnchoredSizeBar(
        axes.transData,
        length / pixel_width,
        label,
        "lower left",
        pad=0.4,
        borderpad=0.5,
        sep=4,
        size_vertical=width / 200,
    )
    bar.patch.set(alpha=0.85, edgecolor="none")
    axes.add_artist(bar)
