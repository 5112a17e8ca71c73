import base64
import csv
import re
from html import unescape

import pytest
from PIL import Image

from gputex.cli import main
from gputex.experiments import figures
from gputex.experiments.claims import judge, reaches
from gputex.experiments.measurements import Table
from gputex.experiments.results import Results, Run


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["reproduce", *map(str, arguments), "--device", "cpu"])
    return stop.value.code, *capsys.readouterr()


@pytest.mark.parametrize(
    ("paper", "tables", "numbers"),
    [
        ("oltp", "table3 table4 table4_confusion table5 table6 table7 speed", "3 4 6 8 9 10"),
        ("ulbpm", "table1 table2 table3 table4 averages rotation speed", "4 5 6"),
    ],
)
def test_without_data_the_report_is_whole_and_compares_nothing(
    paper, tables, numbers, tmp_path, capsys, few_samples
):
    (tmp_path / "quick.toml").write_text("steps.repeats = 1")
    status, out, _ = run(capsys, paper, "-o", tmp_path, "--choices", tmp_path / "quick.toml")
    page = (tmp_path / f"{paper}_report.html").read_text("utf-8")
    assert status == 0
    assert "synthetic" in out and "synthetic" in page and "steps.repeats = 1" in page
    assert "(paper" not in out and 'class="paper"' not in page and "Which claims" not in page
    for name in tables.split():
        header = (tmp_path / f"{paper}_{name}.csv").read_text("utf-8").splitlines()[0]
        assert "measured" in header and "paper" not in header
        assert r"\toprule" in (tmp_path / f"{paper}_{name}.tex").read_text("utf-8")
    for number in numbers.split():
        path = tmp_path / f"{paper}_fig{number}.png"
        with Image.open(path) as picture:
            assert picture.convert("L").getextrema() == (0, 255)
        assert base64.b64encode(path.read_bytes()).decode() in page
        assert path.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    assert set(re.findall(r'(?:src|href)="(\w*)', page)) == {"data"}


def test_values_stand_beside_the_papers_and_users_text_stays_text(tmp_path):
    name = "<b>$wool</b> & é"
    table = Table("rates", "Rates", "How.", ("texture", "method"), paper={(name, "A"): 97.77})
    for value in (80.0, 82.0, 84.0):
        table.add([value, 1.5], [name], "AB")
    claims = judge(
        {"A is good.": lambda rates: [reaches(rates, name, texture=name, method="A")]},
        {"rates": table},
    )
    results = Results("x", "Title", [table], Run(7, "cpu").facts(), [name], ("rates",), claims)

    page = results.save(tmp_path).read_text("utf-8")
    text = " ".join(unescape(re.sub("<[^>]*>", " ", page)).split())
    assert f"{name} 82.0 ± 2.0 97.77 1.5 ± 0.0" in text
    assert f"fails A is good. {name}: 82.0, paper 97.77" in text
    assert "Seed 7 Device CPU" in text
    assert "82.0 (paper 97.77)" in results.summary()
    with (tmp_path / "x_rates.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file)) == [
            ["texture", "method", "measured", "sd", "repeats", "paper"],
            [name, "A", "82", "2", "3", "97.77"],
            [name, "B", "1.5", "0", "3", ""],
        ]


def test_exit_statuses(tmp_path, capsys, save_scans):
    status, _, error = run(capsys, "ulbpm", "--data", tmp_path, "-o", tmp_path)
    assert status == 2 and "too few of the scans" in error
    status, _, error = run(capsys, "oltp", "--weka", __file__)
    assert status == 2 and "for ulbpm" in error
    for words, message in (
        (["--classes", tmp_path, "-o", tmp_path / "out"], "a folder outside"),
        (["--classes", tmp_path, "--data", tmp_path], "--data or your own --classes, not both"),
        (["--tile", "32"], "--tile is for your own images"),
        (["--features", "rnak"], "unknown feature 'rnak'"),
        (["--features", "riu2:radius=40"], "needs tiles of at least 82×82"),
    ):
        status, _, error = run(capsys, "oltp", "-o", tmp_path.parent / "unused", *words)
        assert status == 2 and message in error
    save_scans(tmp_path, "1.1.12.tiff")
    status, out, _ = run(capsys, "oltp", "--data", tmp_path, "-o", tmp_path)
    assert status == 1 and "not tested" in out


def test_bars_show_printed_values_that_were_set_after_the_figure_was_planned():
    from matplotlib.figure import Figure

    table = Table("rates", "", "", ("models", "method", "x"), readings={"models": ["p", "q"]})
    table.add([1, 2], "pq", "A", "a")
    draw = figures.bars(table, "x", "method", "%")
    table.set_printed({("A", "a"): 7})
    draw(figure := Figure(layout="constrained"))
    assert [axes.get_title() for axes in figure.axes] == ["models: p", "models: q"]
    for axes in figure.axes:
        assert [7] in [list(line.get_ydata()) for line in axes.lines]


@pytest.mark.parametrize("name", ["x_rates.tex", "x_bars.pdf"])
def test_latex_and_pdf_are_replaced_only_while_they_are_unedited(tmp_path, name):
    table = Table("rates", "Rates", "How.", ("method", "x"))
    table.add([1], "A", "a")
    picture = figures.Picture("bars", "Bars", figures.bars(table, "x", "method", "%"))
    results = Results("x", "Title", [table, picture], {})
    results.save(tmp_path)
    first = (tmp_path / name).read_bytes()
    results.save(tmp_path)
    assert (tmp_path / name).read_bytes() == first and b"Type3" not in first
    (tmp_path / name).write_bytes(first + b"% mine\n")
    with pytest.raises(FileExistsError, match=name):
        results.save(tmp_path)
