"""One step of ``scripts/gpu_check``, in a process of its own.

python -m scripts.benchmarks.card_step MODE STEP RECORDS.jsonl
python -m scripts.benchmarks.card_step MODE unpooled PYTEST_ARGUMENTS...
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from scripts.benchmarks.card_bench import Bench, Mode


def run_unpooled(arguments: list[str], mode: Mode) -> int:
    """Run pytest with an allocation for each array, since CuPy's pool would hide an overrun.

    The kernels load whole aligned 4-byte words, so an allocation ends on one.
    """
    import pytest

    if mode != Mode.REHEARSAL:
        from cupy import cuda

        cuda.set_allocator(lambda size: cuda.MemoryPointer(cuda.Memory(-(-size // 4) * 4), 0))
    return pytest.main(arguments)


def measure(step: str, path: Path, cupy: Any, mode: Mode) -> None:
    """Write each row as it comes, so that it outlives a crash or the time limit."""
    from scripts.benchmarks.card import STEPS  # slow to load, and the sanitizers' steps need none

    with path.open("w", encoding="utf-8") as file:
        for row in STEPS[step](Bench(cupy, mode)):
            print(json.dumps(asdict(row)), file=file, flush=True)


def rehearse(step: str, path: Path) -> None:
    """Run a step on the emulator, and log the kernels and array operations that it reached."""
    from tests.emulator import arrays, installed

    with installed() as cupy, arrays.recorded() as launched:
        measure(step, path, cupy, Mode.REHEARSAL)
        print("Launched:", *sorted({name.partition("<")[0] for name in launched}))


def main() -> None:
    mode, step, arguments = Mode(sys.argv[1]), sys.argv[2], sys.argv[3:]
    if step == "unpooled":
        sys.exit(run_unpooled(arguments, mode))
    elif mode == Mode.REHEARSAL:
        rehearse(step, Path(*arguments))
    else:
        import cupy

        measure(step, Path(*arguments), cupy, mode)


if __name__ == "__main__":
    main()
