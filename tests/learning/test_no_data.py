"""A pixel holds data if any of its colours does, on every path to its grey and its tints."""

import numpy as np
import pytest
import tifffile

import gputex
from gputex.cli import main
from gputex.learning.classify.copies import asked_copies
from gputex.learning.classify.images import ImageArrays
from gputex.learning.classify.recipe import Recipe
from gputex.learning.common.changes import Change, Noise, RotateObliquely, changed
from gputex.learning.common.measuring import tiles_for
from gputex.learning.data.dataset import load_dataset
from gputex.learning.data.labelled import open_labelled
from gputex.learning.data.squares import scattered_squares
from tests.learning.scenes import save

pytestmark = pytest.mark.usefixtures("no_workers")


def pictures(black_rows=0):
    """Four in which red is 0 on the left half, and all the colours are 0 on some rows."""
    colours = np.random.default_rng(0).integers(1, 256, (4, 32, 32, 3), np.uint8)
    colours[:, :, :16, 0] = 0
    colours[:, :black_rows] = 0
    return colours


def masked(colours):
    """Hide the pixels that are 0 in every colour."""
    return np.ma.array(colours, mask=np.repeat(~colours.any(-1, keepdims=True), 3, -1))


def dataset(folder, colours):
    for number, picture in enumerate(colours):
        save(folder / f"{number // 2}/{number}.png", picture)
    recipe = Recipe.of(None, 8, colour=True)
    with open_labelled(folder, nodata=0) as labelled:
        return load_dataset(labelled, recipe.features, extra=recipe.tints)


@pytest.mark.parametrize(("black_rows", "share"), [(0, 1), (8, 0.75)])
def test_copies_of_files_and_of_masked_arrays_count_what_reading_counts(
    tmp_path, black_rows, share
):
    colours = pictures(black_rows)
    data = dataset(tmp_path, colours)
    for source in (data, ImageArrays(masked(colours), -1, 2, "cpu")):
        for _, tiles in tiles_for(source, np.arange(4), data.columns):
            noisy = changed(tiles, Noise(by_channel=True), np.random.default_rng(0))
            assert [each.mask().mean() for each in (*tiles, *noisy)] == [share] * 6
        [block] = asked_copies(source, 4, [Change()], data.columns, seed=0)
        np.testing.assert_allclose(block.values, data.values, atol=1e-12)


def test_a_grey_copy_and_a_segmenters_squares_lose_no_pixel_to_one_colour(tmp_path):
    data, rng = dataset(tmp_path, pictures()), np.random.default_rng(0)
    for _, tiles in tiles_for(data, np.arange(4), data.columns):
        assert all(each.mask().all() for each in changed(tiles, RotateObliquely(to_grey=True), rng))
    stacks = list(scattered_squares(data, 4, 30, rng).read(True))
    assert [[each.mask().mean() for each in planes] for planes in stacks] == [[1, 1, 1]] * 4


def test_the_transformer_counts_a_masked_array_as_its_file(tmp_path):
    colours = pictures(black_rows=8)
    table = gputex.extract(save(tmp_path / "a.png", colours[0]), "riu2", nodata=0, workers=1)
    expected = [table[name][0].as_py() for name in gputex.feature_names("riu2")]
    stack = masked(colours)
    for images, axis in ((stack, -1), (list(stack), -1), (np.moveaxis(stack, -1, 1), 1)):
        found = gputex.TextureFeatures("riu2", channel_axis=axis).transform(images)
        np.testing.assert_allclose(found[0], expected)


def test_no_value_that_a_masked_array_hides_is_mixed_into_grey():
    colours = pictures()
    expected = gputex.features(colours[:, :, 16:], "riu2", channel_axis=-1)
    found = gputex.TextureFeatures("riu2", channel_axis=-1).transform(
        np.ma.masked_equal(colours, 0)
    )
    np.testing.assert_allclose(found, expected)


def test_map_keeps_the_values_of_a_tint_as_extract_does(tmp_path):
    colours = np.full((32, 32, 3), 100, np.uint8)
    colours[:, 16:, 0] = 250  # a redness of 0.71, beside one of 0.5
    image, output = save(tmp_path / "a.png", colours), tmp_path / "map.tif"
    feature = "gray:levels=3:low=0:high=1"
    table = gputex.extract(image, feature, channel="redness", keep=(0.4, 0.6), workers=1)
    assert [table[name][0].as_py() for name in gputex.feature_names(feature)] == [0, 1, 0]
    line = f"--features {feature} --channel redness --keep 0.4:0.6 --window 3"
    with pytest.raises(SystemExit) as stop:
        main(["map", str(image), "-o", str(output), *line.split()])
    assert not stop.value.code
    maps = tifffile.imread(output)
    maps = maps if maps.shape[-1] == 3 else np.moveaxis(maps, 0, -1)
    assert (maps[:, :16] == [0, 1, 0]).all()
    assert np.isnan(maps[:, 18:]).all()
