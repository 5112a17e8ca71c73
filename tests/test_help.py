"""Every public name has a numpydoc docstring that is whole, and whose examples run."""

import doctest
import inspect
import re
from importlib import import_module

import numpy as np
import pytest

import gputex
from gputex.cli import main
from gputex.demo import write_photos
from gputex.patterns.spec import Spec

ELSEWHERE = {
    "augment": gputex.augment.__all__,
    "compat": gputex.compat.__all__,
    "synthetic": ["textures"],
    "pipeline": ["collect", "extract_to", "inspect"],
    "learning.prediction": ["predict"],
    "learning.segmentation": ["segment"],
}
PUBLIC = [getattr(gputex, name) for name in gputex.__all__ if name not in ELSEWHERE]
PUBLIC += [
    getattr(import_module(f"gputex.{module}"), name)
    for module, names in ELSEWHERE.items()
    for name in names
]
each_public = pytest.mark.parametrize("public", PUBLIC, ids=lambda each: each.__name__)


def sections(public):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(public), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@each_public
def test_it_describes_every_parameter_and_its_result(public):
    found = sections(public)
    if public is not gputex.DeviceError:
        described = re.findall(
            r"^\*{0,2}(\w+).*\n    \S", found.get("Parameters", ""), re.MULTILINE
        )
        assert sorted(described) == sorted(inspect.signature(public).parameters)
    assert "Returns" in found or inspect.isclass(public)
    if public in Spec.registry.values():
        assert "References" in found
    elif public.__name__ in gputex.__all__ and public not in (
        gputex.DeviceError,
        gputex.feature_names,
    ):
        assert found.keys() & {"References", "See Also"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("examples")
    write_photos(place / "photos")
    return place


@each_public
def test_its_examples_run(public, folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = vars(inspect.getmodule(public)) | {"gputex": gputex, "np": np}
    examples = doctest.DocTestParser().get_doctest(inspect.getdoc(public), names, "help", None, 0)
    failed, tried = doctest.DocTestRunner().run(examples)
    assert (failed, tried > 0) == (0, True)


def listed(capsys, *words):
    with pytest.raises(SystemExit) as stop:
        main(["list", *words])
    return stop.value.code, "".join(capsys.readouterr())


def test_the_command_lists_every_feature_with_its_options_and_columns(capsys):
    status, overview = listed(capsys)
    assert status == 0
    for name in Spec.registry:
        assert re.search(
            rf"^{name} +{len(gputex.feature_names(name)):,}  \w", overview, re.MULTILINE
        )
    status, details = listed(capsys, "glcm:only=idm+asm")
    assert "levels : int" in details
    assert "Columns (2): glcm_idm, glcm_asm" in details
    assert listed(capsys, "gclm")[0] == 2


@pytest.mark.parametrize(
    ("features", "ours"),
    [
        ("glcm:only=homogeneity", "idm"),
        ("glcm:only=JointEntropy", "entropy"),
        ("glcm:only=ClusterShade", "cluster_shade"),
        ("homogeneity", "glcm:only=idm"),
        ("contrast", "glcm:only=contrast"),
        ("haralick", "glcm"),
        ("uniform", "riu2"),
    ],
)
def test_other_libraries_names_point_to_ours(features, ours):
    with pytest.raises(ValueError, match=f"our name for it(,| is) {ours}"):
        gputex.feature_names(features)
