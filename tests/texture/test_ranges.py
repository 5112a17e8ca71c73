"""Grey ranges on arrays: never guessed, and one for a whole data set."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputex
from gputex.core.errors import ReportWarning
from tests import samples
from tests.samples import STRIPES as S

CONTRAST = "glcm:levels=32:only=contrast"
OBJECTS = np.stack([1000 + 10 * S.astype("u2"), 1000 + 3000 * S.astype("u2")])
ARRAY_FUNCTIONS = [
    lambda x, spec: gputex.features(x, f"glcm{spec}"),
    lambda x, spec: gputex.features(x, f"riu2,gray{spec}"),
    lambda x, spec: gputex.encode(x, f"gray{spec}"),
    lambda x, spec: gputex.histogram(x, f"gray{spec}"),
    lambda x, spec: gputex.cooccurrence(x, f"gray{spec}"),
    lambda x, spec: gputex.haralick(x, f"gray{spec}"),
    lambda x, spec: gputex.feature_map(x, f"glcm{spec}", window=3),
    lambda x, spec: gputex.region_features(x, np.ones(x.shape, int), f"glcm{spec}").values,
]


@pytest.mark.parametrize("call", ARRAY_FUNCTIONS)
@pytest.mark.parametrize("dtype", ["uint16", "int32", "float32"])
def test_deep_pixels_are_refused_with_their_values_and_the_text_to_paste(call, dtype):
    image = OBJECTS[1].astype(dtype)
    for half in ("", ":low=1000"):
        with pytest.raises(ValueError, match=r"1000 to 4000.*gray_range.*range=tile") as refusal:
            call(image, half)
    [ends] = re.findall(r"use \w+(\S+) with", str(refusal.value))
    assert ends == ":low=1000:high=4000"
    assert_array_equal(call(image, ends), call(image, ":range=tile"))


def test_one_range_tells_a_flat_object_from_a_rough_one(device):
    low, high = gputex.gray_range(OBJECTS)
    assert (low, high) == (1000, 4000)
    shared = gputex.features(OBJECTS, f"{CONTRAST}:low={low}:high={high}", device=device)
    assert shared.ravel().tolist() == [0, 720.75]
    own = gputex.features(OBJECTS, f"{CONTRAST}:range=tile", device=device)
    assert own.ravel().tolist() == [720.75, 720.75]


@pytest.mark.parametrize("seed", range(5))
def test_the_range_is_numpys_percentiles_of_the_pixels_that_count(seed):
    images = np.random.default_rng(seed).normal(size=(6, 50, 60))
    mask = samples.mask(images.shape, seed, holes=0.3)
    images[0, 0, :3] = np.nan, np.inf, -np.inf
    kept = images[mask & np.isfinite(images)]
    expected = tuple(np.percentile(kept, (0.1, 99.9), method="inverted_cdf"))
    assert gputex.gray_range(images, mask=mask) == expected
    assert gputex.gray_range(list(images), mask=list(mask)) == expected
    assert gputex.gray_range(np.ma.array(images, mask=~mask)) == expected
    assert gputex.gray_range(np.stack([images] * 3, -1), mask, channel_axis=-1) == expected
    da = pytest.importorskip("dask.array")
    assert gputex.gray_range(da.from_array(images, 20), mask) == expected


def test_a_large_stack_is_sampled_evenly_and_stripes_do_not_fool_it():
    stack = np.tile(S.astype("u2") * 100, (2000, 8, 8)) + np.arange(2000, dtype="u2")[:, None, None]
    stack[5, 5, 5] = 65535
    assert gputex.gray_range(stack) == gputex.gray_range(stack)
    assert gputex.gray_range(stack) == pytest.approx((3, 2095), abs=2)


def test_a_range_on_the_card(cupy):
    assert gputex.gray_range(cupy.asarray(OBJECTS), mask=cupy.asarray(S)) == (1010, 4000)


def test_sparse_flat_and_empty_data_still_get_a_range():
    spots = np.zeros((100, 100), "u2")
    assert gputex.gray_range(spots + 7) == (7, 14)
    assert gputex.gray_range(spots, mask=False) == (0, 1)
    spots[3, 3] = 900
    assert gputex.gray_range(spots) == (0, 900)


def test_the_estimators_choose_a_range_in_fit_and_keep_it():
    transformer = gputex.TextureFeatures(CONTRAST)
    assert transformer.fit_transform(iter(OBJECTS)).ravel().tolist() == [0, 720.75]
    assert transformer.gray_range_ == (1000, 4000)
    assert transformer.transform(OBJECTS[:1]).item() == 0
    with pytest.warns(ReportWarning, match="50.0% of the pixels fall outside"):
        transformer.transform(OBJECTS[1:] + 1)
    with pytest.raises(ValueError, match="set for deeper ones"):
        transformer.transform([S])
    with pytest.raises(ValueError, match="8-bit and deeper"):
        transformer.fit([S, OBJECTS[0]])
    with pytest.raises(ValueError, match="needs a grey range"):
        gputex.TextureFeatures(CONTRAST).transform(OBJECTS)
    classifier = gputex.TextureClassifier(CONTRAST).fit(OBJECTS.repeat(3, 0), [*"aaabbb"])
    assert classifier.predict(OBJECTS[:1]).tolist() == ["a"]
