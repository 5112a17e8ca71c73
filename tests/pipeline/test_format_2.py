"""Tables and resume state of format 2, which every later release must open. Never remake them.

They hold the objects of two 16-bit images of two channels, with a label and a group from the names.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

from gputex.files.tables import read_description
from gputex.learning.data.stored import load_table
from gputex.pipeline import collect, extract_to
from tests.samples import assert_close

STORED = Path(__file__).with_name("format_2")
FEATURES = "riu2,glcm:levels=8,glszm:width=200"
RANGES = [[459, 2034], [351, 1917]]


def options(folder):
    return {"masks": folder / "cells", "wide": True, "match": r"(?P<label>[a-z]+)_(?P<group>\d)"}


@pytest.mark.parametrize("extension", ["parquet", "csv", "npz", "arff"])
def test_a_table_opens_whole_and_its_rows_mean_what_they_did(extension):
    note = read_description(STORED / f"table.{extension}")
    assert (note["format_version"], note["settings"]["gray_ranges"]) == (2, RANGES)
    data = load_table(STORED / f"table.{extension}")
    fresh, _ = collect(STORED / "cells", FEATURES, workers=1, **options(STORED))
    assert data.classes == ["grain", "weave"]
    assert data.keys["group"].to_pylist() == fresh["group"].to_pylist()
    assert_close(
        data.extents, np.transpose(fresh.select(["area", "centroid_y", "centroid_x"]).columns)
    )
    assert_close(data.values, np.transpose(fresh.select(data.columns.names).columns))


def test_resume_state_is_taken_up_with_its_grey_ranges(tmp_path, monkeypatch):
    # A checkout gives files new dates and inodes, so the state was made without them.
    monkeypatch.setattr("gputex.files.stamps.size_and_stamp", lambda _: (1, "/same"))
    folder = Path(shutil.copytree(STORED, tmp_path / "copy"))
    for ending in (".tif", "_mask.png"):
        shutil.copy(folder / f"cells/weave_1{ending}", folder / f"cells/wood_2{ending}")
    report = extract_to(folder / "table.parquet", folder / "cells", FEATURES, **options(folder))
    assert (report.images, report.unchanged, np.array(report.gray_ranges).tolist()) == (
        3,
        2,
        RANGES,
    )
    table = parquet.read_table(folder / "table.parquet")
    assert table["mask"][::3].to_pylist() == [
        "grain_0_mask.png",
        "weave_1_mask.png",
        "wood_2_mask.png",
    ]
    table = table.drop_columns("mask")
    assert table[:6].equals(parquet.read_table(STORED / "table.parquet"))
    assert_close([c[6:] for c in table.columns[10:]], [c[3:6] for c in table.columns[10:]])
