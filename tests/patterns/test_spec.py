import dataclasses
import pickle

import numpy as np
import pytest

import gputex
from gputex.descriptors import parse_features
from gputex.patterns import parse_pattern


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        ("oltp:sigma=0.03", gputex.OLTP(sigma=0.03)),
        ("riu2:points=24:radius=2.5", gputex.RIU2(points=24, radius=2.5)),
        ("glcm:levels=32", gputex.GLCM(32)),
        ("gray:low=-1e+20:high=3", gputex.Gray(low=-1e20, high=3.0)),
        ("ulbpm:average=false:distances=1+3", gputex.ULBPM(distances=[1, 3], average=False)),
        ("cdtm:only=idm+asm", gputex.CDTM(only=("idm", "asm"))),
    ],
)
def test_text_and_object_are_the_same_thing(text, feature):
    assert parse_features(text) == parse_features(feature)
    assert str(parse_features(feature)) == text
    assert pickle.loads(pickle.dumps(feature)) == feature
    assert (
        eval(repr(feature), {name: getattr(gputex, name) for name in [type(feature).__name__]})
        == feature
    )


def test_text_may_have_spaces_capitals_and_defaults():
    assert str(parse_features(" OLTP:sigma=.05, ulbpm ")) == "oltp,ulbpm"
    assert str(parse_features(["oltp,lbp", gputex.TS()])) == "oltp,lbp,ts"
    assert gputex.OLTP(np.float32(0.05)) == gputex.OLTP()


def test_patterns_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        gputex.OLTP().sigma = 0.1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("otlp", "did you mean oltp"),
        ("", "unknown feature"),
        ("oltp:radius=2", "no option 'radius'; it takes sigma"),
        ("oltp:sigma", "give sigma one value"),
        ("oltp:sigma=0.1:sigma=0.2", "give sigma one value"),
        ("oltp:sigma=-1", "at least 0"),
        ("oltp:sigma=nan", "at least 0"),
        ("ltp:threshold=0", "above 0"),
        ("glcm:levels=1025", "from 2 to 1024"),
        ("glcm:levels=2.5", "whole number"),
        ("glcm:low=5:high=5", "less than high"),
        ("glcm:only=nonsense", "among asm"),
        ("glcm:distances=1+1", "different values"),
        ("riu2:points=33", "from 4 to 32"),
        ("riu2:radius=0", "above 0"),
        ("lbp:points=24", "16,777,216 bins"),
        ("oltp,oltp", "given twice"),
    ],
)
def test_bad_text_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        parse_features(text)


def test_sizes_and_reaches():
    sizes = {"lbp": 256, "ulbp": 59, "riu2": 10, "oltp": 25, "ltp": 46, "ts": 6561, "gray": 256}
    sizes |= {"clbp": 2200, "mrelbp": 800}
    assert {name: parse_pattern(name).size for name in sizes} == sizes
    assert [parse_features(text).min_side for text in ("glcm", "oltp", "clbp,oltp", "mrelbp")] == [
        1,
        3,
        7,
        25,
    ]


def test_column_names():
    names = gputex.feature_names("oltp,ulbpm")
    assert (len(names), names[0], names[28]) == (38, "oltp_00", "ulbpm_contrast")
    assert gputex.feature_names("glcm:only=idm:distances=1+2") == ["glcm_d1_idm", "glcm_d2_idm"]
    assert gputex.feature_names("glcm:only=idm:average=false")[1] == "glcm_45_idm"
    many = gputex.feature_names("glcm,glcm:levels=8,glcm:distances=1+2,oltp,oltp:sigma=0.1")
    assert len(set(many)) == len(many)


def test_a_subclass_is_not_mistaken_for_its_parent():
    class Brighter(gputex.RIU2):
        def _table(self):
            return np.bitwise_count(np.arange(256)) > 4

    assert gputex.features(np.zeros((3, 3)), [gputex.RIU2(), Brighter()])[10:].tolist() == [0, 1]
