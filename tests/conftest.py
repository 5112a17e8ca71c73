import os
import shutil
from pathlib import Path

import pytest

from gputex.backends import gpu_problem
from gputex.descriptors.feature import Spec
from tests import needs

BACKENDS = os.environ.get("GPUTEX_BACKENDS", "numpy,emulator,card").split(",")
if "GPUTEX_BACKENDS" not in os.environ:
    if gpu_problem():
        BACKENDS.remove("card")
    if not (needs.IS_CI or shutil.which("g++")):
        BACKENDS.remove("emulator")


@pytest.fixture(autouse=True)
def built_in_names_only(monkeypatch):
    """The patterns and features that a test defines end with it."""
    monkeypatch.setattr(Spec, "registry", dict(Spec.registry))


@pytest.fixture(scope="session")
def data():
    """The folder of public images, which are not ours to redistribute."""
    if "GPUTEX_DATA" not in os.environ:
        pytest.skip("set GPUTEX_DATA to the folder of public test images")
    return Path(os.environ["GPUTEX_DATA"]).resolve()


@pytest.fixture
def emulator():
    """The emulated CuPy, installed for this test."""
    if "GPUTEX_BACKENDS" in os.environ and "emulator" not in BACKENDS:
        pytest.skip("GPUTEX_BACKENDS leaves out the emulator")
    needs.program("g++")
    from tests.emulator import installed

    with installed() as cupy:
        yield cupy


@pytest.fixture(params=BACKENDS)
def device(request):
    """The value for ``device=``, once for each backend."""
    if request.param == "emulator":
        request.getfixturevalue("emulator")
    return "cpu" if request.param == "numpy" else "cuda"


@pytest.fixture(params=[name for name in BACKENDS if name != "numpy"] or ["emulator"])
def cupy(request):
    """CuPy, emulated and then real."""
    if request.param == "emulator":
        return request.getfixturevalue("emulator")
    import cupy

    return cupy
