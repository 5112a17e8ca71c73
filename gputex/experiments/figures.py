"""The pictures in the experiments' reports. Each is drawn only when it is saved."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice, product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gputex.experiments.claims import reading_text
from gputex.experiments.measurements import Table, spread
from gputex.plotting.figure import drawing, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH = 9.0
_HEIGHT = 3.8
_MOST_GROUPS = 16
"""With more groups of bars, only the last is drawn, which is their average."""
_MOST_PICTURES = 42
_LONGEST_NAME = 20
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000"]
_THIN = {"elinewidth": 1}


@dataclass
class Picture:
    name: str
    title: str
    draw: Callable[[Figure], None]

    def save(self, png: Path, pdf: Path, origin: str) -> None:
        from matplotlib import rc_context, rcsetup

        style = {
            "axes.prop_cycle": rcsetup.cycler(color=_COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.axisbelow": True,
            "axes.titlesize": 10,
            "grid.color": "0.9",
            "legend.frameon": False,
        }
        with rc_context(style), drawing(png, origin, WIDTH, _HEIGHT, pdf) as figure:  # type: ignore[arg-type]
            self.draw(figure)


def bars(table: Table, x: str, series: str, unit: str, **labels: str) -> Callable[[Figure], None]:
    """Grouped bars with their spread, in a panel for each reading. Diamonds are the paper's.

    ``labels`` chooses one label of each other key.
    """

    def draw(figure: Figure) -> None:
        panels, names = _by_reading(table.where(**labels)), table.labels(series)
        columns = min(2, len(panels))
        figure.set_figheight(_HEIGHT * (1 if len(panels) <= columns else 1.6))
        plots = figure.subplots(len(panels) // columns, columns, sharey=True, squeeze=False)
        for axes, (title, own) in zip(plots.flat, panels.items(), strict=True):
            groups, width = own.labels(x), 0.8 / len(names)
            groups = groups if len(groups) <= _MOST_GROUPS else groups[-1:]
            for i, name in enumerate(names):
                row = [{series: name, x: group} for group in groups]
                at = np.arange(len(groups)) + (i - (len(names) - 1) / 2) * width
                means, errors = _points(own, row)
                drawn = axes.bar(at, means, width, yerr=errors, label=name, error_kw=_THIN)
                printed = np.array([own.printed(**cell) for cell in row], float)
                if np.isfinite(printed).any():
                    axes.plot(at, printed, "kD", markerfacecolor=drawn[0].get_facecolor())
                    axes.plot([], "kD", markerfacecolor="w", label="paper")
            ticks = [shorten(group, _LONGEST_NAME) for group in groups]
            is_crowded = len(ticks) * max(map(len, ticks)) * columns > 90
            slant = {"rotation": 30, "ha": "right"} if is_crowded else {}
            axes.set_xticks(range(len(groups)), ticks, **slant)
            axes.set(xlabel=x, title=title)
        plots[0, 0].set_ylim(bottom=0)
        _finish(figure, plots, unit)

    return draw


def curves(sweeps: Mapping[str, Table]) -> Callable[[Figure], None]:
    """Accuracy against strength, given each sweep's table by the name of its x axis.

    Each reading has a row of panels.
    """

    def draw(figure: Figure) -> None:
        panels = [_by_reading(table) for table in sweeps.values()]
        rows = len(panels[0])
        figure.set_figheight(_HEIGHT * (1 if rows == 1 else 1.6))
        plots = figure.subplots(rows, len(sweeps), sharey=True, squeeze=False)
        tables = [own for by_reading in panels for own in by_reading.values()]
        names = dict.fromkeys(name for own in tables for name in own.labels(own.keys[0]))
        for column, label, by_reading in zip(plots.T, sweeps, panels, strict=True):
            for axes, (reading, table) in zip(column, by_reading.items(), strict=True):
                series, x = table.keys
                steps = table.labels(x)
                for name, marker in zip(names, cycle("os^vDP")):
                    means, errors = _points(table, [{series: name, x: step} for step in steps])
                    axes.errorbar(steps, means, errors, marker=marker, markersize=4, label=name)
                title = ", ".join(filter(None, [table.name.capitalize(), reading]))
                axes.set(xlabel=label, title=title, ylim=(0, 102))
        _finish(figure, plots, "accuracy (%)")

    return draw


def gallery(images: Mapping[str, np.ndarray], columns: int) -> Callable[[Figure], None]:
    """Thumbnails with their names; of very many, the first."""

    def draw(figure: Figure) -> None:
        shown = list(islice(images.items(), _MOST_PICTURES))
        rows = -(-len(shown) // columns)
        figure.set_figheight(rows * (WIDTH / columns + 0.25))
        for place, (name, image) in enumerate(shown, 1):
            _show(figure.add_subplot(rows, columns, place), image, name)

    return draw


def spectra(images: Mapping[str, np.ndarray], table: Table) -> Callable[[Figure], None]:
    """Each image above its histogram."""

    def draw(figure: Figure) -> None:
        figure.set_figheight(4.8)
        above, below = figure.subplots(2, len(images), sharey="row", squeeze=False)
        for top, bottom, (name, image) in zip(above, below, images.items(), strict=True):
            _show(top, image, name)
            shares = [
                table.measured(label=label, texture=name)[0] for label in table.labels("label")
            ]
            bottom.bar(range(len(shares)), shares)
            bottom.set(xlabel="OLTP label", xticks=range(0, len(shares), 6))
        below[0].set_ylabel("pixels (%)")

    return draw


def label_grids(
    before: Mapping[str, np.ndarray], after: Mapping[str, np.ndarray], change: str
) -> Callable[[Figure], None]:
    """Small grids of numbers, pixels first, before and after a change. Changed labels stand out."""

    def draw(figure: Figure) -> None:
        from matplotlib.colors import ListedColormap

        figure.set_size_inches(max(WIDTH, 2 * len(before)), 5)
        colours = ListedColormap(["#eef1f4", "#f6c667"])
        rows = figure.subplots(2, len(before))
        for plots, grids, title in zip(rows, (before, after), ("original", change), strict=True):
            for column, (axes, (name, grid)) in enumerate(zip(plots, grids.items(), strict=True)):
                changed = (grid != before[name]) & (column > 0)
                axes.pcolormesh(changed, cmap=colours, vmin=0, vmax=1, edgecolors="w")
                for (y, x), value in np.ndenumerate(grid):
                    text = f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
                    size = 9 if len(text) < 4 else 6
                    axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", size=size)
                axes.set(title=f"{shorten(name, _LONGEST_NAME)}\n{title}", aspect=1)
                axes.invert_yaxis()
                axes.set_axis_off()

    return draw


def _show(axes: Axes, image: np.ndarray, title: str) -> None:
    low, high = (0, 255) if image.dtype == np.uint8 else (None, None)
    axes.imshow(image, cmap="gray", vmin=low, vmax=high)
    axes.set_title(shorten(title, _LONGEST_NAME), fontsize=9)
    axes.set_axis_off()


def _by_reading(table: Table) -> dict[str, Table]:
    """Return the table's cells under each reading that was measured, by that reading's text."""
    found = product(*map(table.labels, table.readings))
    readings = [dict(zip(table.readings, labels, strict=True)) for labels in found]
    return {reading_text(reading): table.where(**reading) for reading in readings}


def _points(table: Table, row: Sequence[dict[str, str]]) -> tuple[list[float], list[float]]:
    """Return the cells' means and spreads. A cell that was not measured is NaN, and not drawn."""
    runs = [table.runs.get(table.key(**cell), [np.nan]) for cell in row]
    return [float(np.mean(each)) for each in runs], [spread(each) or 0 for each in runs]


def _finish(figure: Figure, plots: np.ndarray, unit: str) -> None:
    for axes in plots.flat:
        axes.grid(axis="y")
    for axes in plots[:, 0]:
        axes.set_ylabel(unit)
    handles, names = plots[0, 0].get_legend_handles_labels()
    entries = dict(sorted(zip(names, handles, strict=True), key=lambda entry: entry[0] == "paper"))
    columns = max(1, min(len(entries), 90 // (max(map(len, entries)) + 8)))
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)
