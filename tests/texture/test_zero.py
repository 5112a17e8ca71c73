"""The value that means no signal, from which ``oltp`` measures its band."""

import json
import logging

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputex
from gputex.descriptors import parse_features
from gputex.patterns import parse_pattern
from gputex.patterns.rules import Invariance
from gputex.texture.channel_ranges import GrayRanges, zero_of
from gputex.texture.vectors import features_for
from tests import samples
from tests.samples import assert_close
from tests.texture.test_labels import check

OF_OLTP = "oltp{0},oltpm{0},glszm:of=oltp{0},glcm:of=oltp:sigma=0.1{0}"
PLAIN, FROM_AIR = OF_OLTP.format(""), OF_OLTP.format(":zero=-1024")


def scan(shape, seed=0):
    """Soft tissue and air, in Hounsfield units."""
    values = np.random.default_rng(seed).integers(-30, 70, shape, np.int16)
    values[..., :4] = -1024 + abs(values[..., :4]) // 8
    return values


@pytest.mark.parametrize("dtype", samples.TYPES)
def test_labels_of_every_type(dtype, device):
    stack = samples.tiles((2, 12, 17), dtype)
    for spec in ("oltp:zero=-1024", "oltp:zero=40", "oltp:sigma=0.137:zero=-2.5"):
        check(stack, spec, device)
        check(stack, spec, device, samples.mask(stack.shape))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "int32", "float32", "float64"])
def test_a_band_includes_its_ends(dtype, device):
    stack = np.full((4, 3, 3), 20, dtype)  # 60 from the zero, so the band is 17 to 23
    stack[:] = np.reshape([16, 17, 23, 24], (4, 1, 1))
    stack[:, 1, 1] = 20
    for zero in (-40, 80):
        labels = gputex.encode(stack[:, None], gputex.OLTP(zero=zero), device=device)
        assert labels.ravel().tolist() == [0, 8, 8, 23]


@pytest.mark.parametrize(
    ("dtype", "shift"), [("int16", 0), ("float32", 0), ("int32", 0), ("uint16", 3000)]
)
def test_hounsfield_units_equal_the_stored_values(dtype, shift, device):
    units, mask = scan((3, 14, 18)), samples.mask((14, 18))
    given, stored = (units + shift).astype(dtype), (units + 1024).astype(np.uint16)
    spec, regions = OF_OLTP.format(f":zero={shift - 1024}"), np.kron([[1, 2]], np.ones((14, 9)))
    for measure in (
        lambda x, *a, **k: gputex.features(x, *a, mask=mask, **k),
        lambda x, *a, **k: gputex.features(x, *a, ndim=3, **k),
        lambda x, *a, **k: gputex.region_features(x[0], regions, *a, **k).values,
        lambda x, *a, **k: gputex.feature_map(x[0], *a, window=7, step=2, **k),
    ):
        assert_close(measure(given, spec, device=device), measure(stored, PLAIN, device="cpu"))


@pytest.mark.parametrize("ndim", [2, 3])
def test_only_zeros_that_are_not_given_are_filled(ndim):
    lacking = features_for(f"{PLAIN},riu2,glrlm", ndim)
    filled = lacking.with_zero(-1024.0)
    assert filled == features_for(f"{FROM_AIR},riu2,glrlm", ndim)
    assert features_for(filled.stored(), ndim) == filled
    assert [each.lacks_zero for each in lacking] == [True] * 4 + [False] * 2
    assert (lacking.lacks_zero, filled.lacks_zero) == (True, False)
    assert lacking.with_zero(None) == lacking
    stated = features_for(OF_OLTP.format(":zero=0"), ndim)
    assert stated.with_zero(-1024) == stated
    assert str(stated).count("zero=0") == 4


def test_gain_changes_labels_that_have_a_zero():
    assert Invariance.GAIN in gputex.OLTP(zero=0).invariances
    assert gputex.OLTP(zero=-1).invariances == Invariance.ROTATION


@pytest.mark.parametrize("parse", [parse_pattern, parse_features])
def test_a_run_fills_the_zero_of_signed_pixels_only(parse):
    ranges = GrayRanges.of(*json.loads("[[], [null, -1024]]"))
    assert ranges == GrayRanges(zeros=(None, -1024.0))
    for dtype in map(np.dtype, samples.TYPES):
        found = [str(ranges.fill(parse("oltp"), dtype, channel)) for channel in range(3)]
        is_unsigned = dtype.name in ("bool", "uint8", "uint16", "uint32")
        assert found == ["oltp", "oltp" if is_unsigned else "oltp:zero=-1024", "oltp"]


def test_a_run_fills_a_zero_and_a_range_and_tells_both(caplog):
    assert (zero_of((0, 5)), zero_of((-3, 5))) == (None, -3)
    ranges = GrayRanges(((-3, 5),), zeros=(-3,))
    filled = ranges.fill(parse_features("oltp,glcm"), np.dtype("i2"))
    assert str(filled) == "oltp:zero=-3,glcm:low=-3:high=5"
    with caplog.at_level(logging.WARNING, "gputex"):
        ranges.announce()
        GrayRanges(zeros=(None, -7.5)).announce([0, 4])
    assert "from -3 to 5" in caplog.text
    assert "zero=-3." in caplog.text
    assert "low end: zero=-7.5 in channel 4." in caplog.text


def test_a_zero_of_0_changes_nothing():
    units = scan((2, 9, 9))
    assert_array_equal(gputex.encode(units, "oltp:zero=0"), gputex.encode(units, "oltp"))
