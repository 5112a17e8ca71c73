"""An evaluation's confusion matrix and mistakes."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputex.plotting.figure import DPI, drawing, sheet, shorten
from gputex.plotting.thumbnail import Thumbnail, display_range

ORIGIN = "evaluation"
_NUMBERED_CLASSES = 30
_NAMED_CLASSES = 100
_PANEL_INCHES = 1.9
_CAPTION_POINTS = 8


class Mistake(NamedTuple):
    """A misclassified sample."""

    rank: int
    """The place on the sheet."""
    pixels: np.ndarray
    true: str
    predicted: str
    image: str
    details: Sequence[str]
    """The last lines of its caption."""


def draw_confusion(path: Path, confusion: np.ndarray, classes: Sequence[str]) -> None:
    """Draw ``(true class, predicted class)`` counts."""
    names, accuracy = [shorten(name, 24) for name in classes], confusion.trace() / confusion.sum()
    shares = 100 * confusion / confusion.sum(axis=1, keepdims=True)
    side = min(3 + 0.35 * len(names), 16)
    with drawing(path, ORIGIN, side + 1, side) as figure:
        axes = figure.subplots()
        drawn = axes.imshow(shares, "Blues", vmin=0, vmax=100)
        figure.colorbar(drawn, axes.inset_axes((1.03, 0, 0.04, 1)), label="% of the true class")
        title = f"{accuracy:.1%} of {confusion.sum():,} held-out samples are right"
        axes.set(xlabel="predicted", ylabel="true", title=title)
        if len(names) <= _NAMED_CLASSES:
            axes.set_xticks(
                range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor"
            )
            axes.set_yticks(range(len(names)), names)
        if len(names) <= _NUMBERED_CLASSES:
            for y, x in np.argwhere(confusion):
                ink = "black" if y == x else "firebrick"
                colour = "white" if shares[y, x] > 55 else ink
                axes.text(x, y, confusion[y, x], ha="center", va="center", color=colour, size=8)


def draw_mistakes(path: Path, title: str, count: int, mistakes: Iterable[Mistake]) -> None:
    """Draw so many samples on one sheet. They may come in any order."""
    with sheet(path, ORIGIN, count, title, _PANEL_INCHES, 2.4) as panels:
        for mistake in mistakes:
            small = Thumbnail(mistake.pixels.shape, 400, mistake.pixels.dtype)
            small.add(0, 0, mistake.pixels)
            lines = [
                f"{shorten(mistake.true, 14)} → {shorten(mistake.predicted, 14)}",
                shorten(mistake.image.removeprefix(f"{mistake.true}/"), 28),
                *mistake.details,
            ]
            panels[mistake.rank].imshow(small.pixels, "gray", **display_range(small.pixels))
            caption = panels[mistake.rank].set_title("\n".join(lines), fontsize=_CAPTION_POINTS)
            room = 0.9 * _PANEL_INCHES * DPI / caption.get_window_extent().width
            caption.set_fontsize(_CAPTION_POINTS * min(1, room))
