import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image

import gputex
from gputex.learning.classify.splits import Origins
from gputex.learning.data import dataset, samples
from gputex.learning.data.dataset import load_dataset, load_splittable
from gputex.learning.data.labelled import open_labelled
from gputex.learning.data.squares import scattered_squares
from tests.learning.scenes import CLASSES, class_folders, save

pytestmark = pytest.mark.usefixtures("no_workers")


def look_over(folder, **options):
    with open_labelled(folder, workers=1, **options) as labelled:
        return labelled


@pytest.mark.parametrize("seed", range(30))
def test_no_split_shares_an_image_or_a_pixel(seed):
    rng = np.random.default_rng(seed)
    side, stride, made = 16, int(rng.choice([5, 8, 16, 20])), []
    image_counts = rng.integers(1, 5, 3)
    for label, count in enumerate(image_counts):
        for image in range(count):
            grid = np.ndindex(rng.integers(1, 12), rng.integers(1, 12))
            made += [(label, 10 * label + image, y * stride, x * stride) for y, x in grid]
    labels, images, *corners = np.transpose(made)
    corners = np.transpose(corners)
    splits = Origins(labels, images, corners, side).splits(int(rng.integers(2, 7)), seed)
    for train, test in splits:
        assert set(labels[train]) == {0, 1, 2}
        same = images[train, None] == images[test]
        assert not same[image_counts[labels[train]] > 1].any()
        overlap = (abs(corners[train, None] - corners[test]) < side).all(axis=2)
        assert not (same & overlap).any()
    tested = np.bincount(np.concatenate([test for _, test in splits]), minlength=len(labels))
    assert tested.max() == 1
    assert tested[image_counts[labels] > 1].all()


@pytest.mark.parametrize("seed", range(40))
def test_a_group_is_never_on_both_sides_even_across_classes(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, rng.integers(2, 12), 30)
    labels = np.unique(rng.choice(3, 30, p=[0.6, 0.3, 0.1]), return_inverse=True)[1]
    splits = Origins(labels, np.arange(30), np.zeros((30, 2)), 1, groups).splits(4, seed)
    for train, test in splits:
        assert set(labels[train]) == set(labels)
        assert not set(groups[train]) & set(groups[test])
    if min(len(set(groups[labels == label])) for label in set(labels)) > 2:
        assert sorted(np.concatenate([test for _, test in splits])) == list(range(30))


def test_samples_are_read_again_as_they_were_measured(photos):
    data = load_dataset(look_over(photos, stride=20), "oltp", tile=24)
    assert (data.classes, len(data)) == (list(CLASSES), 12 * 9)
    wanted = np.array([100, 3, 4, 40])
    stacks = [(rows, tiles[0].values) for rows, tiles in data.stacks(wanted)]
    rows, tiles = map(np.concatenate, zip(*stacks, strict=True))
    assert rows.tolist() == sorted(wanted)
    np.testing.assert_array_equal(gputex.features(tiles, "oltp"), data.values[rows])


def test_what_cannot_be_learnt_from_is_left_out_and_reported(photos):
    (photos / "cells/broken.png").write_text("no picture")
    np.save(photos / "grain/blank.npy", np.full((64, 64), np.nan))
    np.save(photos / "weave/half.npy", np.where(np.arange(64) < 32, np.eye(64), np.nan))
    shutil.copy(photos / "cells/0.png", photos / "loose.png")
    data = load_dataset(look_over(photos), "oltp", tile=32)
    assert np.bincount(data.labels).tolist() == [16, 16, 18]
    assert [name for name, _ in data.report.failures] == ["cells/broken.png", "grain/blank.npy"]
    assert data.report.passed_over == {"outside the class folders": 1}
    for label, image in zip(data.labels, data.images, strict=True):
        assert data.names[image].startswith(CLASSES[label])


def test_wrong_layouts_are_named(photos):
    with pytest.raises(ValueError, match="is a file"):
        look_over(photos / "cells/0.png")
    with pytest.raises(ValueError, match="no class folders"):
        look_over(photos / "cells")
    (photos / ".git").mkdir()
    (photos / "slate").mkdir()
    with pytest.raises(ValueError, match="slate has no images"):
        look_over(photos)
    (photos / "slate/1.png").write_text("no picture")
    with pytest.raises(ValueError, match=r"class 'slate' can be used; slate/1\.png"):
        load_dataset(look_over(photos), "oltp")
    for name in ("slate", "grain", "weave"):
        shutil.rmtree(photos / name)
    with pytest.raises(ValueError, match="only one class, 'cells'"):
        look_over(photos)


def test_a_class_of_one_sample_cannot_be_tested(tmp_path):
    data = load_dataset(look_over(class_folders(tmp_path, images=1)), "oltp")
    assert list(data.lone_images) == list(CLASSES)
    with pytest.raises(ValueError, match=r"'cells' has one image.*`tile=`"):
        data.splits()


@pytest.mark.parametrize("tile", [None, 32])
def test_copies_stay_with_their_original(photos, tile):
    for path in list(photos.glob("*/*.png")):
        Image.open(path).save(path.with_name(f"copy of {path.stem}.tif"))
    # One level makes all rows equal, so only the pixels can tell copies from other images.
    for features in ("oltp", "gray:levels=2:low=300:high=400"):
        data = load_dataset(look_over(photos), features, tile=tile)
        pictures = np.array([name[:-4].replace("copy of ", "") for name in data.names])[data.images]
        splits = data.splits()
        assert len(splits) == 4
        assert not any(set(pictures[train]) & set(pictures[test]) for train, test in splits)


@pytest.mark.parametrize("second", ["0.png", "../notes.txt"])
def test_a_class_left_with_one_picture_is_tiled(photos, second):
    (photos / "notes.txt").write_text("no picture")
    for seed in (1, 2, 3):
        shutil.copy(photos / "cells" / second, photos / f"cells/{seed}.png")
    data = load_splittable(
        labelled := look_over(photos), partial(load_dataset, labelled, "oltp"), None
    )
    assert (data.tile, list(data.lone_images), len(data.splits())) == (32, ["cells"], 4)


def test_too_many_samples_are_refused_before_any_work(photos, monkeypatch):
    labelled, options = look_over(photos, stride=20), {"tile": 24}
    monkeypatch.setattr(samples, "MAX_BYTES", 108 * 25 * 8)
    assert len(load_dataset(labelled, "oltp", **options)) == 108
    monkeypatch.delattr(dataset.extraction, "computed")
    with pytest.raises(ValueError, match=r"108 samples.*at most 54"):
        load_dataset(labelled, "oltp", versions=2, **options)


@pytest.mark.parametrize("turns", [0, 1])
def test_squares_are_cut_from_long_objects_along_the_edges(tmp_path, turns):
    mask = np.zeros((40, 600), np.uint8)
    mask[:20], mask[20:] = 1, 2
    for name in "ab":
        save(tmp_path / f"in/{name}/0.png", np.rot90(100 * mask, turns))
        save(tmp_path / f"masks/{name}/0.png", np.rot90(mask, turns))
    with open_labelled(tmp_path / "in", masks=tmp_path / "masks") as labelled:
        data = load_dataset(labelled, "riu2")
        squares = scattered_squares(data, 200, 16, np.random.default_rng(0))
        stacks = [tiles for [tiles] in squares.read(False)]
    assert [stack.values.shape for stack in stacks] == [(200, 16, 16)] * 2
    for stack in stacks:  # only one object counts in each
        seen = {tuple(np.unique(tile[valid])) for tile, valid in zip(*stack[:2], strict=True)}
        assert seen - {()} == {(100,), (200,)}
