import csv
import os

import numpy as np
import pytest
from PIL import Image
from pyarrow import parquet

from gputex.backends import gpu_problem
from gputex.cli import main

ODD_NAME = os.fsdecode(b"caf\xe9.png") if os.name == "posix" else "café.png"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs ``gputex extract`` beside ``photos/``, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos/oak").mkdir(parents=True)
    for name in ("oak/a b.png", ODD_NAME):
        Image.fromarray(np.eye(32, dtype=np.uint8)).save(tmp_path / "photos" / name)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(["extract", *line.split()])
        return stop.value.code, *capsys.readouterr()

    return run


def test_the_closing_line_and_the_errors_table(run, tmp_path):
    (tmp_path / "photos/bad.png").write_text("not a picture")
    (tmp_path / "photos/.DS_Store").touch()
    status, out, errors = run("photos -o new/t.parquet --tile 16 --channel all --device cpu")
    assert status == 1
    out = out.replace(os.sep, "/")
    assert out.startswith("Wrote 8 rows from 2 images to new/t.parquet in ")
    assert "images/s) on cpu; 1 passed over (hidden: 1); 1 failed, listed in new/t.parq" in out
    assert errors.startswith("gputex: bad.png: is not a PNG")
    assert set(parquet.read_table("new/t.parquet")["path"].to_pylist()) == {
        r"caf\xe9.png" if os.name == "posix" else ODD_NAME,
        "oak/a b.png",
    }
    with (tmp_path / "new/t.parquet.errors.csv").open() as file:
        assert [row["path"] for row in csv.DictReader(file)] == ["bad.png"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_list_of_paths(run, tmp_path, encoding):
    lines = '"photos/oak/a b.png"\r\n\r\nphotos/gone.png \r\n'
    (tmp_path / "list.txt").write_bytes(lines.encode(encoding))
    status, _, errors = run("--files-from list.txt -o t.parquet")
    assert (status, errors.count("\n"), "gone.png: cannot be read" in errors) == (1, 1, True)
    assert parquet.read_table("t.parquet")["label"].to_pylist() == ["oak"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nowhere -o t.csv", "nowhere does not exist"),
        ("-o t.csv", "Give a folder"),
        ("photos", "--output"),
        ("photos -o t.xlsx", ".parquet"),
        ("photos -o photos", "is a folder"),
        ("photos -o t.csv --scheduler=", "address is empty"),
        ("photos -o photos/caf\udce9.png/t.csv", "Cannot make the folder"),
        ("photos -o t.csv --tile 2", "at least 3"),
        ("photos -o t.csv --tile big", "--tile"),
        ("photos -o t.csv --stride 4", "tile"),
        ("photos -o t.csv --features oltp:sigma=-1", "sigma"),
        ("photos -o t.csv --features lbq", "lbq"),
        ("photos -o t.csv --channel red", "--channel"),
        ("photos -o t.csv --masks nowhere", "masks"),
        ("photos -o t.csv --device tpu", "tpu"),
        ("photos -o t.csv --device tpu --scheduler x", "tpu"),
    ],
)
def test_bad_usage_gets_one_line_and_writes_nothing(run, tmp_path, line, cause):
    status, out, errors = run(line)
    assert (status, out, errors.count("\n")) == (2, "", 1)
    assert cause in errors
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]


@pytest.mark.parametrize("device", ["cuda", "cuda:all"])
def test_cuda_never_falls_back(run, device):
    if not (problem := gpu_problem()):
        pytest.skip("this machine has a working GPU")
    assert run(f"photos -o t.csv --device {device}") == (2, "", f"gputex: {problem}\n")
