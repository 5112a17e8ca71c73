"""The kernels through the real compiler: every variant for sm_90, and some for older cards."""

import os
import re
import shutil
import subprocess

import pytest

from gputex.backends.cuda import fusion
from gputex.backends.cuda.source import VARIANTS, compile_offline, folder, name_of, source
from gputex.descriptors import IBSI, formulas, fourier


@pytest.fixture(params=["sm_75", "sm_80", "sm_90"])
def architecture(request):
    if not os.environ.get("CI"):
        pytest.importorskip("cupy", reason="install the extra nvrtc to compile the kernels")
    return request.param


def compile_cleanly(code, names, architecture):
    """The PTX of kernels that keep everything in registers."""
    log, ptx, _ = compile_offline(code, names, architecture)
    frames = re.findall(
        r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill", log
    )
    assert len(frames) >= len(names)
    assert set(frames) == {("0", "0", "0")}, log
    assert "warning" not in log
    assert "bytes smem" not in log  # the plans know only of dynamic shared memory
    return ptx


@pytest.mark.parametrize("kernel", VARIANTS)
def test_variants_compile_without_spills(kernel, architecture):
    variants = VARIANTS[kernel][:: 1 if architecture == "sm_90" else 5]  # compiling is slow
    names = [name_of(kernel, variant) for variant in variants]
    ptx = compile_cleanly(source(kernel), names, architecture)
    if kernel in ("family_sums", "matrix_sums"):  # they see no pixel, and log2 has both of these
        return
    assert ".ftz" not in ptx  # CuPy forces -ftz=true, which must touch no pixel
    assert "fma.rn.f64" not in ptx


@pytest.mark.parametrize("symmetric", [False, True])
def test_fused_formulas_compile_without_spills(symmetric, architecture):
    recipe = formulas.steps(formulas.FULL, symmetric)
    code, _ = fusion.source((recipe.columns, tuple(recipe.sums)))
    assert "formulas" in compile_cleanly(code, ["formulas"], architecture)


def test_all_the_formulas_of_ibsi_compile_as_one_kernel(architecture):
    sections = [(part.steps.columns, tuple(part.steps.sums)) for part in IBSI().parts]
    assert "formulas" in compile_cleanly(fusion.source(*sections)[0], ["formulas"], architecture)


def test_the_fourier_powers_compile_as_one_kernel(architecture):
    code, _ = fusion.source((fusion.of_a_row(fourier._powers), tuple(map(str, range(16)))))
    assert "formulas" in compile_cleanly(code, ["formulas"], architecture)


def test_every_file_is_a_listed_kernel():
    assert {path.stem for path in folder().glob("*.cu")} == set(VARIANTS)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
@pytest.mark.parametrize("kernel", VARIANTS)
def test_each_file_compiles_alone_with_nvcc(kernel, tmp_path):
    command = ["nvcc", "-std=c++17", "-ptx", "-Werror=all-warnings", folder() / f"{kernel}.cu"]
    subprocess.run([*command, "-o", tmp_path / "kernel.ptx"], check=True)
    assert (tmp_path / "kernel.ptx").exists()
