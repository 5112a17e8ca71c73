"""No command loses a user's work, or starts what it cannot finish."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from pyarrow import parquet

from gputex.files.write import seal
from gputex.pipeline.progress import pixel_bar
from gputex.plotting import evaluation
from tests import needs
from tests.learning.scenes import class_folders


@pytest.fixture(autouse=True)
def photos(tmp_path):
    return class_folders(tmp_path / "photos", images=3)


@pytest.mark.parametrize("how", ["gone", "empty"])
def test_a_linked_folder_that_cannot_be_reached_fails_and_keeps_its_rows(gputex, how):
    Path("photos/grain").rename("drive")
    needs.symlink(Path("photos/grain"), "../drive")
    line = "extract photos -o t.parquet --tile 32"
    assert gputex(line)[0] == 0
    whole = parquet.read_table("t.parquet")
    Path("drive").rename("unplugged")
    if how == "empty":
        Path("drive").mkdir()
    for _ in range(2):
        status, _, said = gputex(line)
        assert (status, said.startswith("gputex: grain: is a link to")) == (1, True)
        assert "The rows of 3 images that cannot be reached are kept." in said
        assert parquet.read_table("t.parquet").equals(whole)
    status, _, said = gputex("train photos -o m")
    assert (status, "grain" in said, Path("m").exists()) == (2, True, False)
    Path("unplugged").replace("drive")
    status, out, _ = gputex(line)
    assert (status, "9 unchanged" in out) == (0, True)


def test_a_folder_that_was_deleted_does_lose_its_rows(gputex):
    gputex("extract photos -o t.parquet")
    shutil.rmtree("photos/grain")
    assert gputex("extract photos -o t.parquet")[0] == 0
    assert set(parquet.read_table("t.parquet")["label"].to_pylist()) == {"cells", "weave"}


IMAGE = "photos/grain/0.png"


@pytest.mark.parametrize(
    ("line", "files"),
    [
        *((f"predict m photos -o p.{kind}", f"p.{kind}") for kind in ("parquet", "arff", "npz")),
        ("train photos -o m --features riu2", "m"),
        (f"map {IMAGE} -o m.tif --step 4", "m.tif"),
        (f"segment m {IMAGE} -o c.png", "c.png c.overlay.png"),
        (f"encode {IMAGE} -o labels", "labels/0.png"),
        ("extract photos -o t.csv", "t.csv.errors.csv"),
        (
            "robustness photos -o r --features riu2",
            "r/robustness_report.html r/robustness_noise.csv",
        ),
    ],
)
def test_a_result_is_replaced_only_while_it_is_unedited(gputex, line, files):
    if " m " in line:
        gputex("train photos -o m --features riu2")
    Path("photos/broken.png").write_text("no picture") if "extract" in line else None
    first = gputex(line)[0]
    assert gputex(line)[0] == first < 2
    for path in map(Path, files.split()):
        ours, dates = path.read_bytes(), path.stat()
        middle = len(ours) // 2
        edited = ours[:middle] + bytes([ours[middle] ^ 1]) + ours[middle + 1 :]
        path.write_bytes(edited)
        os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))
        status, _, said = gputex(line)
        assert (status > 0, "--overwrite" in said, path.read_bytes()) == (True, True, edited)
        path.write_bytes(ours)


def test_a_sealed_png_is_still_a_valid_one(gputex):
    from PIL import Image

    gputex(f"encode {IMAGE} -o labels")
    with Image.open("labels/0.png") as picture:
        picture.verify()
    assert Path("labels/0.png").read_bytes().endswith(b"IEND\xaeB`\x82")


def test_evaluate_takes_up_its_own_output_after_a_failed_write(gputex, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    line = "evaluate photos --features riu2 --classifier lda"
    with monkeypatch.context() as patch:
        patch.setattr(evaluation, "sheet", fail)
        assert gputex(line)[0] == 1
    assert gputex(line)[0] == 0


def test_a_csv_is_known_again_wherever_its_writer_died(tmp_path, monkeypatch):
    def write(text):
        with seal.sealed_write(tmp_path / "t.csv", "test", {"settings": text}) as draft:
            draft.write_text(text)

    replace = Path.replace
    for steps in range(3):
        write("old")
        left = iter(range(steps))

        def dying(*paths, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return replace(*paths)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "replace", dying)
            write("new")
        assert seal.is_unedited(tmp_path / "t.csv", "test")
        assert not seal.is_unedited(tmp_path / "t.csv", "other")


def test_a_table_that_cannot_fit_is_refused_before_any_work(gputex, monkeypatch):
    tifffile.imwrite("big.tif", np.zeros((2000, 2000), "u1"), compression="zlib")
    disk = shutil.disk_usage(".")._replace(free=10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    status, _, said = gputex("extract big.tif -o t.csv --tile 64 --stride 1")
    assert (status, not list(Path().glob("t.csv*"))) == (2, True)
    assert "about 2.7 GB, and its disk has 1.0 GB free; use a larger --stride" in said
    assert gputex("extract big.tif -o t.csv --tile 64")[0] == 0


@pytest.mark.parametrize(
    ("line", "status"), [(f"map {IMAGE} -o m.tif", 2), ("train photos -o m --features riu2", 1)]
)
def test_a_file_size_limit_is_named(tmp_path, line, status):
    done = subprocess.run(
        [sys.executable, "-m", "gputex", *line.split()],
        cwd=tmp_path,
        preexec_fn=needs.limited("RLIMIT_FSIZE", 9000),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "ulimit -f" in done.stderr) == (status, True)


def test_a_bar_goes_on_during_a_long_step(capsys):
    import threading

    ticked = threading.Event()
    with pixel_bar(100, show=True) as bar:
        bar.delay, bar.mininterval, bar.refresh = 0, 0, lambda **_: ticked.set()
        assert ticked.wait(30)


@pytest.mark.parametrize(
    "line",
    [
        "extract photos --metadata ranking.csv -o ranking.csv",
        "extract --files-from ranking.csv -o ranking.csv",
        "train photos --metadata ranking.csv -o ranking.csv",
        "evaluate photos --metadata ranking.csv -o .",
    ],
)
def test_a_file_that_an_option_names_is_never_replaced(gputex, line):
    Path("ranking.csv").write_text(text := "path,group\ngrain/0.png,a\n")
    status, _, said = gputex(f"{line} --overwrite")
    assert (status, "is an input" in said, Path("ranking.csv").read_text()) == (2, True, text)
