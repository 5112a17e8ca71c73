"""Updating a table, and never replacing what should be kept."""

import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import tifffile
from pyarrow import parquet

import gputex
from gputex.files.tables import read_description
from gputex.pipeline import extract_to
from gputex.pipeline.resume.store import Store


def test_a_second_run_computes_only_what_changed(photos, watch):
    out = photos.path / "inside.parquet"
    for name in ("same.bmp", "gone.bmp", "edited.bmp"):
        photos.add(name)
    (photos.path / "mended.bmp").touch()
    assert (
        extract_to(out, photos, tile=16)
        .errors_table.read_text()
        .endswith('"mended.bmp","is empty."\n')
    )
    watch.opened()

    before = (photos.path / "edited.bmp").stat()
    (photos.path / "gone.bmp").unlink()
    for name in ("edited.bmp", "mended.bmp", "new.bmp"):
        photos.add(name)
    os.utime(photos.path / "edited.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    (photos.path / ".inside.parquet.gputex-draft-0.parquet").touch()  # as a killed writer leaves it
    report = extract_to(out, photos, "oltp:sigma=0.05,ulbpm", tile=16, stride=16)
    assert watch.opened() == ["edited.bmp", "mended.bmp", "new.bmp"]
    assert (report.images, report.unchanged, report.rows) == (4, 1, 24)
    assert "not images" not in report.passed_over
    assert parquet.read_table(out).equals(gputex.extract(photos, tile=16))
    assert sorted(path.name for path in photos.path.glob("*inside*")) == [
        "inside.parquet",
        "inside.parquet.resume",
    ]


def test_a_changed_mask_is_noticed(photos, tmp_path):
    photos.add("a.png")
    (tmp_path / "masks").mkdir()
    for number in (1, 2):
        np.save(tmp_path / "masks/a.npy", np.full((40, 56), number))
        extract_to(tmp_path / "t.npz", photos, masks=tmp_path / "masks")
        with np.load(tmp_path / "t.npz") as arrays:
            assert arrays["object"].tolist() == [number]


@pytest.mark.parametrize("extension", ["parquet", "csv", "npz", "arff"])
def test_nothing_is_replaced_without_overwrite(photos, tmp_path, extension):
    out = tmp_path / f"t.{extension}"
    photos.add("a/1.png")
    photos.add("b/1.png")

    def refused(message, paths=photos, **options):
        before = {path: path.read_bytes() for path in [out]}
        with pytest.raises(FileExistsError, match=f"{message}.*`overwrite=True`"):
            extract_to(out, paths, **{"tile": 16} | options)
        assert before == {path: path.read_bytes() for path in before}

    out.write_text("my own notes")
    refused("not a table from gputex")
    assert not list(tmp_path.glob("*.resume"))
    extract_to(out, photos, tile=16, overwrite=True)
    assert read_description(out)["settings"]["tile"] == 16
    refused(r"other settings \(`tile=16`", tile=8)
    refused("features='oltp,ulbpm'", features="oltp:sigma=0.03,ulbpm")
    refused("other images", photos.path / "a")
    refused("other images", photos.path / "a/1.png")
    assert extract_to(out, photos, tile=16).unchanged == 2

    ours = out.read_bytes()
    out.write_bytes(ours + b"an edit")
    refused("changed since")
    out.write_bytes(ours)
    (tmp_path / f"t.{extension}.resume").unlink()
    refused("other settings", tile=8)
    refused("other images", photos.path / "a")
    assert not list(tmp_path.glob("*.resume"))


@pytest.mark.parametrize("extension", ["parquet", "csv", "npz", "arff"])
def test_an_unedited_table_is_made_again_without_its_resume_file(photos, tmp_path, extension):
    photos.add("a.png")
    extract_to(tmp_path / f"t.{extension}", photos, "riu2")
    (tmp_path / f"t.{extension}.resume").unlink()
    for path in list(tmp_path.glob("t.*")):
        path.rename(tmp_path / f"moved{path.name[1:]}")
    out = tmp_path / f"moved.{extension}"
    ours = out.read_bytes()
    edited = ours.replace(b"a.png", b"b.png").replace(b"a\0\0\0.", b"b\0\0\0.")
    assert edited != ours
    out.write_bytes(edited)
    photos.add("new.png")
    with pytest.raises(FileExistsError, match="changed since"):
        extract_to(out, photos, "riu2")
    out.write_bytes(ours)
    assert extract_to(out, photos, "riu2").rows == 2


def test_moving_the_folder_keeps_its_rows_and_deleting_the_table_starts_afresh(photos, tmp_path):
    photos.add("a.png")
    extract_to(tmp_path / "t.csv", photos)
    moved = photos.path.rename(tmp_path / "moved")
    assert extract_to(tmp_path / "t.csv", moved).unchanged == 1
    (tmp_path / "t.csv").unlink()
    assert extract_to(tmp_path / "t.csv", moved, tile=16).rows == 6


def test_a_large_file_resumes_in_the_middle_under_any_limit(photos, tmp_path, monkeypatch):
    out, added, add = tmp_path / "t.parquet", [], Store.add
    image = photos.rng.integers(0, 256, (160, 64), np.uint8)
    tifffile.imwrite(photos.path / "a.tif", image, tile=(16, 16))

    def run(stop_after=None, **options):
        def counted(store, results):
            for result in results:
                if len(added) == stop_after:
                    raise KeyboardInterrupt
                added.append(result)
                add(store, [result])

        added.clear()
        monkeypatch.setattr(Store, "add", counted)
        extract_to(out, photos, "riu2", **{"tile": 16, "overwrite": True} | options)
        return len(added)

    expected = gputex.extract(photos, "riu2", tile=16)
    for limit, parts_left in [(1024, 7), (2048, 5), (10**6, 1)]:
        with pytest.raises(KeyboardInterrupt):
            run(stop_after=3, max_pixels=1024)
        with pytest.raises(FileExistsError, match="unfinished run"):
            run(tile=8, overwrite=False)
        assert run(max_pixels=limit) == parts_left
        assert parquet.read_table(out).equals(expected)


def test_state_that_is_damaged_or_newer_gets_a_message(photos, tmp_path):
    out, state = tmp_path / "t.csv", tmp_path / "t.csv.resume"
    photos.add("a.png")
    extract_to(out, photos)
    with closing(sqlite3.connect(state)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(ValueError, match="newer gputex"):
        extract_to(out, photos)
    state.write_text("something else entirely")
    with pytest.raises(ValueError, match=r"damaged.*`overwrite=True`"):
        extract_to(out, photos)
    assert extract_to(out, photos, overwrite=True).rows == 1
