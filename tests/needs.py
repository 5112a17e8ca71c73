"""What some tests need beside Python. Without it they skip, except in CI, where they fail."""

import ctypes
import os
import re
import shutil
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

IS_CI = os.environ.get("CI") == "true"
WEKA = Path(os.environ.get("GPUTEX_WEKA", "/usr/share/java/weka.jar"))
OLDEST_NVRTC = Path(__file__).parents[1] / ".oldest-nvrtc"
PACKAGES = ("imagecodecs", "cc3d", "zarr", "mahotas", "dask", "distributed")
PACKAGES += (
    "nibabel",
    "openpyxl",
    "pywt",
    "nrrd",
    "pydicom",
    "SimpleITK",
    "cp_measure",
    "xarray",
    "rioxarray",
)
"""A GPU machine on which nothing can be installed may lack these, and must still test its card."""
ALLOWED_IN_CI = re.compile(r"GPU\b|nvcc|[Tt]orch|ARRAY_API|GPUTEX_DATA|GPUTEX_BACKENDS")
"""CI has no card, toolkit, PyTorch or array API. A skip must name such a thing as its reason."""


def need(is_there, reason):
    if not is_there:
        pytest.skip(reason)


def program(name):
    need(shutil.which(name), f"needs {name} on the PATH")


class MissingPackage:
    """Skips the test that uses it."""

    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if attribute.startswith("_"):  # pytest looks for such names while it collects
            raise AttributeError(attribute)
        pytest.skip(f"needs the package {self._name}")


def package(name):
    """Import a package at the top of a test module, whose other tests run without it."""
    return import_module(name) if find_spec(name.partition(".")[0]) else MissingPackage(name)


def missing_package(error):
    """Return the absent one of ``PACKAGES`` that the error or its causes name, or None."""
    while error is not None:
        for name in PACKAGES:
            if f"'{name}'" in str(error) and not find_spec(name):
                return name
        error = error.__cause__ or error.__context__
    return None


def skip_tests_that_write_png():
    """gputex reads PNG with imagecodecs, often in a worker process, where no test can skip."""
    from PIL import Image, PngImagePlugin

    def skip(image, file, name):
        file.close()  # Pillow closes it only after an ordinary exception
        pytest.skip("needs the package imagecodecs, to read PNG")

    Image.register_save(PngImagePlugin.PngImageFile.format, skip)


def sorting(cupy):
    """CuPy sorts with precompiled code, which a driver that takes only PTX cannot run."""
    try:
        cupy.sort(cupy.arange(2))
    except RuntimeError as error:
        pytest.skip(f"CuPy cannot sort on this GPU driver ({error})")


def weka_jar():
    program("java")
    need(WEKA.is_file(), "install Debian's weka, or set GPUTEX_WEKA to a weka.jar")
    return WEKA


def oldest_nvrtc():
    need(OLDEST_NVRTC.is_dir(), "needs the oldest NVRTC, which .ci/run installs")
    return OLDEST_NVRTC


def posix(what):
    need(os.name == "posix", f"Windows has no {what}")


def limited(kind, size):
    """Return the ``preexec_fn`` that gives a new process this limit, such as ``RLIMIT_FSIZE``."""
    posix("limits on a process's resources")
    import resource

    return lambda: resource.setrlimit(getattr(resource, kind), (size, size))


def symlink(link, target):
    """Make a symbolic link. Windows allows that only in developer mode, and Wine makes none."""
    with suppress(OSError):
        Path(link).symlink_to(target)
    need(Path(link).is_symlink(), "needs symbolic links")


def no_wine(why):
    need(
        os.name != "nt" or not hasattr(ctypes.cdll.ntdll, "wine_get_version"), f"under Wine, {why}"
    )
