"""The package as users get it: its public names, and installed outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pyarrow import parquet

from gputex.demo import write_photos
from tests import needs

ROOT = Path(__file__).parents[1]
FIND_KERNELS = """
from gputex.backends.cuda import source
assert all("__global__" in source.source(kernel) for kernel in source.VARIANTS)
print(source.folder())
"""


def python(*arguments, **options):
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True, **options)


def test_importing_changes_nothing_and_loads_no_heavy_library():
    code = (
        "import os, sys, tracemalloc, numpy; before = dict(os.environ); tracemalloc.start();"
        "import gputex; gputex.features; assert dict(os.environ) == before;"
        "assert tracemalloc.get_traced_memory()[1] < 2e7; print(*sys.modules)"
    )
    assert not {"cupy", "sklearn", "matplotlib"} & set(python("-c", code, cwd=ROOT).split())


def test_help_loads_no_library():
    code = "import sys, gputex.cli; print(*sys.modules)"
    assert not {"numpy", "PIL", "pyarrow", "cupy"} & set(python("-c", code, cwd=ROOT).split())


def wheel(source):
    pytest.importorskip("build")
    python("-m", "build", "--no-isolation", source)  # by way of the source archive
    [built] = source.glob("dist/*.whl")
    return built


def git_url(source):
    needs.program("git")
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
    environment["GIT_CONFIG_GLOBAL"] = os.devnull
    for command in ("init -q", "add .", "commit -qm test"):
        subprocess.run(
            ["git", *settings, *command.split()], cwd=source, env=environment, check=True
        )
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_runs_the_main_job_and_finds_its_kernels(package, tmp_path):
    pytest.importorskip("hatchling")
    pytest.importorskip("pip")
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("gputex", "kernels"):
        shutil.copytree(ROOT / folder, source / folder)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    python("-m", "pip", "install", *offline, "--target", site, package(source))

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert Path(python("-c", FIND_KERNELS, **outside).strip()).samefile(site / "gputex/kernels")
    write_photos(tmp_path / "photos")
    [command] = site.glob("*/gputex*")
    job = [command, "extract", "photos", "-o", "f.parquet", "--tile", "64"]
    subprocess.run(job, check=True, **outside)
    assert parquet.read_table(tmp_path / "f.parquet").num_rows == 6 * 4 * 16
