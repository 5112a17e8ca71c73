"""Results as one self-contained HTML page beside its tables and figures, or as a summary."""

from base64 import b64encode
from pathlib import Path

from gputex.experiments import latex
from gputex.experiments.claims import RULES, Claim, Verdict
from gputex.experiments.figures import Picture
from gputex.experiments.findings import Findings
from gputex.experiments.layout import Layout, heading, new_labels
from gputex.experiments.measurements import AVERAGE, Key, Table
from gputex.files.write import seal
from gputex.files.write.ownership import claim
from gputex.files.write.table_writer import write_table

ORIGIN = "report"

_Files = tuple[Table | Picture, Path, Path]
"""A part, its CSV or PNG file, and its LaTeX or PDF file."""


def claim_page(name: str, folder: Path, overwrite: bool) -> Path:
    """The path of an experiment's HTML page, if it can be written without losing anything."""
    return claim(folder / f"{name}_report.html", ORIGIN, overwrite)


def save(results: Findings, folder: Path, overwrite: bool) -> Path:
    """Write every file, each named for the experiment, so that several can share a folder."""
    page = claim_page(results.name, folder, overwrite)
    files: list[_Files] = []
    for part in results.parts:
        endings = ("csv", "tex") if isinstance(part, Table) else ("png", "pdf")
        names = [f"{results.name}_{part.name}.{ending}" for ending in endings]
        plain, for_print = (claim(folder / name, ORIGIN, overwrite) for name in names)
        files.append((part, plain, for_print))
    for part, plain, for_print in files:
        if isinstance(part, Table):
            write_table(part.to_arrow(), plain, ORIGIN)
            text = latex.table_text(part, f"tab:{for_print.stem.replace('_', '-')}")
            _write_text(for_print, f"{text}% {seal.BLANK}\n")
        else:
            part.save(plain, for_print, ORIGIN)
    _write_text(page, _page(results, files))
    return page


def summary(results: Findings) -> str:
    facts, tables = results.facts, results.measurements
    lines = [
        f"{results.title}: seed {facts['Seed']}, {facts['Device']}, {facts['Time to measure']}"
    ]
    for table in (tables[name] for name in results.headlines if name in tables):
        lines += ["", heading(table), *_text_table(table)]
        if table.comparisons:
            lines.append("  * beyond the noise, by a paired test")
    if results.claims:
        lines += ["", *(line for each in results.claims for line in _claim_lines(each))]
        lines += ["", results.tally()]
    if results.remarks:
        lines += ["", *results.remarks]
    return "\n".join(lines)


def _write_text(path: Path, text: str) -> None:
    with seal.sealed_write(path, ORIGIN) as draft:
        draft.write_text(text, "utf-8", "backslashreplace")


def _page(results: Findings, files: list[_Files]) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda path: b64encode(path.read_bytes()).decode()
    templates.globals.update(layout_of=Layout.of, heading=heading, new_labels=new_labels)
    return templates.get_template("report.html").render(
        results=results, files=files, rules=RULES, average=AVERAGE, seal=seal.BLANK
    )


def _claim_lines(judged: Claim) -> list[str]:
    if judged.verdict is not Verdict.SOME:
        return [f"{judged.verdict:>17}  {judged.text}"]
    under = [f"{'':21}{reading}" for reading in judged.holds_under]
    return [f"{'holds under some':>17}  {judged.text}", *under]


def _text_table(table: Table) -> list[str]:
    layout = Layout.of(table)
    grid = [[*layout.down, *layout.columns]]
    above: Key = ()
    for labels, cells in layout.rows:
        texts = [c.mean + c.star + (c.paper and f" (paper {c.paper})") for c in cells]
        grid.append([*new_labels(labels, above), *texts])
        above = labels
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in grid]
