import numpy as np
import pytest
from PIL import Image

from gputex.cli import main
from gputex.experiments import robustness
from gputex.synthetic import textures
from tests.learning.quick import no_workers  # noqa: F401


def save_classes(folder, count, side=64):
    """One grain upright and on its side, which only a feature that sees direction can part."""
    for seed in range(count):
        pictures = {
            "up": textures(side, seed)["grain"],
            "flat": textures(side, seed + 100)["grain"].T,
            "cells": textures(side, seed)["cells"],
        }
        for name, picture in pictures.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(folder / name / f"{seed}.png")
    return folder


def test_the_sweeps_find_each_features_known_weakness(tmp_path):
    results = robustness(save_classes(tmp_path, 5), "ulbp,riu2", device="cpu")

    def curve(sweep, feature):
        table = results.measurements[sweep]
        return [np.mean(table.runs[feature, step]) for step in table.labels(table.keys[1])]

    turned = curve("rotation", "ulbp")
    assert (turned[0], turned[-1]) == pytest.approx((100, 100 / 3))  # a quarter turn swaps two
    assert curve("rotation", "riu2")[0] == curve("rotation", "riu2")[-1]
    assert min(curve("equalisation", "ulbp")) == 100
    assert curve("noise", "ulbp")[0] == 100
    assert set(results.tables["noise"]["repeats"].to_pylist()) == {5}


def test_equalisation_erases_a_difference_of_contrast(tmp_path):
    for seed in range(8):
        faint = seed % 2
        (tmp_path / str(faint)).mkdir(exist_ok=True)
        np.save(tmp_path / f"{faint}/{seed}.npy", textures(64, seed)["gravel"] // 8**faint)
    accuracy = robustness(tmp_path, "ltp").tables["equalisation"]["measured"].to_pylist()
    assert (accuracy[0], accuracy[-1]) == (100, 50)


@pytest.mark.usefixtures("no_workers")
def test_one_wide_image_a_class_is_tiled_and_the_seed_decides(tmp_path):
    for seed in range(2):
        (tmp_path / str(seed)).mkdir()
        np.save(tmp_path / f"{seed}/a.npy", textures(128, seed)["gravel"].astype(np.uint16) * 16)
    first, again, other = (robustness(tmp_path, "oltp", tile=32, seed=seed) for seed in (0, 0, 1))
    assert first.tables == again.tables != other.tables
    assert "different parts" in first.notes[0]
    assert "tiles of 64×64" in robustness(tmp_path, "oltp").facts["Samples"]


def test_the_command_reports_and_goes_on_past_a_broken_file(tmp_path, capsys):
    photos = save_classes(tmp_path / "photos", 2)
    (photos / "up/broken.png").write_text("text")
    with pytest.raises(SystemExit) as stop:
        main(["robustness", str(photos), "-o", str(tmp_path / "out")])
    assert stop.value.code == 1
    assert "under noise" in capsys.readouterr().out
    assert "up/broken.png" in (tmp_path / "out/robustness_report.html").read_text("utf-8")
    assert len(list((tmp_path / "out").glob("[!.]*"))) == 9  # a page; a figure and 3 tables, twice


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "photos/out"], "a folder outside"),
        (["-o", "photos/../file/out"], "not a folder that can be written"),
        (["--tile", "8", "--features", "riu2:radius=3"], "use a larger --tile"),
    ],
)
def test_bad_usage_writes_nothing(tmp_path, monkeypatch, capsys, options, message):
    save_classes(tmp_path / "photos", 2)
    (tmp_path / "file").touch()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stop:
        main(["robustness", "photos", *options])
    assert stop.value.code == 2 and message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "photos"]
