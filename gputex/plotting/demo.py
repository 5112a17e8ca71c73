"""The demo's picture: tiles, their labels and their spectra."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gputex.patterns import OLTP
from gputex.plotting.colours import label_colours
from gputex.plotting.figure import drawing
from gputex.texture.counts import encode

PATTERN = OLTP()
ORIGIN = "demo"


def draw_spectra(
    picture: Path, tiles: Mapping[str, np.ndarray], spectra: Mapping[str, list[float]]
) -> None:
    """A column for each texture, by its name."""
    colours = label_colours(PATTERN.size) / 255
    colours[-1] = 0.85  # grey for the label that is shared by all rings that are not optimal
    with drawing(picture, ORIGIN, 8.6, 4.5) as figure:
        figure.suptitle("Synthetic textures and their optimized local ternary patterns (OLTP)")
        panels = figure.subplots(3, len(tiles), sharey="row", height_ratios=(1, 1, 0.75))
        for (name, tile), (top, middle, bottom) in zip(tiles.items(), panels.T, strict=True):
            labels = encode(tile, PATTERN, border="reflect", device="cpu")
            top.imshow(tile, cmap="gray", vmin=0, vmax=255)
            top.set(title=name, xticks=[], yticks=[])
            middle.imshow(colours[labels])
            middle.set(xticks=[], yticks=[])
            bottom.bar(range(PATTERN.size), spectra[name], width=0.9, color=colours)
            bottom.set(xlabel="label", xticks=[0, 12, 24], yscale="log", ylim=(1e-3, 1))
            bottom.set_yticks([0.01, 0.1, 1], ["1%", "10%", "100%"])
            bottom.minorticks_off()
            bottom.spines[["top", "right"]].set_visible(False)
        for panel, title in zip(panels[:, 0], ("a tile", "its labels", "spectrum"), strict=True):
            panel.set_ylabel(title)
