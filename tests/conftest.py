import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from gputex.backends import gpu_problem
from gputex.descriptors.feature import Spec
from scripts.benchmarks import zones
from tests import needs
from tests.forked import forked_workers  # noqa: F401

BACKENDS = os.environ.get("GPUTEX_BACKENDS", "numpy,emulator,card").split(",")
if "GPUTEX_BACKENDS" not in os.environ:
    if gpu_problem():
        BACKENDS.remove("card")
    if not (needs.IS_CI or shutil.which("g++")):
        BACKENDS.remove("emulator")


def pytest_configure():
    if not needs.IS_CI:
        zones.substitute_if_missing()
    if not find_spec("imagecodecs"):
        needs.skip_tests_that_write_png()


def pytest_runtest_setup(item):
    if item.get_closest_marker("huge") and os.environ.get("GPUTEX_TINY"):
        pytest.skip("needs huge arrays, which GPUTEX_TINY leaves out")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test that ends for want of a package is skipped, with the package's name."""
    try:
        return (yield)
    except Exception as error:
        if package := needs.missing_package(error):
            pytest.skip(f"needs the package {package}")
        raise


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip_in_ci((yield))


def refuse_skip_in_ci(report):
    """Return the report, as a failure if it skips for want of something that CI installs."""
    if needs.IS_CI and report.skipped and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        if not needs.ALLOWED_IN_CI.search(reason):
            report.outcome, report.longrepr = "failed", f"This test may not skip in CI. {reason}"
    return report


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
