"""Copies of a picture are found, and other pictures are not taken for them."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from gputex.core.pixels import Pixels
from gputex.learning.common import signatures
from gputex.learning.common.signatures import copy_pairs, signature_of
from gputex.learning.data.dataset import load_dataset
from gputex.learning.data.labelled import open_labelled
from gputex.learning.evaluation import evaluate
from gputex.synthetic import textures
from tests.learning.scenes import save
from tests.scans import noise, scan, sitk, write_scan

pytestmark = pytest.mark.usefixtures("no_workers")

NARROWINGS = {
    "shift": lambda deep: deep >> 8,
    "min-max": lambda deep: np.interp(deep, [deep.min(), deep.max()], [0, 255]).round(),
    "window": lambda deep: np.interp(deep, np.percentile(deep, [40, 80]), [0, 255]).round(),
    "gamma": lambda deep: 255 * (deep / deep.max()) ** 0.45,
}


def deep_picture(seed):
    noise = np.random.default_rng(seed).integers(64, size=(48, 48))
    return (textures(48, seed)["gravel"].astype(int) * 64 + noise).astype(np.uint16)


def pairs_among(pictures):
    return sorted(copy_pairs([signature_of(Pixels(each), each.shape) for each in pictures]))


def originals(folder, **options):
    with open_labelled(folder, **options) as labelled:
        data = load_dataset(labelled, "riu2")
    return {name: data.names[k] for name, k in zip(data.names, data.originals, strict=True)}


@pytest.mark.parametrize("narrow", NARROWINGS.values(), ids=NARROWINGS)
def test_8_bit_copies_are_paired_with_their_originals_alone(narrow, monkeypatch):
    monkeypatch.setattr(signatures, "_PAIRS_AT_ONCE", 60)
    deep = list(map(deep_picture, range(10)))
    shallow = [narrow(each).astype(np.uint8) for each in deep]
    assert pairs_among(deep + shallow) == [(k, k + 10) for k in range(10)]


def test_sparse_pictures_are_copies_only_if_all_their_steps_agree():
    dots = np.zeros((3, 500, 500), np.uint8)
    dots[[0, 1, 2], [7, 7, 300], [9, 9, 11]] = 200, 90, 200
    assert pairs_among(dots) == [(0, 1)]
    assert signature_of(Pixels(np.ones((9, 9))), (9, 9)) is None


def test_what_is_no_data_does_not_count():
    ramp, has_data = np.add.outer(np.arange(48), np.arange(48)), np.zeros((48, 48), bool)
    has_data[:8, :8] = True
    pictures = [np.where(has_data, deep_picture(seed), ramp) for seed in (0, 1)]
    assert pairs_among(pictures) == [(0, 1)]
    assert not list(copy_pairs([signature_of(Pixels(each, has_data), ()) for each in pictures]))


def test_8_bit_copies_do_not_flatter_random_labels(tmp_path):
    for seed in range(24):
        deep, narrow = deep_picture(seed), list(NARROWINGS.values())[seed % 2]
        save(tmp_path / f"{'ab'[seed // 12]}/{seed}.png", deep)
        save(tmp_path / f"{'ab'[seed // 12]}/{seed} small.png", narrow(deep).astype(np.uint8))
    found = evaluate(tmp_path, "ulbp,ulbp:radius=2", "nearest")
    assert len(set(found.data.originals)) == 24
    assert found.trials[0].accuracy < 0.7


def test_a_grey_copy_and_a_copy_of_a_stack_are_found_in_their_class(tmp_path):
    colour = np.dstack([textures(48, seed)["gravel"] for seed in range(3)])
    save(tmp_path / "a/colour.png", colour)
    Image.fromarray(colour).convert("L").save(tmp_path / "a/grey.bmp")
    save(tmp_path / "b/colour.png", colour)
    stack = np.array(list(map(deep_picture, range(5))))
    for name, pages in [
        ("deep", stack),
        ("shallow", (stack >> 6).astype("u1")),
        ("top", stack[:2]),
    ]:
        tifffile.imwrite(tmp_path / f"b/{name}.tif", pages)
    copies = {name: first for name, first in originals(tmp_path).items() if name != first}
    assert copies == {"a/grey.bmp": "a/colour.png", "b/shallow.tif": "b/deep.tif"}


@pytest.mark.parametrize("orientation", ["RPS", "LAS", "LPI", "ALS"])
def test_a_scan_is_known_whichever_way_its_file_runs(tmp_path, orientation):
    for name, seed in [("a", 0), ("b", 1)]:
        image = scan(noise(seed=seed))
        write_scan(tmp_path / name / "1.nii", image)
        write_scan(tmp_path / name / "2.nrrd", sitk.DICOMOrient(image, orientation))
    assert set(originals(tmp_path, volume=True).values()) == {"a/1.nii", "b/1.nii"}
