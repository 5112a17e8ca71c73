"""Colour, several channels, and what a segmenter learns from the image in front of it."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from gputex.core.colours import TINTS
from gputex.core.pixels import Pixels
from gputex.files.read import open_image
from gputex.files.read.raster import Raster
from gputex.learning.model import load_model
from gputex.learning.segment import segmenter
from gputex.learning.segment.drift import drifted, is_kept
from gputex.learning.segmentation import segment
from gputex.learning.training import train, train_strokes
from gputex.synthetic import textures
from tests.learning.scenes import CLASSES, mosaic, save
from tests.learning.test_model import STORED, rewrite
from tests.samples import read_labels

pytestmark = pytest.mark.usefixtures("no_workers", "few_patches")

DISC = mosaic(200, 240)[1] == 0
HUES = np.array([[-20, 6, 20], [20, -6, -20]])  # which leave the grey as it is


def noise(seed, shape=DISC.shape):
    return np.random.default_rng(seed).normal(128, 20, shape).clip(30, 225)


def coloured(grey, hues):
    return (0.8 * grey[..., None] + 25 + hues).round().astype(np.uint8)


def strokes(folder, truth):
    """A bar in the depth of each class."""
    painted = np.zeros(truth.shape, np.uint8)
    for label in range(truth.max() + 1):
        depth = ndimage.distance_transform_edt(np.pad(truth == label, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        painted[y - 15 : y + 15, x - 2 : x + 2] = label + 1
    return save(folder / "strokes.png", painted)


def accuracy(model, image, truth, **options):
    known = save(image.with_name("truth.png"), truth.astype(np.uint8))
    return segment(model, image, image.with_name("out.png"), truth=known, **options).score.accuracy


@pytest.mark.parametrize("way", ["folders", "strokes", "clusters"])
def test_classes_that_differ_in_colour_alone_are_told_apart(tmp_path, way):
    image = save(tmp_path / "in.png", coloured(noise(0), HUES[DISC.astype(int)]))
    if way == "clusters":
        assert accuracy(2, image, DISC) > 0.96
        assert accuracy(2, image, DISC, channel="grey") < 0.8
        return
    if way == "folders":
        for label, hue in enumerate(HUES):
            save(tmp_path / f"classes/{label + 1}/0.png", coloured(noise(label + 1), hue))
        model = train(tmp_path / "classes", "riu2", workers=1)[0]
    else:
        model = train_strokes(image, strokes(tmp_path, DISC))
    model.save(tmp_path / "model")
    assert accuracy(tmp_path / "model", image, DISC + 1) > 0.96
    dark = save(tmp_path / "dark.png", np.array(Image.open(image)) // 2)
    assert accuracy(model, dark, DISC + 1) > 0.96
    with pytest.raises(ValueError, match="has no colour"):
        segment(model, save(tmp_path / "grey.png", DISC), tmp_path / "out.png")


@pytest.mark.parametrize("way", ["folders", "strokes"])
def test_colour_that_is_not_needed_does_not_tie_the_model(tmp_path, way):
    grey, truth = mosaic()
    hues = np.array([*HUES, (0, 0, 0)])
    if way == "folders":
        for label, name in enumerate(CLASSES):
            picture = coloured(textures(128, 1)[name], hues[label])
            save(tmp_path / f"classes/{label + 1}/0.png", picture)
        model = train(tmp_path / "classes", "riu2", workers=1)[0]
    else:
        image = save(tmp_path / "in.png", coloured(grey, hues[truth]))
        model = train_strokes(image, strokes(tmp_path, truth))
    swapped = coloured(grey, np.roll(hues, 1, axis=0)[truth])
    for name, pixels in {"swapped": swapped, "grey": grey}.items():
        assert accuracy(model, save(tmp_path / f"{name}.png", pixels), truth + 1) > 0.95


@pytest.mark.parametrize("way", ["folders", "strokes", "clusters"])
def test_every_chosen_channel_is_used(tmp_path, way):
    truth = mosaic()[1]

    def bands(path, truth, seed):
        """The first shows nothing, and each of the others shows one class."""
        made = textures(max(truth.shape), seed)
        shown = [made[name][: len(truth), : truth.shape[1]] for name in ("weave", "cells")]
        planes = [
            np.where(truth == k, shown[k > 0], noise(seed + k, truth.shape)) for k in (9, 0, 1)
        ]
        return save(path, np.dstack(planes).astype(np.uint8))

    image = bands(tmp_path / "in.png", truth, 10)
    if way == "folders":
        for label in range(3):
            bands(tmp_path / f"classes/{label + 1}/0.png", np.full((128, 128), label), 20 * label)
        model = train(tmp_path / "classes", "riu2", channel="0,1,2", workers=1)[0]
    elif way == "strokes":
        model = train_strokes(image, strokes(tmp_path, truth), channel="0,1,2")
    else:
        model = 3
    assert accuracy(model, image, truth + 1, channel="0,1,2") > 0.94
    turned = save(tmp_path / "turned.png", np.array(Image.open(image))[..., ::-1])
    assert accuracy(model, turned, truth + 1, channel="2,1,0") > 0.94


def test_the_levels_of_many_channels_vote_only_for_their_own_type(tmp_path):
    def bands(path, bright, seed, dtype=np.uint16):
        planes = noise(seed, (9, *DISC.shape))
        planes[8] *= 1 + bright
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, planes.astype(dtype), metadata={"axes": "CYX"})
        return path

    for label in range(2):
        bands(tmp_path / f"classes/{label}/0.tif", label, label)
    train(tmp_path / "classes", "riu2", channel="all", workers=1)[0].save(tmp_path / "model")
    assert accuracy(tmp_path / "model", bands(tmp_path / "in.tif", DISC, 5), DISC) > 0.96
    with pytest.raises(ValueError, match=r"float pixels.*uint16"):
        accuracy(tmp_path / "model", bands(tmp_path / "in.tif", DISC, 5, np.float32), DISC)


def test_each_image_teaches_what_the_training_images_did_not(model, tmp_path):
    grey, truth = mosaic()
    noisy = (0.4 * grey + 0.6 * noise(0, grey.shape)).round()
    image = save(tmp_path / "in.png", coloured(noisy, np.array([*HUES, (0, 0, 0)])[truth]))
    fixed = replace(model, segmenter=replace(model.segmenter, adapts=False))
    assert accuracy(model, image, truth) > max(0.96, accuracy(fixed, image, truth) + 0.02)


def test_no_class_is_invented_in_an_image_of_one_texture(model, tmp_path):
    shaded = textures(200, 9)["weave"] * np.linspace(0.4, 1, 200)
    found = segment(model, save(tmp_path / "in.png", shaded.astype(np.uint8)), tmp_path / "out.png")
    assert found.shares == [0, 0, 1]


def test_pieces_and_bands_leave_no_seams_in_colour(model, tmp_path, monkeypatch):
    grey, truth = mosaic(300, 530)
    image = save(tmp_path / "in.png", coloured(grey, np.array([*HUES, (0, 0, 0)])[truth]))
    segment(model, image, tmp_path / "whole.png")
    monkeypatch.setattr("gputex.learning.data.scene.PIECE", 256)
    monkeypatch.setattr(segmenter, "_CODES_AT_ONCE", 100_000)
    segment(model, image, tmp_path / "pieces.png")
    np.testing.assert_array_equal(*(read_labels(tmp_path / n) for n in ("whole.png", "pieces.png")))


def test_a_model_of_format_1_takes_nothing_from_the_image_or_its_colour(tmp_path):
    grey, truth = mosaic()
    image = save(tmp_path / "in.png", coloured(grey, HUES[truth % 2]))
    Image.open(image).convert("L").save(tmp_path / "grey.png")
    model = load_model(STORED / "format-1.gputex")
    for name in ("in", "grey"):
        segment(model, tmp_path / f"{name}.png", tmp_path / f"{name}.tif")
    assert not model.segmenter.adapts
    np.testing.assert_array_equal(*(read_labels(tmp_path / n) for n in ("in.tif", "grey.tif")))


@pytest.mark.parametrize("planes", [[0, 0], [0, 0, 0, 1], [0, 0, 0, 7], [0, 0, 0, 0.0]])
def test_planes_that_a_model_cannot_have_are_refused(model, tmp_path, planes):
    model.save(tmp_path / "model")
    rewrite(tmp_path / "model", segmenter={"features": model.segmenter.features, "planes": planes})
    with pytest.raises(ValueError, match="damaged"):
        load_model(tmp_path / "model")


def test_drift_spares_some_patches_and_all_that_have_gaps():
    values, turns = noise(0, (20, 30, 30)).astype(np.uint8), np.arange(20)
    valid = np.ones(values.shape, bool)
    valid[0, 5, 5] = False
    found = drifted(Pixels(values, valid), turns, np.random.default_rng(0)).values
    assert found.dtype == values.dtype
    assert (found == values).all(axis=(1, 2)).tolist() == (is_kept(turns) | (turns == 0)).tolist()


def test_a_raster_gives_the_pages_tints_without_holding_them_all(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (1000, 1000, 4), np.uint8)
    np.save(tmp_path / "in.npy", pixels[..., :3])
    corners = np.array([[-5, 990], [400, 3], [600, 600]])
    for path in (tmp_path / "in.npy", save(tmp_path / "in.png", pixels)):
        with open_image(path) as image:
            page = image[0]
            expected, raster = page.read_channels(TINTS), Raster(page, TINTS)
            tracemalloc.start()
            raster.read(slice(0, 9), slice(0, 9))
            held = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
            assert held < sum(tint.values.nbytes for tint in expected)
            for found, whole in zip(raster.squares(corners, 20), expected, strict=True):
                padded = np.pad(whole.filled(), 20, "reflect")
                cut = [padded[y : y + 20, x : x + 20] for y, x in corners + 20]
                np.testing.assert_array_equal(found.filled(), cut)


def test_clusters_need_one_image_that_can_be_read(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/broken.png").touch()
    with pytest.raises(ValueError, match="no image could be read to find clusters in"):
        segment(2, tmp_path / "in", tmp_path / "out", workers=1)


def test_clusters_are_those_of_the_commonest_type_of_pixel(tmp_path):
    made = textures(96)
    save(tmp_path / "in/a.png", made["grain"].astype(np.uint16) * 257)
    save(tmp_path / "in/b.png", made["cells"])
    save(tmp_path / "in/c.png", made["weave"])
    found = segment(2, tmp_path / "in", tmp_path / "out", workers=1)
    [(name, reason)] = found.report.failures
    assert (name, "uint16 pixels" in reason) == ("a.png", True)
    assert found.shares == pytest.approx([0.5, 0.5], abs=0.02)
