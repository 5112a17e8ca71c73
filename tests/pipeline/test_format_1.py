"""Tables and resume state of format 1, which every later release must open. Never remake them.

They hold the default features of the 16×16 tiles of two synthetic textures.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

import gputex
from gputex.files.tables import FORMAT_VERSION, read_description
from gputex.files.write.seal import is_unedited
from gputex.pipeline import collect, extract_to

STORED = Path(__file__).with_name("format_1")


@pytest.mark.parametrize("extension", ["parquet", "csv", "npz", "arff"])
def test_a_table_is_known_again(extension):
    note = read_description(STORED / f"table.{extension}")
    assert note["format_version"] == 1
    assert (note["settings"]["features"], note["settings"]["tile"]) == ("oltp,ulbpm", 16)
    assert is_unedited(STORED / f"table.{extension}", '[["/tmp/format_1/photos/"], null]')


def test_resume_state_is_taken_up_and_its_rows_mean_what_they_did(tmp_path, monkeypatch):
    # A checkout gives files new dates and inodes, so the state was made without them.
    monkeypatch.setattr("gputex.files.stamps.size_and_stamp", lambda _: (1, "/same"))
    folder = Path(shutil.copytree(STORED, tmp_path / "copy"))
    os.link(next(folder.glob("photos/*/*")), folder / "photos/new.png")
    report = extract_to(folder / "table.parquet", folder / "photos", tile=16, device="cpu")
    assert (report.images, report.unchanged) == (3, 2)
    table = parquet.read_table(folder / "table.parquet")
    fresh = gputex.extract(folder / "photos", tile=16, device="cpu")
    assert table.schema.names == parquet.read_schema(STORED / "table.parquet").names
    assert table.select(range(5)).equals(fresh.select(range(5)))
    np.testing.assert_allclose(table.columns[5:], fresh.columns[5:], rtol=1e-9, atol=1e-9)


def test_rows_that_are_read_or_binned_otherwise_now_are_computed_again(tmp_path, monkeypatch):
    """The first release wrote ``format_1_changed``, from such files and plain ones."""
    monkeypatch.setattr("gputex.files.stamps.size_and_stamp", lambda _: (1, "/same"))
    folder = Path(shutil.copytree(STORED.with_name("format_1_changed"), tmp_path / "copy"))
    for name, features, unchanged in [
        ("shallow", "glcm:levels=8", 2),
        ("deep", "glcm:levels=8", 0),
        ("deep", "riu2", 2),
    ]:
        out = folder / f"{name}-{features[:4]}.parquet"
        old = parquet.read_table(out)
        report = extract_to(out, folder / name, features, tile=8)
        fresh, _ = collect(folder / name, features, tile=8)
        assert report.unchanged == unchanged
        assert parquet.read_table(out).equals(fresh)
        assert old.equals(fresh) == (features == "riu2")
        assert read_description(out)["format_version"] == FORMAT_VERSION
