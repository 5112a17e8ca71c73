"""Columns from file names and from a table of metadata."""

import csv
from pathlib import Path

import numpy as np
import pytest

import gputex as library
from gputex.core.errors import ReportWarning
from gputex.files.tables import read_description
from tests.cli.files import table, write

NAMES = ["oak_007.tif", "oak_008.tif", "pine_007.tif"]
CLEAN = "path,label,site\noak_007.tif,a,007\noak_008.tif,b,1e3\npine_007.tif,a,\n"
LINE = "extract in -o t.parquet --features riu2"


@pytest.fixture
def extract(gputex):
    for name in NAMES:
        write(f"in/{name}", np.zeros((8, 8), "u1"))

    def run(text=None, more=""):
        if text is not None:
            Path("m.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return gputex(f"{LINE} {'--metadata m.csv' * (text is not None)} {more}")

    return run


def test_named_groups_become_text_columns_and_nothing_is_computed_again(extract):
    extract()
    status, out, said = extract(more=r"--match '(?P<Label>oak)_(?P<tree>\d+)'")
    rows = table()
    assert (status, list(rows)[:6]) == (0, ["path", "page", "y", "x", "label", "tree"])
    assert (rows["label"], rows["tree"]) == (["oak", "oak", None], ["007", "008", None])
    assert "3 unchanged" in out
    assert "1 file: pine_007.tif" in said
    assert read_description("t.parquet")["settings"]["match"].startswith("(?P<Label>")


@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda text: text.replace(",", ";"),
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: text.replace(",", "\t").replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.replace("path,label,site", " Path , LABEL,Site"),
        lambda text: "\n,,\nMy trees,,\n" + text.replace("\n", "\n,,\n\n"),
        lambda text: text.replace("\n", ",,\n"),
        lambda text: text.replace("path", "File Name").replace(".tif", ".TIF"),
        lambda text: text.replace("path", "sample").replace(".tif", ""),
        lambda text: text.replace("\noak", "\nin/oak").replace("\npine", "\n.\\pine"),
        lambda text: text.replace("\noak", "\nC:\\My scans\\oak"),
        lambda text: text.replace("a,007", '"a", "007"'),
    ],
)
def test_metadata_is_read_as_spreadsheets_save_it(extract, change):
    assert extract(change(CLEAN))[::2] == (0, "")
    rows = table()
    assert (rows["label"], rows["site"]) == (["a", "b", "a"], ["007", "1e3", None])
    assert len(rows) == 16


def test_files_with_no_row_rows_with_no_file_and_duplicates_are_named(extract):
    status, _, said = extract(CLEAN.replace("oak_008", "elm") + "oak_007.tif,a,007\n")
    assert (status, table()["label"]) == (0, ["a", None, "a"])
    assert "no row for 1 file: oak_008.tif" in said
    assert "no file for 1 row: elm.tif" in said
    assert "duplicate of 1 row: oak_007.tif" in said
    with pytest.warns(ReportWarning, match="elm.tif"):
        library.extract("in", "riu2", metadata="m.csv")


def test_a_row_of_another_folder_is_not_taken_for_a_file_of_that_name(extract):
    assert "oak_007.tif" in extract(CLEAN.replace("oak_007", "other/oak_007"))[2]
    assert table()["label"] == [None, "b", "a"]


def test_metadata_is_joined_on_a_matched_column_or_by_object(extract):
    extract("Tree,age\n007,old\n008,young\n", r"--match '_(?P<tree>\d+)'")
    assert table()["age"] == ["old", "young", "old"]
    write("mask.tif", np.kron([[1, 2]], np.ones((8, 4), "u1")).astype("u1"))
    extract("path,object,label\noak_007,2,x\noak_008,1.0,y\n", "--masks mask.tif --overwrite")
    assert table()["label"] == [None, "x", "y", None, None, None]
    extract("object,label\n1,left\n2,right\n", "--masks mask.tif")
    assert table()["label"] == ["left", "right"] * 3


def test_metadata_stays_text_in_csv_and_arff(extract, gputex):
    extract(CLEAN.replace("1e3", "=1+1").replace("site", "@site"))
    gputex("extract in -o t.csv --metadata m.csv")
    with Path("t.csv").open() as file:
        assert [row["'@site"] for row in csv.DictReader(file)] == ["007", "'=1+1", ""]
    assert '"007"' in Path("t.csv").read_text()
    gputex("extract in -o t.arff --metadata m.csv")
    assert "@attribute '@site' string" in Path("t.arff").read_text()
    assert ",'007'," in Path("t.arff").read_text()


@pytest.mark.parametrize(
    ("text", "more", "cause"),
    [
        (None, "--match '(oak)_'", "no named group"),
        (None, "--match '(?P<a'", "not a regular expression"),
        (None, "--match '(?P<a>elm)'", "in no image's path"),
        (None, "--match '(?P<x>oak)'", "column 'x' of its own"),
        (None, "--metadata none.csv", "none.csv cannot be read"),
        ("", "", "column names"),
        (CLEAN.encode("utf-16"), "", "CSV UTF-8"),
        (CLEAN + "oak_007.tif,b,007\n", "", "duplicate rows for oak_007.tif"),
        (CLEAN + "a,b,c,d\n", "", "line 5"),
        (CLEAN.replace("site", "Label"), "", "'label' twice"),
        (CLEAN.replace("_00", "-"), "", "as oak_007.tif (its first has oak-7.tif as path)"),
        ("path,object,label\noak_007.tif,1,a\n", "", "--masks"),
        ("path,object,label\noak_007.tif,big,a\n", "", "'big' as an object"),
    ],
)
def test_bad_input_gets_one_sentence_and_leaves_nothing(extract, text, more, cause):
    status, _, said = extract(text, more)
    assert (status, said.count("\n")) == (2, 1)
    assert cause in said
    assert not list(Path().glob("t.*"))


def test_a_name_that_fits_files_in_two_folders_is_refused(extract):
    write("in/more/oak_007.tif", np.zeros((8, 8), "u1"))
    assert "fits both" in extract(CLEAN)[2]
    assert extract(CLEAN + "more/oak_007.tif,c,\n")[0] == 0
    assert table()["label"] == ["c", "a", "b", "a"]
