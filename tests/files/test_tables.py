import csv
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import gputex
from gputex.files.tables import read_description
from gputex.files.write.seal import is_unedited
from gputex.files.write.table_writer import repeated_text, write_table
from tests import needs

PATHS = ["=1+1.png", "a,'b.png", 'say "hi"\\.png', "two\nlines %{}?.png", "木.png", "-1.png"]
LABELS = ["@sum", "x y", None, "?", "-1", "x y"]
VALUES = [0.1 + 0.2, float("nan"), 1e-300, -2.0, float("inf"), 1 / 3]
WHOLE = pa.table({"path": PATHS, "label": LABELS, "y": range(6), "a": VALUES, "b": VALUES[::-1]})
TABLE = pa.Table.from_batches(WHOLE.to_batches(max_chunksize=2))


@pytest.mark.parametrize("extension", ["parquet", "CSV", "npz", "arff"])
@pytest.mark.parametrize("table", [TABLE, TABLE.schema.empty_table()], ids=["rows", "empty"])
def test_settings_and_versions_travel_with_the_table(tmp_path, extension, table):
    path = tmp_path / f"t.{extension}"
    write_table(table, path, "test", settings={"tile": 64}, features=["a", "b"])
    expected = {"format_version": 3, "version": gputex.__version__, "settings": {"tile": 64}}
    assert read_description(path) == expected
    (tmp_path / f"other.{extension}").write_text("mine")
    assert read_description(tmp_path / f"other.{extension}") is None


def test_parquet_is_exact(tmp_path):
    write_table(TABLE, tmp_path / "t.parquet", "test")
    np.testing.assert_equal(
        parquet.read_table(tmp_path / "t.parquet").to_pydict(), WHOLE.to_pydict()
    )


def test_csv_keeps_every_digit_and_holds_no_formula(tmp_path):
    write_table(TABLE, tmp_path / "t.csv", "test")
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["path"] for row in rows] == ["./=1+1.png", *PATHS[1:5], "./-1.png"]
    assert [row["label"] for row in rows] == ["'@sum", "x y", "", "?", "-1", "x y"]
    np.testing.assert_array_equal([float(row["a"]) for row in rows], VALUES)


def test_npz_loads_without_pickle_and_joins_the_features(tmp_path):
    write_table(TABLE, tmp_path / "t.npz", "test", features=["a", "b"])
    with np.load(tmp_path / "t.npz") as arrays:
        assert arrays["path"].tolist() == PATHS
        assert arrays["label"].tolist() == [label or "" for label in LABELS]
        assert arrays["y"].tolist() == list(range(6))
        assert arrays["feature_names"].tolist() == ["a", "b"]
        np.testing.assert_array_equal(arrays["features"], np.c_[VALUES, VALUES[::-1]])


def test_arff_quotes_text_and_ends_with_a_nominal_class(tmp_path):
    write_table(TABLE, tmp_path / "t.arff", "test")
    header, rows = (tmp_path / "t.arff").read_text("utf-8").split("\n\n@data\n")
    assert header.endswith("@attribute 'label' {'-1','?','@sum','x y'}")
    assert rows.splitlines()[1] == r"'a,\'b.png',1,?,Infinity,'x y'"


def test_weka_reads_the_arff(tmp_path):
    jar = needs.weka_jar()
    write_table(TABLE, tmp_path / "t.arff", "test")
    command = ["java", "-Dfile.encoding=UTF-8", "-cp", jar, "weka.filters.AllFilter", "-i"]
    echo = subprocess.check_output([*command, tmp_path / "t.arff"], encoding="utf-8")
    header, rows = echo.split("@data")
    assert "@attribute label {-1,'?',@sum,'x y'}" in header
    starts = [
        "=1+1.png,0,",
        r"'a,\'b.png',1,?,",
        r"'say \"hi\"\\.png',2,",
        r"'two\nlines",
        "木.png",
    ]
    for row, start in zip(rows.strip().splitlines(), [*starts, "-1.png,5,"], strict=True):
        assert row.startswith(start)


def test_an_unknown_extension_lists_the_known(tmp_path):
    with pytest.raises(ValueError, match=r"\.parquet, \.csv, \.npz or \.arff"):
        write_table(TABLE, tmp_path / "t.xlsx", "test")


def test_repeated_text():
    column = repeated_text(["é", None, "gone", ""], np.array([2, 9, 0, 1]))
    assert column.to_pylist() == ["é", "é", *[None] * 9, ""]


def test_a_parquet_table_of_very_many_columns_is_sealed(tmp_path):
    column = pa.array([0.5])
    table = pa.table({f"a_long_name_for_a_feature_{k}": column for k in range(14_000)})
    write_table(table, path := tmp_path / "t.parquet", "test", settings={})
    assert parquet.read_table(path).equals(table)
    assert is_unedited(path, "test")
    path.write_bytes(path.read_bytes().replace(np.float64(0.5).tobytes(), bytes(8), 1))
    assert not is_unedited(path, "test")
