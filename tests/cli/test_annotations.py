"""Columns from file names and from a table of metadata."""

import csv
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

import gputex as library
from gputex.core.errors import ReportWarning
from gputex.files.tables import read_description
from tests import needs
from tests.cli.files import table, write

openpyxl = needs.package("openpyxl")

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
        lambda text: text.replace("\noak", f"\n{Path.cwd()}/in/oak"),
        lambda text: text.replace("\noak", f"\n../{Path.cwd().name}/in/oak"),
        lambda text: "Trees of the park,2024\n" + text,
        lambda text: "Trees, as measured\n" + text.replace(",", ";"),
        lambda text: "".join(f"{k or ''},{line}\n" for k, line in enumerate(text.splitlines())),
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


def test_a_header_may_hold_another_delimiter(extract):
    assert extract("path;weight (g, dry)\noak_007;1,5\noak_008;2\npine_007;3,25\n")[::2] == (0, "")
    assert table()["weight (g, dry)"] == ["1,5", "2", "3,25"]


def test_a_title_of_two_cells_is_not_the_header_of_two_columns(extract):
    extract("Trees,2024\npath,label\noak_007,a\noak_008,b\npine_007,c\n")
    assert table()["label"] == ["a", "b", "c"]


def test_a_workbook_gives_what_its_csv_does(extract):
    book = openpyxl.Workbook()
    book.active.append(["Counted in May"])
    sheet = book.create_sheet("trees")
    sheet.append(["Trees", 2024])
    sheet.append(["Path", "Age", "Planted"])
    for name, age in zip(NAMES, (7, 2.5, None), strict=True):
        sheet.append([name, age, datetime(2020, 3, 1)])
    book.save("m.xlsx")
    assert extract(more="--metadata m.xlsx")[::2] == (0, "")
    assert (table()["age"], table()["planted"][0]) == (["7", "2.5", None], "2020-03-01")
    book.copy_worksheet(sheet)
    book.save("m.xlsx")
    assert "has the worksheets trees, trees Copy" in extract(more="--metadata m.xlsx")[2]
    Path("m.xlsx").write_text(CLEAN)
    assert "not an Excel workbook" in extract(more="--metadata m.xlsx")[2]


@pytest.mark.parametrize("ending", ["", ".tif"])
@pytest.mark.parametrize("inputs", ["in", "in/1.tif"])
def test_a_serial_number_is_not_taken_for_the_key(gputex, ending, inputs):
    for name in "12":
        write(f"in/{name}.tif", np.zeros((8, 8), "u1"))
    Path("m.csv").write_text(f"No,Photo,label\n1,2{ending},two\n2,1{ending},one\n")
    line = f"extract {inputs} -o t.parquet --metadata m.csv"
    status, _, said = gputex(line)
    assert (status, "in no or in photo; choose the column with --key" in said) == (2, True)
    assert "the metadata's key is photo" in gputex(f"{line} --key Photo")[1]
    assert (table()["label"][0], table()["no"][0]) == ("one", "2")
    assert "choose --key from no, photo, label" in gputex(f"{line} --key file")[2]


@pytest.mark.parametrize("folder", ["../train", "/somewhere/train", "C:\\train", "train"])
def test_rows_for_another_folder_label_nothing(gputex, folder):
    write("test/1.tif", np.zeros((8, 8), "u1"))
    Path("test/m.csv").write_text(f"path,label\n{folder}/1.tif,a\n")
    status, _, said = gputex("extract test -o t.parquet --metadata test/m.csv")
    assert (status, "no row of test/m.csv is for any image" in said) == (2, True)


def test_any_column_may_be_the_label_or_the_group(extract):
    extract(CLEAN, r"--match '_(?P<Tree>\d+)' --label Site --group tree")
    assert (table()["label"], table()["group"]) == (["007", "1e3", None], ["007", "008", "007"])
    extract(CLEAN.replace("site", "group"), "--group none")
    assert "group" not in table()
    assert "choose --label from label, site" in extract(CLEAN, "--label kind")[2]


def test_merged_cells_hold_their_value_in_every_row(extract):
    book = openpyxl.Workbook()
    for row in [("path", "patient"), (NAMES[0], "p1"), (NAMES[1], None), (NAMES[2], "p2")]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save("m.xlsx")
    extract(more="--metadata m.xlsx")
    assert table()["patient"] == ["p1", "p1", "p2"]


def test_an_open_quote_or_an_unknown_title_is_refused(extract):
    assert "line 3 of m.csv opens a quote" in extract(CLEAN.replace("1e3", '"5 inch'))[2]
    text = "Tree study,May\nPhoto,Kind\n" + "".join(f"{name[:-4]},a\n" for name in NAMES)
    assert "the first row of m.csv, Photo, is for no file" in extract(text)[2]
    assert (extract(text, "--key Photo")[0], table()["kind"]) == (0, ["a"] * 3)


def test_a_column_that_counts_the_rows_is_no_key_unless_it_is_named(gputex):
    write("in/1.tif", np.zeros((8, 8), "u1"))
    Path("m.csv").write_text("No,label,Photo\n1,a,DSC 2\n2,b,DSC 1\n")
    assert "choose the column with --key" in gputex("extract in -o t.csv --metadata m.csv")[2]


@pytest.mark.parametrize("row", ["1.tif", "1"])
def test_a_row_for_a_file_beside_the_table_is_not_for_its_namesake_below(gputex, row):
    for name in ("in/1.tif", "in/b/1.tif"):
        write(name, np.zeros((8, 8), "u1"))
    Path("in/m.csv").write_text(f"path,label\n{row},top\n")
    assert "no row of in/m.csv" in gputex("extract in/b -o t.parquet --metadata in/m.csv")[2]
    gputex("extract in -o t.parquet --metadata in/m.csv")
    assert table()["label"] == ["top", None]
