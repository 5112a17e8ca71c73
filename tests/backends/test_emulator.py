"""The emulator must catch what a card would get wrong in silence."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gputex
from gputex.backends.cuda import card
from gputex.backends.cuda.source import OPTIONS, source
from tests import samples
from tests.emulator.kernels import LaunchError, RawKernel

TILES = samples.tiles((3, 100, 100))


def agrees():
    return all(
        np.allclose(function(TILES, "ulbp", device="cuda"), function(TILES, "ulbp", device="cpu"))
        for function in (gputex.encode, gputex.histogram, gputex.haralick)
    )


@pytest.mark.parametrize(
    ("kernel", "good", "broken"),
    [
        ("labels", "centre(squares.centre, 0)", "centre(squares.centre, 1)"),
        ("labels", "    });\n    sync_team();", "    });"),
        ("histogram", "slots * threadIdx.y;\n    __syncthreads();", "slots * threadIdx.y;"),
        ("haralick", "= seen;\n        __syncthreads();", "= seen;"),
    ],
)
def test_breaking_a_kernel_fails_the_comparison(kernel, good, broken, emulator, monkeypatch):
    assert agrees()
    assert good in source(kernel)
    monkeypatch.setattr(card, "_cards", {})
    monkeypatch.setattr(
        card, "source", lambda k: source(k).replace(good, broken if k == kernel else good)
    )
    assert not agrees()


def test_arguments_are_checked_against_the_signature(emulator):
    code = """extern __shared__ uint4 shared_memory[];
        __global__ void poke(float* out, int at) { out[0] = 7; shared_memory[at].x = 0; }"""
    module = emulator.RawModule(code=code, options=OPTIONS, name_expressions=["poke"])
    poke, out = module.get_function("poke"), emulator.zeros(4, np.float32)
    poke((1,), (1, 1), (out, np.int32(0)), shared_mem=16)
    assert out.get().tolist() == [7, 0, 0, 0]
    for arguments in [
        (out, 0),
        (out, np.int64(0)),
        (out,),
        (out[::2], np.int32(0)),
        (out.astype(float), np.int32(0)),
        (out.get(), np.int32(0)),
        (out, np.int32(1)),
    ]:
        with pytest.raises(LaunchError):
            poke((1,), (1, 1), arguments, shared_mem=16)
    for grid, shared in [((0,), 16), ((1,), 50_000)]:
        with pytest.raises(LaunchError):
            poke(grid, (1, 1), (out, np.int32(0)), shared_mem=shared)


@pytest.mark.parametrize("shape", [(2**20 + 9, 64, 64), (1, 2**16 + 9, 2**16)])
def test_offsets_past_32_bits(shape, emulator, monkeypatch):
    """Only the last blocks run, and the rest of the 4 GiB is never touched."""
    monkeypatch.setattr(RawKernel, "most_blocks", 2)
    pixels = emulator.zeros(shape, np.uint8)
    corner = samples.tiles((1, 64, 64))
    pixels[-1:, -64:, -64:] = emulator.asarray(corner)
    backend = gputex.backends.select("cuda").counting
    block, rule = gputex.backends.block.Block(pixels), gputex.RIU2().rule(corner.dtype)
    labels = backend.labels(block, rule, np.dtype(np.uint8))
    assert (labels[-1, -1, -62:].get() == gputex.encode(corner, "riu2")[0, -1]).all()
    assert (backend.histogram(block, rule)[-1].get() > 0).sum() > 5
    if shape[0] > 1:
        assert (backend.histogram(block, rule)[-1].get() == gputex.histogram(corner, "riu2")).all()


@pytest.mark.skipif(sys.platform != "linux", reason="preloads GCC's sanitizer")
def test_the_address_sanitizer_finds_nothing(emulator):
    library = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
    environment = {
        **os.environ,
        "LD_PRELOAD": f"{library} libstdc++.so.6",
        "ASAN_OPTIONS": "detect_leaks=0",
        "GPUTEX_SANITIZE": "1",
        "GPUTEX_BACKENDS": "emulator",
    }
    tests = Path(__file__).with_name("edges")
    command = [sys.executable, "-m", "pytest", "-qsx", "-p", "no:cacheprovider", tests]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
