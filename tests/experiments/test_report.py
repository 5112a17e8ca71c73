import base64
import csv
import re
from html import unescape

import pytest
from PIL import Image

from gputex.cli import main
from gputex.experiments.claims import judge, reaches
from gputex.experiments.measurements import Table
from gputex.experiments.results import Results, Run


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["reproduce", *map(str, arguments), "--device", "cpu"])
    return stop.value.code, *capsys.readouterr()


@pytest.mark.parametrize(
    ("paper", "tables", "figures"),
    [
        ("oltp", "table3 table4 table4_confusion table5 table6 table7", "3 4 6 8 9 10"),
        ("ulbpm", "table1 table2 table3 table4 averages", "4 5 6"),
    ],
)
def test_without_data_the_report_is_whole_and_compares_nothing(
    paper, tables, figures, tmp_path, capsys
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
    for number in figures.split():
        path = tmp_path / f"{paper}_fig{number}.png"
        with Image.open(path) as picture:
            assert picture.convert("L").getextrema() == (0, 255)
        assert base64.b64encode(path.read_bytes()).decode() in page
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
    assert f"does not hold A is good. {name}: 82.0, paper 97.77" in text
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
    save_scans(tmp_path, "1.1.12.tiff")
    status, out, _ = run(capsys, "oltp", "--data", tmp_path, "-o", tmp_path)
    assert status == 1 and "not tested" in out
