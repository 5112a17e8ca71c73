"""A table as LaTeX, to be put in a paper with ``\\input``."""

import re
import unicodedata

from gputex.core.slices import batches
from gputex.experiments.layout import Cell, Layout, Row, new_labels
from gputex.experiments.measurements import Table

_LINES_A_PAGE = 28
_SPECIAL = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    # As text, these come out as bitmaps in a plain installation.
    "×": r"$\times$",
    "±": r"$\pm$",
    "°": r"$^\circ$",
    "µ": r"$\mu$",
    # At the start of a row, these would be read as options of the line break before it.
    "[": "{[}",
    "*": "{*}",
}
_LIGATURE = re.compile(r"([-',])(?=\1)")
_IN_EVERY_FONT = re.compile("(?![ÐðÞþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų])[ -~À-ž°±µ§–—‘’“”]")
"""The characters that pdfLaTeX can set with no package."""
# A table that is wider than the text shrinks to fit.
_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def escaped(text: str) -> str:
    """Return LaTeX that prints this text.

    A character that pdfLaTeX lacks is printed as itself by XeLaTeX and LuaLaTeX, and else as its
    code, such as U+6728.
    """

    def letter_of(letter: str) -> str:
        if _IN_EVERY_FONT.fullmatch(letter):
            return _SPECIAL.get(letter, letter)
        code = f"U+{ord(letter):04X}"
        return (
            rf"\ifdefined\Umathchar {letter}\else {code}\fi{{}}" if letter.isprintable() else code
        )

    plain = unicodedata.normalize("NFC", " ".join(text.split()))
    return _LIGATURE.sub(r"\1{}", "".join(map(letter_of, plain)))


def table_text(table: Table, label: str) -> str:
    """Return a float for the table, or one for each page of a long table."""
    layout = Layout.of(table)
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    most = _LINES_A_PAGE // 2 if table.paper else _LINES_A_PAGE
    for page, some in enumerate(batches(len(layout.rows), most)):
        if page:
            caption = rf"\caption[]{{{escaped(table.title)}, continued.}}"
        else:
            caption = rf"\caption[{{{escaped(table.title)}}}]{{{_caption(table)}}}\label{{{label}}}"
        lines += [r"\begin{table}[htbp]", r"\centering", caption, r"\smallskip\small", _FIT]
        lines += _tabular(layout, layout.rows[some])
        lines += ["}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _caption(table: Table) -> str:
    sentences = [f"{table.title}.", table.method]
    repeats = max(map(len, table.runs.values()))
    if repeats > 1 and not table.comparisons:
        sentences.append(f"Values are means ± standard deviations over {repeats} repeats.")
    if table.paper:
        sentences.append("Those that the original paper printed are beneath them, in brackets.")
    return escaped(" ".join(sentences))


def _tabular(layout: Layout, rows: list[Row]) -> list[str]:
    down, across = len(layout.down), len(layout.columns)
    lines = [
        rf"\begin{{tabular}}{{{'l' * down}{'r' * across}}}",
        r"\toprule",
        _line([*[""] * down, rf"\multicolumn{{{across}}}{{c}}{{{escaped(layout.across)}}}"]),
        rf"\cmidrule(l){{{down + 1}-{down + across}}}",
        _line([escaped(text) for text in [*layout.down, *layout.columns]]),
        r"\midrule",
    ]
    above: tuple[str, ...] = ()
    for labels, cells in rows:
        if above and labels[:-1] != above[:-1]:
            lines.append(r"\addlinespace")
        lines.append(_line([*map(escaped, new_labels(labels, above)), *map(_cell_text, cells)]))
        if any(cell.paper for cell in cells):
            printed = [cell.paper and f"({cell.paper})" for cell in cells]
            lines.append(_line([*[""] * down, *printed]))
        above = labels
    return [*lines, r"\bottomrule", r"\end{tabular}%"]


def _cell_text(cell: Cell) -> str:
    if not cell.mean:
        return "--"
    text = cell.mean
    if cell.spread:
        text += rf" \pm {cell.spread}"
    if cell.p:
        text += "^{*}" if cell.star else r"\phantom{^{*}}"
    return f"${text}$"


def _line(texts: list[str]) -> str:
    return " & ".join(texts) + r" \\"
