"""Elementwise formulas as one kernel, where CuPy would launch one for every operation.

The formulas are run once on :class:`Term` objects, which write each step down as a line of C.
Unlike the output of ``cupy.fuse``, that text can be compiled and run without a card.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from gputex.backends.cuda.card import card
from gputex.backends.cuda.plans.launch import Launch, divide_up
from gputex.backends.cuda.source import folder
from gputex.core.arrays import Array, namespace

Formulas = Callable[[dict[str, Array]], list[Array]]
Names = tuple[tuple[str, ...], ...]
"""The inputs that each of some arrays holds."""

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
        lines.append(f"[[maybe_unused]] const double {self.name} = {value};")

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


class StackedSums(Mapping[str, Array]):
    """Sums that are the rows of one ``(sums, tiles, matrices)`` array, as a kernel wrote them.

    The formulas take that array whole, which spares the host a view and an argument for each.
    """

    def __init__(self, names: tuple[str, ...], array: Array) -> None:
        self.names, self.array = names, array

    def __getitem__(self, name: str) -> Array:
        if name not in self.names:
            raise KeyError(name)
        return self.array[self.names.index(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@lru_cache(maxsize=256)
def source(*sections: tuple[Formulas, Names]) -> tuple[str, list[int]]:
    """Return the kernel's text for some formulas and inputs, and how many results each gives."""
    inputs, texts, counts = [], [], []
    for k, (formulas, arrays) in enumerate(sections):
        lines: list[str] = []
        terms = {}
        for number, names in enumerate(arrays):
            inputs.append(f"const double* __restrict__ in{k}_{number}")
            for row, name in enumerate(names):
                terms[name] = Term(f"in{k}_{number}[{row} * section{k}.matrices() + i]", lines)
        results = formulas(terms)
        inputs += [f"int means{k}", f"int averaged{k}"]
        lines += [f"results[{c}] = {term.name};" for c, term in enumerate(results)]
        texts.append(_SECTION.format(k=k, count=len(results), body=_INDENT.join(lines)))
        counts.append(len(results))
    frame = (folder() / "means.cuh").read_text("utf-8")
    return _KERNEL.format(frame=frame, inputs=", ".join(inputs), sections="".join(texts)), counts


def evaluate(
    sections: Sequence[tuple[Formulas, Mapping[str, Array], int]], out: Array = None
) -> Array:
    """Return the ``(tiles, columns)`` results of some sets of formulas, side by side.

    Each comes with its ``(tiles, matrices)`` inputs, and how many matrices in turn give one mean.
    """
    keys, arguments, means, blocks = [], list[Any](), [], 0
    for formulas, values, averaged in sections:
        names, arrays = _arrays_of(values)
        tiles, matrices = arrays[0].shape[-2:]
        keys.append((formulas, names))
        means.append(matrices // averaged)
        arguments += [*arrays, means[-1], averaged]
        blocks += divide_up(tiles * means[-1], _THREADS // averaged)
    (code, counts), on = source(*keys), card(arrays[0].device.id)
    if out is None:
        out = on.cupy.empty((tiles, sum(map(operator.mul, means, counts))))
    launch = Launch(blocks, (_THREADS, 1), 8 * _THREADS * (max(counts) | 1))
    on.run(code, "formulas", launch, *arguments, tiles, *on.rows_of(out))
    return out


def _arrays_of(values: Mapping[str, Array]) -> tuple[Names, list[Array]]:
    if isinstance(values, StackedSums):
        return (values.names,), [values.array]
    arrays = [namespace(each).ascontiguousarray(each, np.float64) for each in values.values()]
    return tuple((name,) for name in values), arrays
