"""Features of responses, and shape, in the array functions and the estimators."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from sklearn.base import clone

import gputex
from gputex.core.errors import ReportWarning
from gputex.descriptors import geometry
from gputex.texture import map_job
from tests import samples
from tests.samples import assert_close

BANK = "log:sigma=1.5,none,wavelet:name=haar:band=LH,gabor:wavelength=3:angle=30+150"
FEATURES = "firstorder:range=tile:levels=8,glcm:width=16,riu2"
cpu = {"device": "cpu"}


def measured(responses, features, **options):
    """Return the features of ``(responses, ...)`` arrays as one row."""
    return gputex.features(responses, features, **options, **cpu).ravel()


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_responses_are_the_same_on_every_device(dtype, device):
    tiles = samples.tiles((2, 20, 23), dtype)
    found = gputex.filtered(tiles, f"{BANK},mean:size=3,laws:kernel=L3E3:energy=1", device=device)
    assert found.shape == (2, 7, 20, 23)
    expected = gputex.filtered(tiles, f"{BANK},mean:size=3,laws:kernel=L3E3:energy=1", **cpu)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10 * abs(expected).max())
    assert_array_equal(found[:, 1], tiles)
    np.testing.assert_allclose(found[1, 5], ndimage.uniform_filter(tiles[1], 3, float), atol=1e-7)


def test_one_response_has_the_shape_of_the_tiles_and_stays_on_the_card(cupy):
    volumes = samples.tiles((2, 8, 12, 13))
    found = gputex.filtered(cupy.asarray(volumes), "log:sigma=1.5", ndim=3, spacing=(3, 1, 1))
    assert (type(found), found.shape) == (cupy.ndarray, volumes.shape)
    expected = gputex.filtered(volumes, "log:sigma=1.5", ndim=3, spacing=(3, 1, 1), **cpu)
    np.testing.assert_allclose(found.get(), expected, atol=1e-9)


def test_features_are_those_of_each_response_in_turn(device):
    tiles = samples.tiles((3, 24, 26))
    found = gputex.features(tiles, FEATURES, filter=BANK, device=device)
    assert_close(found, [measured(each, FEATURES) for each in gputex.filtered(tiles, BANK, **cpu)])
    names = gputex.feature_names(FEATURES, filter=BANK)
    assert len(set(names)) == found.shape[1]
    assert names[::64][:3] == [
        "log_sigma1.5_firstorder_mean",
        "firstorder_mean",
        "wavelet_haar_LH_firstorder_mean",
    ]


def test_no_filter_changes_nothing():
    tiles = samples.tiles((2, 12, 12))
    assert_array_equal(
        gputex.features(tiles, "glcm", filter="none"), gputex.features(tiles, "glcm")
    )


@pytest.mark.parametrize("shape", [(40, 45), (14, 30, 31)])
def test_an_object_is_filtered_with_the_image_round_it(shape, device):
    image, regions, ndim = samples.tiles(shape), np.zeros(shape, int), len(shape)
    regions[..., 12:20, 14:21], regions[..., 20:26, 10:30] = 4, 2
    regions[:5] = 0
    options = {"ndim": ndim, "spacing": (2, 1, 1)[-ndim:], "filter": "log:sigma=1.5,mean:size=3"}
    responses, chosen = gputex.filtered(image, **options, **cpu), "ibsi:width=8"
    options |= {"keep": (30, 220), "device": device}
    ids, values = gputex.region_features(image, regions, chosen, **options)
    for number, row in zip(ids, values, strict=True):
        inside = regions == number
        assert_close(row, gputex.features(image, chosen, mask=inside, **options))
        kept = inside & (image >= 30) & (image <= 220)
        expected = measured(responses, chosen, mask=kept, ndim=ndim).reshape(2, -1)
        is_same = ["gldzm" not in name for name in gputex.feature_names(chosen)]
        assert_close(row.reshape(2, -1)[:, is_same], expected[:, is_same])


def test_only_the_box_round_the_objects_goes_to_the_card_and_no_response_comes_back(emulator):
    from tests.emulator import arrays

    image, regions = samples.tiles((400, 400)), np.zeros((400, 400), np.uint8)
    regions[100:120, 200:220] = 1
    with arrays.recorded() as steps:
        gputex.region_features(image, regions, "riu2", filter="log:sigma=1+2", device="cuda")
    assert 36 * 36 in arrays.uploads
    assert arrays.memory["peak"] < image.nbytes
    assert steps[steps.index("convolve1d") :].count("wait") == 1  # for the rows


def test_no_data_does_not_bleed_whatever_marks_it(device):
    image, hole = samples.tiles((30, 32)), np.zeros((30, 32), bool)
    hole[10:15, 12:] = True
    versions = [np.ma.array(np.where(hole, fill, image), mask=hole) for fill in (0, 255)]
    first, *others = (
        gputex.features(each, FEATURES, filter=BANK, device=device)
        for each in (*versions, np.where(hole, np.nan, image))
    )
    assert np.isfinite(first).all()
    assert_close(others, [first, first])
    assert (np.isnan(gputex.filtered(versions[0], BANK, device=device)) == hole).all()


@pytest.mark.parametrize("step", [1, 3])
def test_a_map_is_that_of_each_response_without_seams(step, device, monkeypatch):
    image = samples.tiles((50, 61)).astype(float)
    image[20:30, 25:33] = np.nan
    mask = np.add.outer(range(50), range(61)) > 15
    bank, chosen = "mean:size=3,none,log:sigma=1", "gray:levels=4:range=tile,riu2"
    options = {"window": 5, "step": step, "mask": mask}
    expected = np.dstack(gputex.feature_map(gputex.filtered(image, bank), chosen, **options, **cpu))
    monkeypatch.setattr(map_job, "PIECE_VALUES", {"cpu": 2**14, "cuda": 2**14})
    assert_close(gputex.feature_map(image, chosen, filter=bank, **options, device=device), expected)
    if device == "cpu":
        import dask.array as da

        lazy = gputex.feature_map(da.from_array(image, 22), chosen, filter=bank, **options)
        assert_close(lazy.compute(), expected)


def test_dask_tiles_give_lazy_responses_and_features():
    import dask.array as da

    tiles = samples.tiles((4, 16, 16))
    lazy = da.from_array(tiles, (2, 16, 16))
    assert_array_equal(gputex.filtered(lazy, BANK).compute(), gputex.filtered(tiles, BANK))
    expected = gputex.features(tiles, f"shape,{FEATURES}", filter=BANK)
    assert_close(gputex.features(lazy, f"shape,{FEATURES}", filter=BANK).compute(), expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda tile, chosen, bank: gputex.features(tile, chosen, filter=bank),
        lambda tile, chosen, bank: gputex.feature_map(tile, chosen, filter=bank),
        lambda tile, chosen, bank: gputex.region_features(tile, tile > 99, chosen, filter=bank),
    ],
)
def test_refusals(call):
    tile = samples.tiles((20, 20))
    with pytest.raises(
        ValueError,
        match=r"the response of log:sigma=1, .*use glcm:low=-.*=tile",
    ):
        call(tile, "glcm", "none,log:sigma=1")
    with pytest.raises(ValueError, match="wider than the image or tile of 20×20"):
        call(tile, "riu2", "mean:size=21")
    with pytest.raises(ValueError, match="1mm needs the size of a pixel"):
        call(tile, "riu2", "log:sigma=1mm")
    with pytest.raises(ValueError, match="gabor is a filter, not a feature"):
        call(tile, "gabor:wavelength=4", None)


@pytest.mark.parametrize("shape", [(30, 31), (9, 20, 21)])
def test_shape_is_that_of_the_mask_before_keep_and_is_given_once(shape, device):
    image, ndim = samples.tiles(shape), len(shape)
    smooth = ndimage.gaussian_filter(image / 1.0, 2)
    regions = np.digitize(smooth, np.quantile(smooth, [0.3, 0.6]))
    spacing = (3, 0.5, 0.7)[-ndim:]
    options = {"ndim": ndim, "filter": "mean:size=3+5"}
    names = gputex.feature_names("riu2,shape", **options)
    places = [k for k, name in enumerate(names) if name.startswith("shape_")]
    options |= {"spacing": spacing, "keep": (0, 99), "device": device}
    ids, values = gputex.region_features(image, regions, "riu2,shape", **options)
    assert_close(values[:, places], [geometry.measure(regions == k, spacing) for k in ids])
    alone = gputex.features(image, "shape", mask=regions == 2, **options)
    assert_close(alone, values[1, places])


def test_shape_without_a_mask_is_the_tiles_and_has_no_map():
    tiles = np.zeros((2, 5, 6))
    tiles[1, 0] = np.nan
    assert gputex.features(tiles, "shape")[:, 1].tolist() == [30, 24]
    assert gputex.features(np.zeros((2, 5, 6), int), "shape", spacing=2)[:, 1].tolist() == [120] * 2
    with pytest.raises(ValueError, match="shape measures objects"):
        gputex.feature_map(tiles, "shape", window=3)


def test_a_transformer_chooses_a_range_for_each_response():
    tiles, bank = samples.tiles((6, 32, 32)), "none,log:sigma=1+3"
    fitted = pickle.loads(
        pickle.dumps(clone(gputex.TextureFeatures("glcm", filter=bank)).fit(tiles))
    )
    assert list(fitted.response_ranges_) == ["log:sigma=1", "log:sigma=3"]
    expected = [gputex.features(tiles, "glcm")]
    for text, (low, high) in fitted.response_ranges_.items():
        response = gputex.filtered(tiles, text)
        assert (low, high) == pytest.approx(gputex.gray_range(response))
        expected.append(gputex.features(response, gputex.GLCM(low=low, high=high)))
    assert_close(fitted.transform(tiles), np.hstack(expected))
    assert list(fitted.get_feature_names_out()) == gputex.feature_names("glcm", filter=bank)
    with pytest.warns(ReportWarning, match="outside the grey range"):
        fitted.fit(tiles // 8).transform(tiles)


def test_a_classifier_learns_from_responses():
    pairs = [pair for seed in range(4) for pair in gputex.synthetic.textures(48, seed).items()]
    labels, images = zip(*pairs, strict=True)
    classifier = gputex.TextureClassifier(filter="gabor:wavelength=4+8:angles=2:average=false")
    assert classifier.fit(images[:18], labels[:18]).score(images[18:], labels[18:]) == 1
    assert classifier.columns_.width == 4 * 41
