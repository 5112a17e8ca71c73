"""The kernels through the real compiler: the installed NVRTC, and the oldest that is supported."""

import re
import shutil
import subprocess
from typing import NamedTuple

import pytest

import gputex
from gputex.backends.cuda import fusion
from gputex.backends.cuda.source import VARIANTS, folder, name_of, source
from gputex.descriptors import IBSI, formulas, fourier
from scripts import nvrtc
from tests import needs, samples
from tests.emulator import arrays

OLDEST = (12, 0)
"""The oldest NVRTC that the manual, the extra cuda12 and CuPy allow."""
TUNED_WITH = (13, 5)
"""Older compilers take some variables for unused."""


class Target(NamedTuple):
    architecture: str
    spread: int
    """Compiling is slow, so a target gets one variant in so many."""
    is_oldest: bool = False
    may_spill: bool = False
    """The kernels' registers are not tuned for every card."""


TARGETS = {
    "sm_75": Target("sm_75", 5),
    "sm_80": Target("sm_80", 5),
    "sm_90": Target("sm_90", 1),
    "sm_120": Target("sm_120", 10, may_spill=True),
    "oldest": Target("sm_90", 10, is_oldest=True),
}
each_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)


def compiler_for(target):
    pytest.importorskip("cupy")
    if target.is_oldest:
        compiler = nvrtc.in_folder(needs.oldest_nvrtc())
        assert compiler.version == OLDEST
        return compiler
    compiler = nvrtc.installed()
    if target.architecture == "sm_120":
        needs.need(compiler.version >= (12, 8), "sm_120 needs NVRTC 12.8")
    return compiler


def compile_cleanly(code, names, target):
    """Return the PTX of kernels that compile with no warning and keep their values in registers."""
    compiler = compiler_for(target)
    log, ptx, _ = compiler.compile(code, names, target.architecture)
    frames = re.findall(
        r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill", log
    )
    assert len(frames) >= len(names)
    if compiler.version >= TUNED_WITH:
        assert "warning" not in log
    assert target.may_spill or set(frames) == {("0", "0", "0")}, log
    assert "bytes smem" not in log  # the plans know only of dynamic shared memory
    return ptx


def check_variants(kernel, variants, target):
    ptx = compile_cleanly(source(kernel), [name_of(kernel, each) for each in variants], target)
    if kernel in ("family_sums", "matrix_sums"):  # they see no pixel, and log2 has both of these
        return
    assert ".ftz" not in ptx  # CuPy forces -ftz=true, which must touch no pixel
    assert "fma.rn.f64" not in ptx


@each_target
@pytest.mark.parametrize("kernel", VARIANTS)
def test_variants_compile(kernel, target):
    check_variants(kernel, VARIANTS[kernel][:: target.spread], target)


@pytest.mark.parametrize("name", ["sm_120", "oldest"])
def test_the_default_features_variants_compile(name, emulator):
    target = TARGETS[name]
    with arrays.recorded() as launched:
        for dtype in ("uint8", "uint16", "float32"):
            for mask in (None, samples.mask((32, 32))):
                gputex.features(emulator.asarray(samples.tiles((2, 32, 32), dtype)), mask=mask)
    used = {k: [v for v in VARIANTS[k] if name_of(k, v) in launched] for k in VARIANTS}
    assert any(used.values())
    for kernel, variants in used.items():
        if beyond_the_spread := [
            v for v in variants if v not in VARIANTS[kernel][:: target.spread]
        ]:
            check_variants(kernel, beyond_the_spread, target)


@each_target
@pytest.mark.parametrize("symmetric", [False, True])
def test_fused_formulas_compile(symmetric, target):
    recipe = formulas.steps(formulas.FULL, symmetric)
    code, _ = fusion.source((recipe.columns, (tuple(recipe.sums),)))
    assert "formulas" in compile_cleanly(code, ["formulas"], target)


@each_target
def test_all_the_formulas_of_ibsi_compile_as_one_kernel(target):
    sections = [(part.steps.columns, (tuple(part.steps.sums),)) for part in IBSI().parts]
    assert "formulas" in compile_cleanly(fusion.source(*sections)[0], ["formulas"], target)


@each_target
def test_the_fourier_powers_compile_as_one_kernel(target):
    code, _ = fusion.source((fusion.of_a_row(fourier._powers), (tuple(map(str, range(16))),)))
    assert "formulas" in compile_cleanly(code, ["formulas"], target)


def test_a_result_is_kept_for_its_source_options_and_compiler(tmp_path, monkeypatch):
    monkeypatch.setattr(nvrtc, "CACHE", tmp_path)
    newest, oldest = compiler_for(TARGETS["sm_90"]), compiler_for(TARGETS["oldest"])
    code = "__global__ void fill(int* out) { *out = 1; }"
    first = newest.compile(code, ["fill"], "sm_90")
    assert newest.compile(code, ["fill"], "sm_90") == first  # its log has the time that it took
    assert newest.compile(code.replace("1", "2"), ["fill"], "sm_90").ptx != first.ptx
    assert newest.compile(code, ["fill"], "sm_80").ptx != first.ptx
    assert oldest.compile(code, ["fill"], "sm_90").ptx != first.ptx
    with pytest.raises(RuntimeError, match="unknown_name"):
        newest.compile(code.replace("1", "unknown_name"), ["fill"], "sm_90")
    assert len(list(tmp_path.iterdir())) == 4


def test_every_file_is_a_listed_kernel():
    assert {path.stem for path in folder().glob("*.cu")} == set(VARIANTS)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
@pytest.mark.parametrize("kernel", VARIANTS)
def test_each_file_compiles_alone_with_nvcc(kernel, tmp_path):
    command = ["nvcc", "-std=c++17", "-ptx", "-Werror=all-warnings", folder() / f"{kernel}.cu"]
    subprocess.run([*command, "-o", tmp_path / "kernel.ptx"], check=True)
    assert (tmp_path / "kernel.ptx").exists()
