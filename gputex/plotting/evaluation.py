"""An evaluation's confusion matrix and mistakes."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gputex.plotting.figure import drawing, sheet, shorten
from gputex.plotting.thumbnail import Thumbnail, display_range

if TYPE_CHECKING:
    from gputex.learning.data.dataset import Dataset
    from gputex.learning.evaluation import Evaluation, Trial

ORIGIN = "evaluation"
_SHOWN = 48
_NUMBERED_CLASSES = 30
_NAMED_CLASSES = 100


def draw_confusion(path: Path, evaluation: Evaluation) -> None:
    best, names = evaluation.trials[0], [shorten(name, 24) for name in evaluation.data.classes]
    shares = 100 * best.confusion / best.confusion.sum(axis=1, keepdims=True)
    side = min(3 + 0.35 * len(names), 16)
    with drawing(path, ORIGIN, side + 1, side) as figure:
        axes = figure.subplots()
        drawn = axes.imshow(shares, "Blues", vmin=0, vmax=100)
        figure.colorbar(drawn, axes.inset_axes((1.03, 0, 0.04, 1)), label="% of the true class")
        title = f"{best.accuracy:.1%} of {best.confusion.sum():,} held-out samples are right"
        axes.set(xlabel="predicted", ylabel="true", title=title)
        if len(names) <= _NAMED_CLASSES:
            axes.set_xticks(
                range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor"
            )
            axes.set_yticks(range(len(names)), names)
        for y, x in np.argwhere(best.confusion) if len(names) <= _NUMBERED_CLASSES else ():
            colour = "white" if shares[y, x] > 55 else "black" if y == x else "firebrick"
            axes.text(x, y, best.confusion[y, x], ha="center", va="center", color=colour, size=8)


def draw_mistakes(path: Path, data: Dataset, best: Trial, wrong: np.ndarray) -> None:
    """In the first channel."""
    shown = wrong[:_SHOWN]
    title = f"{len(wrong):,} of {len(data):,} samples were misclassified (true → predicted)"
    if len(wrong) > len(shown):
        title += f"; these are the {len(shown)} most confident"
    with sheet(path, ORIGIN, len(shown), title, 1.9, 2.2) as panels:
        panel_of = dict(zip(shown.tolist(), panels, strict=True))
        for rows, [tiles] in data.stacks(shown, data.columns.channels[:1]) if len(shown) else ():
            for row, tile in zip(rows.tolist(), tiles.filled(), strict=True):
                if data.has("object") and not data.tile:  # without the empty margin
                    ys, xs = np.nonzero(~np.isnan(tile))
                    tile = tile[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1]
                small = Thumbnail(tile.shape, 400, tile.dtype)
                small.add(0, 0, tile)
                true, said = (data.classes[k[row]] for k in (data.labels, best.predicted))
                _, y, x = data.places[row]
                place = f"y {y}, x {x}; " * bool(data.tile)
                place += f"object {data.keys['object'][row]}; " if data.has("object") else ""
                lines = [
                    f"{shorten(true, 14)} → {shorten(said, 14)}",
                    shorten(data.names[data.images[row]].removeprefix(f"{true}/"), 28),
                    f"{place}{best.confidence[row]:.0%} sure",
                ]
                panel_of[row].imshow(small.pixels, "gray", **display_range(small.pixels))
                panel_of[row].set_title("\n".join(lines), fontsize=8)
