"""The kernels' source text, and every variant of them that the backend can ask for."""

import re
from functools import cache
from pathlib import Path

import numpy as np

from gputex.backends.cuda.plans import families, labels, pairs, windows

OPTIONS = ("-std=c++17", "--fmad=false")
"""Fused multiply-add would round differently from NumPy."""

C_TYPES = {"uint8": "u8", "uint16": "u16", "uint32": "u32", "uint64": "u64"}
C_TYPES |= {"int16": "i16", "float32": "float", "float64": "double"}
VARIANTS = labels.VARIANTS | pairs.VARIANTS | windows.VARIANTS | families.VARIANTS
"""The template argument of each variant of each kernel. ``NAME.cu`` holds the kernel ``NAME``."""


def name_of(kernel: str, variant: str) -> str:
    """Return the C++ name. A kernel that is no template has the one variant ``""``."""
    return f"{kernel}<{variant}>" if variant else kernel


@cache
def c_type(dtype: np.dtype) -> str:
    return C_TYPES[dtype.name]


def folder() -> Path:
    """Where the kernels are: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).resolve().parents[2]
    return package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"


@cache
def source(kernel: str) -> str:
    """A kernel's file with its headers pasted in, since CuPy's cache would miss edits to them."""
    return _inline(f"{kernel}.cu", set())


def _inline(name: str, seen: set[str]) -> str:
    seen.add(name)
    lines = [f'#line 1 "{name}"']
    for number, line in enumerate((folder() / name).read_text("utf-8").splitlines(), 1):
        if not (include := re.fullmatch(r'#include "(.+)"', line)):
            lines.append(line)
        elif include[1] in seen:
            lines.append("")
        else:
            lines += [_inline(include[1], seen), f'#line {number + 1} "{name}"']
    return "\n".join(lines) + "\n"
