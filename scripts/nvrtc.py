"""Compiles kernels as CuPy would, with any NVRTC from 12.0 on. It needs no card.

NVRTC is called directly, because CuPy can load only the one that it was built for. Results are
kept in ``.nvrtc_cache`` by a hash of the source, the options and the compiler's version.
"""

import ctypes
import hashlib
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gputex.backends.cuda.source import OPTIONS

CACHE = Path(__file__).resolve().parents[1] / ".nvrtc_cache"
CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")
"""CuPy adds these to the options of every kernel."""


class Compiled(NamedTuple):
    log: str
    """The compiler's warnings, and its report of each kernel's registers and spills."""
    ptx: str
    cubin: bytes


class Compiler:
    """The NVRTC in one shared library."""

    def __init__(self, path: Path) -> None:
        self.path, self._library = path, ctypes.CDLL(str(path))
        self._library.nvrtcGetErrorString.restype = ctypes.c_char_p
        major, minor = ctypes.c_int(), ctypes.c_int()
        self._call("Version", ctypes.byref(major), ctypes.byref(minor))
        self.version = major.value, minor.value

    def compile(self, code: str, names: list[str], architecture: str) -> Compiled:
        """Return the kernels of these C++ names, compiled for an architecture such as sm_90."""
        options = [*OPTIONS, *CUPY_OPTIONS, f"-arch={architecture}", "--ptxas-options=-v"]
        if self.version >= (12, 9):
            options.append("--no-cache")  # a result from NVRTC's own cache has no report
        # NVRTC does not tell its patch level, so the library's size stands for it.
        key = repr((code, names, options, self.version, self.path.stat().st_size))
        stored = CACHE / hashlib.sha256(key.encode()).hexdigest()[:24]
        if not stored.exists():
            with ThreadPoolExecutor(1) as other:  # NVRTC 12.0 leaves its thread's locale as ASCII
                compiled = other.submit(self._compile, code, names, options).result()
            CACHE.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=CACHE) as folder:
                draft = Path(folder, "draft")
                draft.write_bytes(pickle.dumps(tuple(compiled)))
                draft.replace(stored)
        return Compiled(*pickle.loads(stored.read_bytes()))

    def _compile(self, code: str, names: list[str], options: list[str]) -> Compiled:
        program = ctypes.c_void_p()
        self._call(
            "CreateProgram", ctypes.byref(program), code.encode(), b"kernel.cu", 0, None, None
        )
        try:
            for name in names:
                self._call("AddNameExpression", program, name.encode())
            words = (ctypes.c_char_p * len(options))(*map(str.encode, options))
            status = self._library.nvrtcCompileProgram(program, len(words), words)
            log = self._output(program, "ProgramLog").rstrip(b"\0").decode()
            if status:
                raise RuntimeError(log)
            ptx = self._output(program, "PTX").rstrip(b"\0").decode()
            return Compiled(log, ptx, self._output(program, "CUBIN"))
        finally:
            self._call("DestroyProgram", ctypes.byref(program))

    def _output(self, program: ctypes.c_void_p, kind: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"Get{kind}Size", program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        self._call(f"Get{kind}", program, buffer)
        return buffer.raw

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, f"nvrtc{function}")(*arguments):
            reason = self._library.nvrtcGetErrorString(status).decode()
            raise RuntimeError(f"nvrtc{function} failed: {reason}")


@cache
def installed() -> Compiler:
    """Return the compiler that CuPy uses in this environment."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return Compiler(Path(str(load_nvidia_dynamic_lib("nvrtc").abs_path)))


@cache
def in_folder(folder: Path) -> Compiler:
    """Return the compiler that ``pip install --target FOLDER`` put there."""
    installed()  # loaded first, because CuPy takes whichever NVRTC the process already has
    if not (paths := sorted(folder.glob("nvidia/*/lib/libnvrtc.so.*"))):
        raise FileNotFoundError(f"{folder} holds no NVRTC.")
    return Compiler(paths[0])
