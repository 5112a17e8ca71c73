"""Figures as PNG files, and as PDF."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gputex.files.write.ownership import SOFTWARE
from gputex.files.write.seal import BLANK, sealed_write

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ft2font import FT2Font

DPI = 110
_PRINT_DPI = 300
_FONT = "DejaVu Sans"  # comes with Matplotlib, but lacks the scripts of East Asia
_WIDER_FONTS = ("Noto Sans CJK", "Arial Unicode", "Microsoft YaHei", "Malgun Gothic", "WenQuanYi")


@contextmanager
def drawing(
    path: Path, origin: str, width: float, height: float, pdf: Path | None = None
) -> Iterator[Figure]:
    """A figure of so many inches, saved as a PNG when the block ends, and also to ``pdf``.

    Text is never read as mathematics.
    """
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False, "font.size": 9, "font.family": list(_fonts())}):
        figure = Figure((width, height), dpi=DPI, layout="constrained")
        yield figure
        with sealed_write(path, origin) as draft:
            figure.savefig(
                draft, format="png", bbox_inches="tight", metadata={"Software": SOFTWARE}
            )
        if pdf:
            figure.set_layout_engine("none")  # the PNG has settled it
            metadata = {"Creator": SOFTWARE, "CreationDate": None, "Keywords": BLANK}
            # TrueType fonts, since many publishers refuse Matplotlib's default, Type 3.
            with rc_context({"pdf.fonttype": 42}), sealed_write(pdf, origin) as draft:
                figure.savefig(
                    draft, format="pdf", dpi=_PRINT_DPI, bbox_inches="tight", metadata=metadata
                )


@contextmanager
def sheet(
    path: Path, origin: str, count: int, title: str, width: float, height: float
) -> Iterator[list[Axes]]:
    """``count`` bare panels of so many inches, in a grid that is a little wider than tall."""
    columns = max(1, min(count, math.ceil(math.sqrt(1.3 * count * height / width))))
    rows = math.ceil(count / columns)
    with drawing(path, origin, max(columns * width, 5), rows * height + 0.4) as figure:
        figure.suptitle(title, fontsize=11)
        panels = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
        for panel in panels:
            panel.set_axis_off()
        yield panels


def shorten(text: str, most: int) -> str:
    r"""A user's text on one line, with its middle left out if it is too long.

    A character that no font has is spelled out, as in ``\u6728``: as boxes, names look alike.
    """
    fonts = _fonts().values()
    text = "".join(
        letter if any(font.get_char_index(ord(letter)) for font in fonts) else ascii(letter)[1:-1]
        for letter in " ".join(text.split())
    )
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - (most + 1) // 2 :]}"


@cache
def _fonts() -> dict[str, FT2Font]:
    """The usual font, and then the first of each wider kind that is installed, by name."""
    from matplotlib.font_manager import FontProperties, findfont, get_font, get_font_names

    installed = sorted(get_font_names())
    wider = [[name for name in installed if name.startswith(kind)][:1] for kind in _WIDER_FONTS]
    names = [_FONT, *(name for found in wider for name in found)]
    return {name: get_font(findfont(FontProperties(family=[name]))) for name in names}
