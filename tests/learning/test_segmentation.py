import itertools

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw

from gputex.files.read import read_image
from gputex.learning.data.strokes import read_strokes
from gputex.learning.prediction import predict
from gputex.learning.segment.potts import beliefs
from gputex.learning.segmentation import segment
from gputex.learning.training import train, train_strokes
from gputex.synthetic import textures
from tests.learning.scenes import mosaic, save
from tests.samples import read_labels

pytestmark = pytest.mark.usefixtures("no_workers")

LINES = [(85, 60, 115, 90), (15, 20, 30, 130), (185, 20, 175, 130)]
COLOURS = ["#0000ff", "#00a000", "#ff0000"]


@pytest.fixture
def scene(tmp_path):
    image, truth = mosaic()
    return save(tmp_path / "scene.png", image), truth


def painted(ground, paints, zoom=1):
    pen = ImageDraw.Draw(ground)
    for line, paint in zip(LINES, paints, strict=True):
        pen.line([zoom * end for end in line], paint, 5 * zoom)
    return ground


@pytest.mark.parametrize("shape", [(1, 7), (7, 1)])
def test_beliefs_on_a_chain_pick_the_best_labelling(shape):
    for seed in range(5):
        scores = np.random.default_rng(seed).normal(size=(3, 7))
        every = np.array(list(itertools.product(range(3), repeat=7)))
        worth = scores[every, range(7)].sum(axis=1) - 0.8 * (np.diff(every) != 0).sum(axis=1)
        found = beliefs(scores.reshape(3, *shape), 0.8).argmax(axis=0)
        assert found.ravel().tolist() == every[worth.argmax()].tolist()


def test_pieces_leave_no_seams(model, tmp_path, monkeypatch):
    image, truth = mosaic(300, 530)
    path = save(tmp_path / "scene.png", image)
    segment(model, path, tmp_path / "whole.png")
    monkeypatch.setattr("gputex.learning.data.scene.PIECE", 256)
    for name in ("pieces.png", "pieces.tif"):
        segment(model, path, tmp_path / name)
        with Image.open(tmp_path / name) as found:
            np.testing.assert_array_equal(found, read_labels(tmp_path / "whole.png"))
    assert np.mean(read_labels(tmp_path / "whole.png") == truth) > 0.98


def test_haze_changes_nothing(model, scene, tmp_path):
    faint = save(tmp_path / "faint.png", read_image(scene[0]) + np.uint16(30_000))
    for path, name in ((scene[0], "a.png"), (faint, "b.png")):
        segment(model, path, tmp_path / name)
    np.testing.assert_array_equal(read_labels(tmp_path / "a.png"), read_labels(tmp_path / "b.png"))


def test_classes_that_differ_in_contrast_alone_are_told_apart(tmp_path):
    rng, truth = np.random.default_rng(0), mosaic()[1] == 0

    def noise(spread):
        return rng.normal(100, spread, truth.shape).astype(np.float32)

    save(tmp_path / "classes/calm/0.tif", noise(4))
    save(tmp_path / "classes/rough/0.tif", noise(20))
    model, _ = train(tmp_path / "classes", "oltp", workers=1)
    segment(model, save(tmp_path / "in.tif", noise(4 + 16 * truth)), tmp_path / "out.png")
    assert np.mean(read_labels(tmp_path / "out.png") == truth) > 0.97


def test_a_minor_texture_among_scattered_gaps_is_found(tmp_path):
    pictures, (y, x) = textures(256), np.mgrid[:256, :256]
    truth = np.hypot(y - 128, x - 100) < 55
    image = np.where(truth, pictures["cells"], pictures["gravel"]).astype(np.float32)
    image[np.random.default_rng(0).random(image.shape) < 0.02] = np.nan
    known = save(tmp_path / "truth.png", truth)
    found = segment(2, save(tmp_path / "in.tif", image), tmp_path / "out.png", truth=known)
    assert found.score.accuracy > 0.96


def test_no_data_gets_no_class_and_no_score(model, tmp_path):
    image, truth = mosaic()
    image = image.astype(np.int16)
    image[:40, :70] = -9999
    tags = [(42113, "s", 0, "-9999"), (33550, "d", 3, (2, 2, 0))]
    tifffile.imwrite(tmp_path / "in.tif", image, extratags=tags)
    known = save(tmp_path / "truth.png", truth)
    found = segment(model, tmp_path / "in.tif", tmp_path / "out.tif", truth=known)
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        classes, page = file.asarray(), file.pages.first
        assert (page.nodata, page.tags[33550].value) == (255, (2, 2, 0))
    np.testing.assert_array_equal(classes == 255, image == -9999)
    assert found.score.pixels == image.size - 40 * 70
    assert found.score.accuracy == np.mean((classes == truth)[classes != 255]) > 0.96
    segment(model, tmp_path / "in.tif", tmp_path / "out.png")
    with Image.open(tmp_path / "out.png") as picture:
        assert picture.info["transparency"] == 255
        np.testing.assert_array_equal(picture, classes)


def test_truth_of_any_values_or_colours_is_paired_by_overlap(model, scene, tmp_path):
    path, truth = scene
    colours = np.array([[200, 0, 0], [0, 0, 0], [0, 9, 9]], np.uint8)
    for table, first in ((np.array([255, 0, 32], np.uint8), "255"), (colours, "#c80000")):
        known = save(tmp_path / "truth.png", table[truth])
        score = segment(model, path, tmp_path / "out.png", truth=known).score
        assert score.pairs["cells"] == first
        assert score.accuracy == np.mean(read_labels(tmp_path / "out.png") == truth)


def test_strokes_grow_into_regions_that_keep_their_values(scene, tmp_path):
    path, truth = scene
    painted(Image.new("L", truth.shape[::-1]), (1, 7, 255)).save(tmp_path / "strokes.png")
    model = train_strokes(path, tmp_path / "strokes.png")
    values = np.array([1, 7, 255], np.uint8)
    segment(model, path, tmp_path / "out.png")
    assert np.mean(read_labels(tmp_path / "out.png") == values[truth]) > 0.96

    swapped = np.array([7, 255, 1], np.uint8)[truth]  # paired by name, so this is all wrong
    swapped[:30] = 0
    score = segment(
        model, path, tmp_path / "out.png", truth=save(tmp_path / "t.png", swapped)
    ).score
    assert (score.pairs, score.pixels) == (None, np.count_nonzero(swapped))
    assert score.accuracy < 0.04
    with pytest.raises(ValueError, match="use `gputex segment`"):
        predict(model, path)
    deep = save(tmp_path / "deep.png", read_image(path).astype(np.uint16) * 257)
    with pytest.raises(ValueError, match=r"uint16 pixels.*uint8"):
        segment(model, deep, tmp_path / "out.png")


def test_strokes_are_found_on_any_ground(scene, tmp_path):
    path, truth = scene
    size = truth.shape[::-1]
    on_white = painted(Image.new("RGB", size, "white"), COLOURS)
    large = Image.new("RGB", (4 * size[0], 4 * size[1]), "white")
    pictures = {
        "white": on_white,
        "black": painted(Image.new("RGB", size), COLOURS),
        "clear": painted(Image.new("RGBA", size), COLOURS),
        "image": painted(Image.fromarray(read_image(path)).convert("RGB"), COLOURS),
        "palette": on_white.quantize(4),
        "soft": painted(large, COLOURS, 4).reduce(4),
        "grey": painted(Image.new("L", size, 255), (0, 1, 2)),
        "grey as colour": painted(Image.new("L", size), (1, 2, 3)).convert("RGB"),
    }
    for name, picture in pictures.items():
        picture.save(tmp_path / "strokes.png")
        strokes = read_strokes(tmp_path / "strokes.png", truth.shape)
        expected = {"grey": list("012"), "grey as colour": list("123")}.get(name, COLOURS)
        assert sorted(strokes.names) == expected, name
        under = [expected[k] for k in truth[tuple(strokes.centres.T)]]
        assert under == [strokes.names[k] for k in strokes.labels], name


def test_unusable_strokes_are_explained(scene, tmp_path):
    path, truth = scene
    for name, pixels, message in (
        ("a.png", np.zeros_like(truth), "0 classes"),
        ("b.png", (truth == 0).astype(np.uint8), "only the class 1"),
        ("c.png", truth[:50], "203×50, but the image is 203×150"),
        ("d.jpg", truth, "JPEG"),
    ):
        with pytest.raises(ValueError, match=message):
            train_strokes(path, save(tmp_path / name, pixels))


def test_clusters_find_the_textures(scene, tmp_path):
    path, truth = scene
    found = segment(3, path, tmp_path / "out.png", truth=save(tmp_path / "truth.png", truth))
    assert found.score.accuracy > 0.94
    for pixels in (np.zeros((64, 64), np.uint8), np.full((64, 64), np.nan, np.float32)):
        with pytest.raises(ValueError, match="too small, flat or empty"):
            segment(2, save(tmp_path / "plain.tif", pixels), tmp_path / "out.png")


def test_the_sipi_mosaic_reaches_its_target(data, tmp_path):
    for value, n in {32: 1, 64: 8, 96: 7, 128: 5, 160: 11, 192: 6, 224: 10, 255: 9}.items():
        save(tmp_path / f"scans/{value}/scan.png", read_image(data / f"sipi/1.2.{n:02}.tiff"))
    model, _ = train(tmp_path / "scans", "oltp", workers=1)
    image, truth = (data / f"sipi/texmos2.{kind}512.tiff" for kind in "ps")
    score = segment(model, image, tmp_path / "out.png", truth=truth).score
    assert score.pairs is None
    assert score.accuracy >= 0.92


@pytest.mark.parametrize("paints", [[(255, 0, 0), (0, 0, 255)], [(1, 1, 1), (2, 2, 2)]])
def test_erased_strokes_do_not_count(tmp_path, paints):
    layer = np.full((40, 40, 4), (255, 255, 255, 0), np.uint8)
    layer[5:10], layer[15:20] = ((*paint, 255) for paint in paints)
    layer[25:30], layer[35:] = (0, 255, 0, 0), (*paints[0], 0)
    strokes = read_strokes(save(tmp_path / "strokes.png", layer), (40, 40))
    assert (len(strokes.names), strokes.centres[:, 0].max()) == (2, 19)
