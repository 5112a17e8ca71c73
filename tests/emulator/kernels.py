"""Compiles a kernel with g++ and launches it, checking all that a card would not."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

from tests.emulator.arrays import HUGE, current_device, ndarray, note

HEADER = Path(__file__).with_name("cuda.h")
CACHE = Path(__file__).parents[2] / ".emulator_cache"
FLAGS = ["-std=c++20", "-O1", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing"]
FLAGS += ["-fno-gnu-unique", "-fno-exceptions", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]
if os.environ.get("GPUTEX_SANITIZE"):
    FLAGS += ["-fsanitize=address,alignment,signed-integer-overflow,shift-exponent"]
    FLAGS += ["-fno-sanitize-recover=all", "--param=asan-stack=0", "-g1"]
TYPES = {
    "bool": "bool",
    "int": "int32",
    "short int": "int16",
    "unsigned char": "uint8",
    "short unsigned int": "uint16",
    "unsigned int": "uint32",
    "long long int": "int64",
    "long long unsigned int": "uint64",
    "float": "float32",
    "double": "float64",
    "uint4": "uint32",
}
SHARED_BYTES = 64 * 1024  # that of sm_75, the least of the cards that we support
_one_at_a_time = threading.Lock()


class LaunchError(AssertionError):
    pass


def build(code, name):
    text = f"{HEADER.read_text()}\n{code}\nEXPORT({name})\n"
    library = CACHE / f"{hashlib.sha256(repr((text, FLAGS)).encode()).hexdigest()[:24]}.so"
    if not library.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            draft = Path(folder, "kernel.so")
            command = ["g++", *FLAGS, "-xc++", "-", "-o", draft]
            subprocess.run(
                command, input=text.encode(), check=True, env={**os.environ, "LD_PRELOAD": ""}
            )
            draft.replace(library)
    return ctypes.CDLL(library)


class RawModule:
    def __init__(self, *, code, options, name_expressions):
        assert "--fmad=false" in options, (
            "the emulator does not fuse multiply-add, so neither may NVRTC"
        )
        self.code, self.names = code, name_expressions

    def get_function(self, name):
        assert name in self.names
        return RawKernel(self.code, name)


class RawKernel:
    most_blocks = 2**31
    """A test of a huge input lowers this, and only the last blocks run."""

    def __init__(self, code, name):
        self.max_dynamic_shared_size_bytes = 48 * 1024
        self.code, self.name, self.device = code, name, current_device()
        self.library = build(code, name)
        self.library.signature.restype = self.library.launch.restype = ctypes.c_char_p
        self.parameters = re.search(r"\{(.*)\}", self.library.signature().decode())[1].split(", ")

    def __call__(self, grid, block, args, *, shared_mem=0):
        (blocks,), (x, y) = grid, block
        self._require(0 < blocks < 2**31 and 0 < x * y <= 256, f"a grid of {grid} × {block}")
        most = min(self.max_dynamic_shared_size_bytes, SHARED_BYTES)
        self._require(shared_mem <= most, f"{shared_mem} bytes of shared memory")
        self._require(len(args) == len(self.parameters), f"{len(args)} arguments")
        self._require(self.device == current_device(), "another card as the current one")
        note(self.name)
        copies = []
        values = [self._pack(*pair, copies) for pair in zip(self.parameters, args, strict=True)]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        with _one_at_a_time:
            error = self.library.launch(
                blocks, max(0, blocks - self.most_blocks), x, y, shared_mem, pointers
            )
        self._require(error is None, error and error.decode())
        for target, copy, is_output in copies:
            if is_output:
                target[...] = copy

    def _pack(self, parameter, value, copies):
        """The argument's bytes, if it has the type that the kernel declares."""
        declared = parameter.removeprefix("const ").rstrip("*")
        wrong = f"{value!r:.80} for {parameter}"
        if not parameter.endswith("*"):
            self._require(isinstance(value, np.generic | np.ndarray) and value.size == 1, wrong)
            given = value.dtype if declared in TYPES or value.base is None else value.base.dtype
            self._require(given == (TYPES.get(declared) or self._struct(declared)), wrong)
            return np.array(value)
        if value is None:
            return np.zeros(1, np.uintp)
        self._require(isinstance(value, ndarray) and value.flags.c_contiguous, wrong)
        self._require(declared == "void" or value.dtype == TYPES[declared], wrong)
        # A copy at the same alignment that ends with its memory, so the sanitizer sees overruns.
        source = value.unwrap()
        if source.nbytes > HUGE:
            return np.array(source.ctypes.data, np.uintp)
        skip = source.ctypes.data % 16
        memory = np.empty(-(-(skip + source.nbytes) // 4) * 4, np.uint8)
        copy = np.ndarray(source.shape, source.dtype, memory, skip)
        copy[...] = source
        copies.append((source, copy, not parameter.startswith("const")))
        return np.array(memory.ctypes.data + skip, np.uintp)

    def _struct(self, name):
        body = re.search(rf"struct {name} \{{(.*?)(__device__|\}};)", self.code, re.DOTALL)[1]
        lines = re.findall(r"^\s*(\w+) (.*?);", body, re.MULTILINE)
        return np.dtype(
            [(field, TYPES[kind]) for kind, fields in lines for field in fields.split(", ")]
        )

    def _require(self, condition, given):
        if not condition:
            raise LaunchError(f"{self.name}: {given}")
