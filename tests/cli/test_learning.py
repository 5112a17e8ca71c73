"""``evaluate``, ``train``, ``predict``, ``segment`` and ``map``, as a user runs them."""

import csv
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gputex.cli import main
from gputex.learning.evaluation import evaluate
from tests.learning.quick import few_patches  # noqa: F401
from tests.learning.scenes import class_folders, mosaic, save

pytestmark = pytest.mark.usefixtures("few_patches")

ODD = "=$\\x_$ 木"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    class_folders(tmp_path / "photos")
    (tmp_path / "photos/cells").rename(tmp_path / "photos" / ODD)

    def run(line):
        words = shlex.split(line)
        with pytest.raises(SystemExit) as stop:
            main(words + ["--workers", "1"] * (words[0] in ("evaluate", "train", "predict")))
        return stop.value.code, *capsys.readouterr()

    return run


def rows(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_evaluate_ranks_and_shows_the_mistakes(run):
    Path("photos/grain/0.png").rename("photos/weave/misfiled.png")
    sets = "--features ulbp --features gray:levels=2 --classifier lda --classifier kernel"
    status, out, _ = run(f"evaluate photos --tile 32 --folds 3 {sets}")
    assert status == 0
    assert "region" not in out
    ranking = rows("evaluation/ranking.csv")
    assert [row["features"] for row in ranking] == ["ulbp"] * 2 + ["gray:levels=2"] * 2
    mistakes = rows("evaluation/misclassified.csv")
    assert sum(row["path"] == "weave/misfiled.png" for row in mistakes) == 4
    assert float(ranking[0]["accuracy"]) == pytest.approx(1 - len(mistakes) / 48)
    confusion = rows("evaluation/confusion.csv")
    assert (confusion[0]["true \\ predicted"], confusion[2]["grain"]) == (f"'{ODD}", "4")
    for name in ("confusion", "misclassified"):
        Image.open(f"evaluation/{name}.png").verify()
    assert [row["recommended"] for row in ranking].count("true") == 1
    assert "auc" not in ranking[0]
    advice = out.partition("To train the best: gputex ")[2].splitlines()[0]
    assert run(advice)[0] == 0


def test_one_image_a_class_is_split_by_region(run, tmp_path):
    class_folders(tmp_path / "plates", images=1, size=96)
    status, out, _ = run("evaluate plates")
    assert status == 0
    assert "12 tiles of 48×48" in out
    assert "split by region" in out
    assert "   1    100.0%    100.0%  kernel      (default)" in out
    assert rows("evaluation/misclassified.csv") == []


def test_labels_that_only_name_the_image_score_as_chance(tmp_path):
    """Every image has its own brightness, so a split through an image would score 100%."""
    rng = np.random.default_rng(0)
    for k in range(16):
        pixels = (16 * k + rng.integers(8, size=(32, 32))).astype(np.uint8)
        save(tmp_path / "ab"[k % 2] / f"{k}.png", pixels)
    found = evaluate(tmp_path, ["gray:levels=16"], tile=16, workers=1)
    assert found.trials[0].accuracy < 0.7


def test_train_predict_and_segment(run, tmp_path):
    assert run("train photos -o model.gputex --augment")[0] == 0
    class_folders(tmp_path / "new", images=1, size=100, first_seed=9)
    Path("new/broken.png").write_text("no picture")
    status, out, err = run("predict model.gputex new -o out.csv")
    assert (status, "broken.png" in err) == (1, True)
    assert "100.0% of the 2 rows" in out
    found = [(row["path"], row["predicted"]) for row in rows("out.csv")]
    assert found == [("cells/9.png", f"'{ODD}"), ("grain/9.png", "grain"), ("weave/9.png", "weave")]
    assert run("predict model.gputex new/grain -o out.csv --tile 50")[0] == 0
    assert [(row["y"], row["x"]) for row in rows("out.csv")][1:3] == [("0", "50"), ("50", "0")]

    image, truth = mosaic()
    save(tmp_path / "scene.png", image)
    save(tmp_path / "truth.png", truth)
    status, out, _ = run("segment model.gputex scene.png -o classes.png --truth truth.png")
    accuracy = np.mean(np.asarray(Image.open("classes.png")) == truth)
    assert (status, accuracy > 0.96) == (0, True)
    assert f"Accuracy: {accuracy:.2%}" in out
    recall = np.mean(np.asarray(Image.open("classes.png"))[truth == 0] == 0)
    assert [line.split()[0] for line in out.splitlines()[:2]] == ["recall", f"{recall:.1%}"]
    Image.open("classes.overlay.png").verify()


def test_train_on_masks_that_lie_beside_their_images(run, tmp_path):
    image, truth = mosaic()
    save(tmp_path / "parts/a.png", image)
    save(tmp_path / "parts/a_mask.png", truth * 100)
    status, out, _ = run("train parts --truth parts -o model.gputex")
    assert (status, "3 classes (0, 100, 200) from 1 image" in out) == (0, True)
    status, _, err = run("train parts --truth parts --tile 32 -o model.gputex")
    assert (status, "--tile has no use with --truth" in err) == (2, True)


def test_map_draws_its_sheet(run):
    status, out, _ = run("map photos/grain/0.png -o map.tif --step 2 --sheet sheet.png")
    assert (status, out.startswith("Wrote 13 bands of 32×32")) == (0, True)
    Image.open("sheet.png").verify()


def test_a_command_replaces_only_its_own_kind_of_picture(run):
    mapping, segmenting = "map photos/grain/0.png", "segment photos/grain/0.png --clusters 2"
    for line in [f"{mapping} -o map.tif --sheet sheet.png", f"{segmenting} -o classes.tif"] * 2:
        assert run(line)[0] == 0
    assert run(f"{segmenting} -o classes.png")[0] == 0
    for line in (
        f"{segmenting} -o map.tif",
        f"{segmenting} -o sheet.png",
        f"{mapping} -o classes.tif",
        f"{mapping} -o map.tif --sheet classes.png",
    ):
        assert "--overwrite" in run(line)[2]


@pytest.mark.parametrize(
    ("line", "table"),
    [
        ("predict model photos -o out.csv", "out.csv"),
        ("evaluate photos --features oltp --classifier lda", "evaluation/misclassified.csv"),
    ],
)
def test_a_corrected_table_is_kept(run, line, table):
    run("train photos -o model --features oltp")
    assert (run(line)[0], run(line)[0]) == (0, 0)
    Path(table).write_text("corrected")
    os.utime(table, (Path(table).stat().st_mtime + 5,) * 2)
    assert "--overwrite" in run(line)[2]
    assert Path(table).read_text() == "corrected"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train empty -o m", "has no images"),
        ("evaluate single", "only one class"),
        ("evaluate photos -o photos/report", "would become a class"),
        ("train photos -o notes.csv", "--overwrite"),
        ("train photos -o m --strokes notes.csv", "give the image"),
        ("train photos -o m --augment --tile 26 --features mrelbp", "augmenting leaves"),
        ("predict notes.csv photos -o out.csv", "not a gputex model"),
        ("predict missing photos -o out.csv", "gputex train"),
        ("segment photos/grain/0.png -o out.png", "--clusters"),
        ("segment photos/grain/0.png --clusters 2 -o out.jpg", ".png or .tif"),
        ("segment photos/grain/0.png --clusters 2 -o photos/grain/0.png", "is an input"),
        ("segment photos/grain/0.png --clusters 2 -o photos/grain/1.png", "--overwrite"),
        ("segment notes.csv photos/grain/0.png -o out.png --seed 1", "is for --clusters"),
        ("map notes.csv -o out.tif", "is not a PNG"),
        ("map photos/grain/0.png -o out.png", "end out.png in .tif"),
    ],
)
def test_bad_input_gets_one_line(run, line, message):
    Path("notes.csv").write_text("mine")
    shutil.copytree("photos/grain", "single/grain")
    shutil.copytree("photos", "empty")
    Path("empty/slate").mkdir()
    status, out, err = run(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert Path("notes.csv").read_text() == "mine"
