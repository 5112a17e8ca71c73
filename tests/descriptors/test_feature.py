"""What features declare is true, and a user's own work everywhere."""

import pickle
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

import gputex
from gputex.descriptors import Invariance, parse_features
from gputex.patterns import Pattern
from gputex.patterns.spec import Spec
from tests import samples
from tests.learning.scenes import class_folders
from tests.samples import assert_close

MANUAL = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")
VARIANTS = (
    "riu2:points=7 clbp:points=16:radius=2 glcm:range=tile oltpm:average=false ulbpf:points=6"
)
CHANGES = {
    Invariance.OFFSET: lambda tile: tile + 64,
    Invariance.GAIN: lambda tile: tile * 2,
    Invariance.ROTATION: np.rot90,
}


@pytest.mark.parametrize("text", [*Spec.registry, *VARIANTS.split()])
def test_a_feature_has_just_the_invariances_that_it_declares(text):
    [feature], tile = parse_features(text), gputex.synthetic.textures(40)["ripples"] // 2
    before = gputex.features(tile, text)
    for invariance, change in CHANGES.items():
        is_same = np.allclose(gputex.features(change(tile), text), before, rtol=1e-9, atol=1e-9)
        assert is_same == (invariance in feature.invariances), invariance
    assert (len(before), 2 in feature.dimensions) == (feature.length, True)


@pytest.fixture
def plugin(tmp_path):
    """The manual's own pattern and statistic, in a file."""
    code = "\n".join(re.findall(r"^```python\n(.*?)^```$", MANUAL, re.DOTALL | re.MULTILINE))
    (tmp_path / "mine.py").write_text(re.sub(r"^assert .*$", "", code, flags=re.MULTILINE))
    return tmp_path / "mine.py"


def test_a_users_own_run_on_both_backends_with_masks_and_objects(plugin, device):
    runpy.run_path(plugin)
    image, regions = samples.tiles((20, 24)), np.kron([[1, 2]], np.ones((20, 12), int))
    _, values = gputex.region_features(image, regions, "rank,runs", device=device)
    assert_close(values[1], gputex.features(image[:, 12:], "rank,runs", device="cpu"))


def test_a_users_own_work_in_the_commands_and_a_model_says_what_it_needs(plugin, tmp_path):
    def run(line):
        command = [sys.executable, "-m", "gputex", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    class_folders(tmp_path / "photos", images=2)
    assert run("--plugin mine.py train photos -o m --features rank,runs")[0] == 0
    assert run("--plugin mine.py predict m photos -o t.parquet")[0] == 0
    table = parquet.read_table(tmp_path / "t.parquet")
    assert table["predicted"] == table["label"]
    assert run("--plugin mine.py encode photos/grain -o labels --pattern rank")[0] == 0
    status, said = run("predict m photos -o t.parquet")
    assert (status, "needs 'rank' and 'runs', which is not built in" in said) == (2, True)


def test_a_built_in_name_cannot_be_taken_but_ones_own_can_be_defined_again():
    steps = ["class Mine(Pattern, name='glcm'): pass", "from gputex import features"]
    for order in (steps, steps[::-1]):
        code = "\n".join(["from gputex.patterns import Pattern", *order])
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert "glcm is built in; give Mine another name" in done.stderr
    for ones in (3, 5):

        class Many(gputex.RIU2, name="many"):
            def _table(self, ones=ones):
                return np.bitwise_count(np.arange(256)) >= ones

        corner = np.uint8([[9, 9, 9], [9, 5, 0], [0, 0, 0]])
        assert_array_equal(gputex.encode(corner, "many"), [[ones == 3]])
        assert type(parse_features("glrlm:of=many")[0].pattern) is Many


@pytest.mark.parametrize("base", [gputex.RIU2, Pattern])
def test_what_has_no_name_of_its_own_is_not_stored_as_another(base, tmp_path):
    class Nameless(base):
        def _rule(self, dtype):
            return gputex.LBP().rule(dtype)

    assert gputex.features(np.zeros((3, 3)), Nameless()).shape == (256,)
    with pytest.raises(ValueError, match="needs a name of its own"):
        gputex.extract(tmp_path, Nameless())


@pytest.mark.parametrize("text", [*Spec.registry, "glcm,glrlm"])
def test_features_can_be_pickled_after_use(text):
    chosen, tile = parse_features(text), gputex.synthetic.textures(32)["gravel"]
    values = gputex.features(tile, chosen)
    assert_close(gputex.features(tile, pickle.loads(pickle.dumps(chosen))), values)
