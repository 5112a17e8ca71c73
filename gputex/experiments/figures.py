"""The pictures in the experiments' reports. Each is drawn only when it is saved."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gputex.experiments.measurements import Table
from gputex.plotting.figure import drawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH = 9.0
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000"]
_THIN = {"elinewidth": 1}


@dataclass
class Picture:
    name: str
    title: str
    draw: Callable[[Figure], None]

    def save(self, path: Path, origin: str) -> None:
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
        with rc_context(style), drawing(path, origin, WIDTH, 3.8) as figure:  # type: ignore[arg-type]
            self.draw(figure)


def bars(
    table: Table, x: str, series: str, unit: str, panels: str = "", **labels: str
) -> Callable[[Figure], None]:
    """Grouped bars with their spread, and a diamond at each value that the paper printed."""

    def draw(figure: Figure) -> None:
        groups, names = table.labels(x), table.labels(series)
        width = 0.8 / len(names)
        titles = table.labels(panels) if panels else [""]
        plots = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
        for axes, title in zip(plots, titles, strict=True):
            for i, name in enumerate(names):
                row = [{**labels, panels: title, series: name, x: group} for group in groups]
                at = np.arange(len(groups)) + (i - (len(names) - 1) / 2) * width
                means, errors = _points(table, row)
                drawn = axes.bar(at, means, width, yerr=errors, label=name, error_kw=_THIN)
                printed = np.array([table.printed(**cell) for cell in row], float)
                if np.isfinite(printed).any():
                    axes.plot(at, printed, "kD", markerfacecolor=drawn[0].get_facecolor())
                    axes.plot([], "kD", markerfacecolor="w", label="paper")
            ticks = [group.replace("Multilayer", "Multilayer\n") for group in groups]
            axes.set_xticks(range(len(groups)), ticks)
            axes.set(xlabel=x, title=f"{panels}: {title}" if panels else "")
        plots[0].set_ylim(bottom=0)
        _finish(figure, plots, unit)

    return draw


def curves(sweeps: Mapping[str, Table]) -> Callable[[Figure], None]:
    """Accuracy against strength, given each panel's table by the name of its x axis."""

    def draw(figure: Figure) -> None:
        plots = figure.subplots(1, len(sweeps), sharey=True, squeeze=False)[0]
        for axes, (label, table) in zip(plots, sweeps.items(), strict=True):
            series, x = table.keys
            steps = table.labels(x)
            for name, marker in zip(table.labels(series), cycle("os^vDP")):
                means, errors = _points(table, [{series: name, x: step} for step in steps])
                axes.errorbar(steps, means, errors, marker=marker, markersize=4, label=name)
            axes.set(xlabel=label, title=table.name.capitalize(), ylim=(0, 102))
        _finish(figure, plots, "accuracy (%)")

    return draw


def gallery(images: Mapping[str, np.ndarray], columns: int) -> Callable[[Figure], None]:
    """Thumbnails with their names."""

    def draw(figure: Figure) -> None:
        rows = -(-len(images) // columns)
        figure.set_figheight(rows * (WIDTH / columns + 0.25))
        for place, (name, image) in enumerate(images.items(), 1):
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

        figure.set_figheight(5)
        colours = ListedColormap(["#eef1f4", "#f6c667"])
        rows = figure.subplots(2, len(before))
        for plots, grids, title in zip(rows, (before, after), ("original", change), strict=True):
            for column, (axes, (name, grid)) in enumerate(zip(plots, grids.items(), strict=True)):
                changed = (grid != before[name]) & (column > 0)
                axes.pcolormesh(changed, cmap=colours, vmin=0, vmax=1, edgecolors="w")
                for (y, x), value in np.ndenumerate(grid):
                    axes.text(x + 0.5, y + 0.5, f"{value:g}", ha="center", va="center")
                axes.set(title=f"{name}, {title}", aspect=1)
                axes.invert_yaxis()
                axes.set_axis_off()

    return draw


def _show(axes: Axes, image: np.ndarray, title: str) -> None:
    axes.imshow(image, cmap="gray", vmin=0, vmax=255)
    axes.set_title(title)
    axes.set_axis_off()


def _points(table: Table, row: Sequence[dict[str, str]]) -> tuple[list[float], list[float]]:
    runs = [table.measured(**cell) for cell in row]
    return [values.mean() for values in runs], [
        values.std(ddof=1) if len(values) > 1 else 0 for values in runs
    ]


def _finish(figure: Figure, plots: Sequence[Axes], unit: str) -> None:
    for axes in plots:
        axes.grid(axis="y")
    plots[0].set_ylabel(unit)
    handles, names = plots[0].get_legend_handles_labels()
    entries = dict(sorted(zip(names, handles, strict=True), key=lambda entry: entry[0] == "paper"))
    columns = max(1, min(len(entries), 90 // (max(map(len, entries)) + 8)))
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)
