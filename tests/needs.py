"""What some tests need beside Python. Without it they skip, except in CI, where they fail."""

import os
import shutil
from pathlib import Path

import pytest

IS_CI = os.environ.get("CI") == "true"
WEKA = Path(os.environ.get("GPUTEX_WEKA", "/usr/share/java/weka.jar"))
OLDEST_NVRTC = Path(__file__).parents[1] / ".oldest-nvrtc"


def need(is_there, reason):
    if not is_there:
        (pytest.fail if IS_CI else pytest.skip)(reason)


def program(name):
    need(shutil.which(name), f"needs {name} on the PATH")


def weka_jar():
    program("java")
    need(WEKA.is_file(), "install Debian's weka, or set GPUTEX_WEKA to a weka.jar")
    return WEKA


def oldest_nvrtc():
    need(OLDEST_NVRTC.is_dir(), "needs the oldest NVRTC, which .ci/run installs")
    return OLDEST_NVRTC
