"""Elementwise formulas as one kernel, where CuPy would launch one for every operation.

The formulas are run once on :class:`Term` objects, which write each step down as a line of C.
Unlike the output of ``cupy.fuse``, that text can be compiled and run without a card.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from gputex.backends.cuda.card import card
from gputex.backends.cuda.plans.launch import Launch, divide_up
from gputex.backends.cuda.source import folder
from gputex.core.arrays import Array

Formulas = Callable[[dict[str, Array]], list[Array]]

_STEPS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "power": "{1} == 0.5 ? sqrt({0}) : {1} == 2 ? {0} * {0} : pow({0}, {1})",
    "equal": "{0} == {1}",
    "greater": "{0} > {1}",
    "absolute": "fabs({0})",
    "log2": "log2({0})",
    "expm1": "expm1({0})",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "clip": "{0} < {1} ? {1} : {0} > {2} ? {2} : {0}",
    "where": "{0} ? {1} : {2}",
}
"""NumPy's functions in C, with the same treatment of NaN."""

_INDENT = "\n" + " " * 12
_KERNEL = """{frame}
__global__ void formulas({inputs}, int tiles, int pitch, double* __restrict__ out) {{
    unsigned block = blockIdx.x;
{sections}}}
"""
_SECTION = """
    const Section<{count}> section{k}{{unsigned(tiles), unsigned(means{k}), unsigned(averaged{k})}};
    if (block < section{k}.blocks())
        return section{k}.write(block, pitch, out, [&](long long i, double* results) {{
            {body}
        }});
    block -= section{k}.blocks(), out += means{k} * {count};
"""
"""Each set of formulas has blocks of its own. ``Section`` is in ``means.cuh``."""
_THREADS = 128


class Term(np.lib.mixins.NDArrayOperatorsMixin):
    """A double in the kernel."""

    def __init__(self, value: str, lines: list[str]) -> None:
        self.name, self.lines = f"v{len(lines)}", lines
        lines.append(f"const double {self.name} = {value};")

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any) -> "Term":
        return Term(_STEPS[ufunc.__name__].format(*map(_operand, arguments)), self.lines)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> "Term":
        return self.__array_ufunc__(function, "__call__", *arguments, **options)

    def clip(self, low: float, high: float) -> "Term":
        return self.__array_ufunc__(np.clip, "__call__", self, low, high)

    def sqrt(self) -> "Term":
        """NumPy calls this for an array of terms."""
        return self**0.5


@cache
def of_a_row(formula: Callable[[np.ndarray], np.ndarray]) -> Formulas:
    """A NumPy function of one row, as formulas of the row's values."""
    return lambda terms: list(formula(np.array(list(terms.values()), object)))


def _operand(value: Term | float) -> str:
    if isinstance(value, Term):
        return value.name
    return 'nan("")' if np.isnan(value) else f"({float(value)!r})"


@lru_cache(maxsize=256)
def source(*sections: tuple[Formulas, tuple[str, ...]]) -> tuple[str, list[int]]:
    """The kernel's text for some formulas and their inputs, and how many results each gives."""
    inputs, texts, counts = [], [], []
    for k, (formulas, names) in enumerate(sections):
        lines: list[str] = []
        results = formulas({name: Term(f"in{k}_{name}[i]", lines) for name in names})
        inputs += [f"const double* __restrict__ in{k}_{name}" for name in names]
        inputs += [f"int means{k}", f"int averaged{k}"]
        lines += [f"results[{c}] = {term.name};" for c, term in enumerate(results)]
        texts.append(_SECTION.format(k=k, count=len(results), body=_INDENT.join(lines)))
        counts.append(len(results))
    frame = (folder() / "means.cuh").read_text("utf-8")
    return _KERNEL.format(frame=frame, inputs=", ".join(inputs), sections="".join(texts)), counts


def evaluate(
    formulas: list[Formulas],
    values: list[dict[str, Array]],
    averaged: list[int],
    out: Array | None = None,
) -> Array:
    """``(tiles, columns)``: for each set of formulas, and its ``(tiles, matrices)`` inputs, the
    means of its results over so many matrices in turn.
    """
    code, counts = source(*zip(formulas, map(tuple, values), strict=True))
    firsts = [next(iter(each.values())) for each in values]
    on, tiles = card(firsts[0].device.id), len(firsts[0])
    means = [first.shape[1] // size for first, size in zip(firsts, averaged, strict=True)]
    arguments: list[Any] = []
    for inputs, *sizes in zip(values, means, averaged, strict=True):
        arguments += [*(on.cupy.ascontiguousarray(a, np.float64) for a in inputs.values()), *sizes]
    out = on.cupy.empty((tiles, int(np.dot(means, counts)))) if out is None else out
    blocks = sum(
        divide_up(tiles * count, _THREADS // size)
        for count, size in zip(means, averaged, strict=True)
    )
    launch = Launch(blocks, (_THREADS, 1), 8 * _THREADS * (max(counts) | 1))
    on.run(code, "formulas", launch, *arguments, tiles, *on.rows_of(out))
    return out
