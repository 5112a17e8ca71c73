"""Bands are never dropped as alpha, and a stack of them can be mapped."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputex
from tests import samples
from tests.samples import assert_close

SPEC = "riu2,glcm:levels=8:range=tile"
CALLS = {
    "encode": lambda x, **k: gputex.encode(x, "lbp", **k),
    "histogram": lambda x, **k: gputex.histogram(x, "lbp", **k),
    "cooccurrence": lambda x, **k: gputex.cooccurrence(x, "riu2", **k),
    "haralick": lambda x, **k: gputex.haralick(x, "riu2", **k),
    "features": gputex.features,
    "feature_map": lambda x, **k: gputex.feature_map(x, "riu2", window=5, **k),
    "gray_range": gputex.gray_range,
    "region_features": lambda x, **k: gputex.region_features(x, np.ones((12, 14)), **k).values,
    "transformer": lambda x, **k: gputex.TextureFeatures(**k).fit_transform([x]),
    "classifier": lambda x, **k: (
        gputex.TextureClassifier("riu2", **k).fit([x, x[::-1, ::-1]], [0, 1]).classes_
    ),
}
LAZY = ["encode", "histogram", "cooccurrence", "haralick", "features", "feature_map", "gray_range"]
UNSURE = [("uint8", 0), ("uint16", 0), ("uint16", -1), ("float32", -1)]


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("name", CALLS)
def test_what_may_be_alpha_or_a_band_is_refused(name, count):
    for dtype, axis in UNSURE:
        image = np.moveaxis(samples.tiles((count, 12, 14), dtype), 0, axis)
        with pytest.raises(ValueError, match=r"alpha or a band.*only the first.*no channel_axis"):
            CALLS[name](image, channel_axis=axis)


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("name", sorted(set(CALLS) - {"classifier"}))
def test_alpha_of_a_picture_or_opaque_is_dropped(name, count):
    cases = [("uint8", -1, None), ("uint8", 2, None), ("uint8", 0, 255)]
    for dtype, axis, alpha in [*cases, ("uint16", -1, 65535), ("float32", 0, 1)]:
        bands = samples.tiles((count, 12, 14), dtype)
        if alpha:
            bands[-1] = alpha
        found = CALLS[name](np.moveaxis(bands, 0, axis), channel_axis=axis)
        assert_array_equal(found, CALLS[name](bands[:-1], channel_axis=0))


def test_alpha_is_checked_on_a_card_and_under_a_mask(cupy):
    bands = samples.tiles((4, 12, 14), "float32")
    with pytest.raises(ValueError, match="alpha or a band"):
        gputex.features(cupy.asarray(bands), channel_axis=0)
    bands[3] = 1
    expected = gputex.features(bands[:3], channel_axis=0, device="cpu")
    assert_close(gputex.features(cupy.asarray(bands), channel_axis=0).get(), expected)
    hidden = np.ma.array(bands, mask=~samples.mask(bands.shape))
    expected = gputex.features(bands[:3], channel_axis=0, mask=~hidden.mask.any(0), device="cpu")
    assert_close(gputex.features(hidden, channel_axis=0, device="cpu"), expected)


def never_computed(shape, dtype):
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    return da.from_delayed(dask.delayed(pytest.fail)("it was computed"), shape, dtype)


@pytest.mark.parametrize("name", LAZY)
def test_dask_is_not_computed_to_tell(name):
    with pytest.raises(ValueError, match="alpha or a band"):
        CALLS[name](never_computed((4, 12, 14), "uint16"), channel_axis=0)
    if name != "gray_range":
        lazy = CALLS[name](never_computed((12, 14, 4), "uint8"), channel_axis=-1)
        assert lazy.shape == CALLS[name](np.zeros((12, 14), np.uint8)).shape


def each_alone(bands, masks):
    pairs = zip(bands, masks, strict=True)
    return np.stack([gputex.feature_map(b, SPEC, window=5, step=2, mask=m) for b, m in pairs])


def test_each_image_of_a_stack_is_mapped(device):
    bands, masks = samples.tiles((6, 12, 14), "uint16"), samples.mask((6, 12, 14))
    bands[1] //= 16  # each has its own range
    options, expected = {"window": 5, "step": 2, "device": device}, each_alone(bands, masks)
    assert_close(gputex.feature_map(bands, SPEC, mask=masks, **options), expected)
    grid = gputex.feature_map(
        bands.reshape(2, 3, 12, 14), SPEC, mask=masks.reshape(2, 3, 12, 14), **options
    )
    assert_close(grid, expected.reshape(2, 3, 6, 7, -1))
    last = np.moveaxis(bands, 0, -1)
    found = gputex.feature_map(last, SPEC, mask=masks[0], channel_axis=-1, **options)
    assert_close(found, each_alone(bands, [masks[0]] * 6))
    assert gputex.feature_map(bands[:0], SPEC, **options).shape == (0, 6, 7, 23)


def test_a_stack_on_a_card_is_mapped_there(cupy):
    bands = samples.tiles((2, 12, 14))
    found = gputex.feature_map(cupy.asarray(bands), SPEC, window=5, step=2)
    assert_close(found.get(), each_alone(bands, [None] * 2))


def test_a_dask_stack_is_mapped_lazily():
    da, options = pytest.importorskip("dask.array"), {"window": 5, "step": 2}
    for shape in [(2, 3, 12, 14), (0, 12, 14)]:
        lazy = gputex.feature_map(never_computed(shape, "uint16"), SPEC, **options)
        assert lazy.shape == (*shape[:-2], 6, 7, 23)
    bands, masks = samples.tiles((5, 12, 14), "uint16"), samples.mask((5, 12, 14))
    lazy = gputex.feature_map(da.from_array(bands, (2, 7, 14)), SPEC, mask=masks, **options)
    assert_close(lazy.compute(), each_alone(bands, masks))
    last = da.from_array(np.moveaxis(bands, 0, -1), (12, 8, 2))
    lazy = gputex.feature_map(last, SPEC, mask=masks[0], channel_axis=-1, **options)
    assert_close(lazy.compute(), each_alone(bands, [masks[0]] * 5))


@pytest.mark.parametrize("channel_axis", [0, -1])
def test_five_channels_are_mapped_one_by_one(channel_axis):
    bands = samples.tiles((5, 12, 14))
    found = gputex.feature_map(
        np.moveaxis(bands, 0, channel_axis), window=5, channel_axis=channel_axis
    )
    assert_close(found, np.stack([gputex.feature_map(band, window=5) for band in bands]))
