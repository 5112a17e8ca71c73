import numpy as np
import pytest
from PIL import Image, ImageFilter
from scipy import ndimage

import gputex
from tests import samples
from tests.samples import assert_close


def touching_objects(shape, seed=0):
    """Cells that touch each other and the border, with odd ids, a speck and a split object."""
    rng = np.random.default_rng(seed)
    seeds = np.zeros(shape, np.uint32)
    seeds[tuple(rng.integers(0, shape, (9, 2)).T)] = [0, 3, 3, 8, 70_000, 12, 2**32 - 1, 1, 500]
    seeds[0, 0] = 77
    nearest = ndimage.distance_transform_edt(
        seeds == 0, return_distances=False, return_indices=True
    )
    regions = seeds[tuple(nearest)]
    regions[20:26, 5:9], regions[-1, -1] = 0, 99
    return regions


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_each_row_is_the_features_under_that_objects_mask(dtype, device):
    image, regions = samples.tiles((45, 61), dtype), touching_objects((45, 61))
    spec, mask = (
        "oltp,ulbpm,glcm:levels=16:range=tile,clbp:radius=1",
        samples.mask(image.shape, holes=0.005),
    )
    ids, values = gputex.region_features(image, regions, spec, mask=mask, device=device)
    assert ids.tolist() == np.unique(regions)[1:].tolist()
    assert_close(values, [gputex.features(image, spec, mask=mask & (regions == i)) for i in ids])


def test_no_objects_a_binary_mask_and_a_tiny_image(device):
    image = samples.tiles((5, 6))
    assert gputex.region_features(image, image * 0, device=device).values.shape == (0, 38)
    ids, values = gputex.region_features(image, np.ones((5, 6), bool), "oltp,mrelbp", device=device)
    assert ids.tolist() == [1]
    assert_close(values[0, :25], gputex.features(image, "oltp"))
    assert np.isnan(values[0, 25:]).all()


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        (np.ones((4, 5), int), "same size"),
        (np.full((5, 5), 0.5), "whole numbers"),
        (-np.eye(5, dtype=int), "label -1"),
    ],
)
def test_bad_regions(regions, message):
    with pytest.raises(ValueError, match=message):
        gputex.region_features(np.zeros((5, 5)), regions)


def disc(side=64):
    y, x = np.indices((side, side)) - side / 2
    return np.uint8(255) * (np.hypot(y, x * 1.2) < side / 3)


@pytest.mark.parametrize(
    "soften",
    [
        lambda mask: mask.resize((150, 150), Image.Resampling.BILINEAR),
        lambda mask: mask.resize((150, 150), Image.Resampling.BICUBIC),
        lambda mask: mask.resize((40, 40), Image.Resampling.LANCZOS),
        lambda mask: mask.filter(ImageFilter.GaussianBlur(3)),
        lambda mask: mask.rotate(20, Image.Resampling.BILINEAR),
    ],
)
def test_a_soft_edge_is_not_hundreds_of_objects(soften):
    mask = np.asarray(soften(Image.fromarray(disc())))
    with pytest.raises(ValueError, match=r"soft edge.*nearest neighbour"):
        gputex.region_features(np.zeros(mask.shape), mask)
    assert len(gputex.region_features(np.zeros(mask.shape), mask > 127).ids) == 1


@pytest.mark.parametrize("seed", range(10))
def test_specks_and_crowded_small_cells_are_objects(seed):
    rng = np.random.default_rng(seed)
    specks, count = ndimage.label(rng.random((60, 60)) < 0.02 + 0.03 * seed)
    assert len(gputex.region_features(np.zeros((60, 60)), specks, "riu2").ids) == count
    seeds, count = ndimage.label(rng.random((60, 60)) < 0.06)  # cells of about 4×4, with no gaps
    cells = seeds[tuple(ndimage.distance_transform_edt(seeds == 0, return_indices=True)[1])]
    assert len(gputex.region_features(np.zeros((60, 60)), cells, "riu2").ids) == count


def test_whole_floats_are_labels(device):
    image, regions = samples.tiles((16, 24)), np.kron([[7, 0, 2]], np.ones((16, 8), int))
    expected = gputex.region_features(image, regions, device="cpu")
    ids, values = gputex.region_features(image, np.where(regions, regions, np.nan), device=device)
    assert ids.tolist() == [2, 7]
    assert_close(values, expected.values)
