"""A test that lacks a package skips and names it, except in CI."""

import re
import subprocess
import sys

import pytest

from tests import bare

TESTS = """
import numpy, pytest, gputex
from PIL import Image
from tests import needs

zarr = needs.package("zarr")

def test_top_level_import(): zarr.open
def test_inner_import(): import SimpleITK
def test_importorskip(): pytest.importorskip("mahotas")
def test_png(tmp_path): Image.new("L", (4, 4)).save(tmp_path / "a.png")
def test_zones(): assert gputex.features(numpy.eye(4, dtype="u1"), "glszm")[1] == 80
def test_another_fault(): import no_such_module
def test_hardware(): pytest.skip("needs a GPU")
"""
PACKAGES = {
    "top_level_import": "zarr",
    "inner_import": "SimpleITK",
    "importorskip": "mahotas",
    "png": "imagecodecs",
}


@pytest.mark.parametrize(
    ("ci", "lacking", "zones"), [("", "SKIPPED", "PASSED"), ("true", "FAILED", "FAILED")]
)
def test_a_missing_package_is_named(ci, lacking, zones, tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "-rA", "--no-fold-skipped"]
    variables = bare.environment(tmp_path) | {
        "CI": ci,
        "COLUMNS": "200",
        "GPUTEX_BACKENDS": "numpy",
    }
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    lines = re.findall(r"^([A-Z]+) test_it.py::test_(\w+)(.*)", done.stdout, re.MULTILINE)
    others = {"zones": zones, "another_fault": "FAILED", "hardware": "SKIPPED"}
    assert {name: status for status, name, _ in lines} == dict.fromkeys(PACKAGES, lacking) | others
    assert all(PACKAGES.get(name, "") in reason for _, name, reason in lines)
