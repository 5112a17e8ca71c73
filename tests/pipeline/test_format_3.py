"""Tables and resume state of format 3, which every later release must open. Never remake them.

They hold two signed volumes from a manifest, one of them with two masks, under two filters.
"""

import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

from gputex.files.tables import read_description
from gputex.learning.data.stored import load_table
from gputex.pipeline import collect, extract_to
from tests.samples import assert_close

STORED = Path(__file__).with_name("format_3")
FEATURES = "oltp,glcm:levels=8"
OPTIONS = {"volume": True, "filter": "none,mean:size=3", "group": "patient", "workers": 1}


def stamp_by_name(path):
    """A checkout gives files new dates and inodes, so the state was made without them."""
    return 1, f"/{zlib.crc32(Path(path).name.encode()):x}"


@pytest.mark.parametrize("extension", ["parquet", "csv", "npz", "arff"])
def test_a_table_opens_whole_and_its_rows_mean_what_they_did(extension):
    note = read_description(STORED / f"table.{extension}")
    assert (note["format_version"], note["settings"]["zeros"]) == (3, [-1000])
    data = load_table(STORED / f"table.{extension}", workers=1)
    fresh, _ = collect((), FEATURES, manifest=STORED / "list.csv", wide=True, **OPTIONS)
    assert data.classes == ["benign", "tumour"]
    for key in ("path", "mask", "group", "spacing_z"):
        assert data.keys[key].to_pylist() == fresh[key].to_pylist()
    assert_close(data.values, np.transpose(fresh.columns[-data.columns.width :]))


def test_resume_state_is_taken_up(tmp_path, monkeypatch):
    monkeypatch.setattr("gputex.files.stamps.size_and_stamp", stamp_by_name)
    folder = Path(shutil.copytree(STORED, tmp_path / "copy"))
    out = folder / "table.parquet"
    report = extract_to(out, (), FEATURES, manifest=folder / "list.csv", **OPTIONS)
    assert (report.images, report.unchanged) == (3, 3)
    assert parquet.read_table(out).equals(parquet.read_table(STORED / "table.parquet"))
