"""A projection, and no measurement, of what a card gains for the folder jobs on 16 cores.

It measures the CPU time that one more file costs the main process and the workers, with the device
cpu and with cuda. On a driver whose kernels take no time, that is the host's own share of the job.
A job then takes the longer of the main process's time and the total spread over the workers.
"""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile

from gputex.pipeline.devices import FreeCard
from scripts.benchmarks import commands, filters, folders, inputs
from scripts.benchmarks.rows import number, table

CORES = 16
SMALL_CARD = FreeCard("an 8 GB card", 8 * 2**30)
_TIMED = """
import contextlib, json, resource, sys
from gputex.cli import main
with contextlib.suppress(SystemExit):
    main(sys.argv[1:])
usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
print(json.dumps([usage.ru_utime + usage.ru_stime for usage in usages]))
"""


class Case(NamedTuple):
    name: str
    line: str
    make: Callable[[], np.ndarray]
    files: tuple[int, int]
    """How many more files are timed on the CPU, and with the card."""
    target: float
    need: int = 0
    """About the bytes that a worker holds on the card."""


class Cost(NamedTuple):
    """The seconds of CPU time for one more file."""

    main: float
    workers: float

    def on(self, workers: int) -> float:
        return max(self.main, (self.main + self.workers) / workers)

    def __str__(self) -> str:
        return f"{number(1e3 * self.main)} + {number(1e3 * self.workers)} ms"


def _photograph() -> np.ndarray:
    return np.tile(inputs.textures(1, 1024)[0], (3, 4))


def _megapixel() -> np.ndarray:
    return inputs.textures(1, 1024)[0]


def _volume(side: int) -> Callable[[], np.ndarray]:
    return lambda: inputs.textures(side, side).astype(np.int16) * 4


_EXTRACT, _IBSI = "extract in -o t.parquet", "--volume --features ibsi:levels=32:low=0:high=1024"
CASES = (
    Case(
        "`extract --tile 64`, raw 12.6 Mpixel", f"{_EXTRACT} --tile 64", _photograph, (32, 160), 4
    ),
    Case(
        "`extract --features clbp,mrelbp`, that file whole",
        f"{_EXTRACT} --features clbp,mrelbp",
        _photograph,
        (2, 32),
        10,
    ),
    Case(
        "That with `--tile 64`, which gives 74 MB of rows",
        f"{_EXTRACT} --tile 64 --features clbp,mrelbp",
        _photograph,
        (4, 8),
        10,
    ),
    Case("`extract --volume`, `ibsi` of 64³", f"{_EXTRACT} {_IBSI}", _volume(64), (64, 256), 10),
    Case("`ibsi` of 256³", f"{_EXTRACT} {_IBSI}", _volume(256), (2, 16), 10, 600_000_000),
    Case(
        "`ibsi` of 14 responses of 64³",
        f"{_EXTRACT} --volume --features ibsi:levels=32:range=tile --filter {filters.USUAL}",
        _volume(64),
        (4, 32),
        10,
    ),
    Case(
        "`extract --tile 64`, `firstorder` of 32 Gabor responses, 1 Mpixel",
        f"{_EXTRACT} --tile 64 --wide --features firstorder:range=tile --filter {filters.GABOR}",
        _megapixel,
        (2, 16),
        10,
    ),
    Case("`map --features oltp`, 1 Mpixel", "map in -o out --features oltp", _megapixel, (8, 8), 1),
    Case("`map`, 1 Mpixel", "map in -o out", _megapixel, (2, 8), 10),
)


def lines(scale: float, only: Callable[[str], object]) -> Iterator[list[str]]:
    """Yield the table's line for each case."""
    for case in CASES:
        if not only(case.name):
            continue
        with commands.scratch():
            tifffile.imwrite("original.tif", case.make(), photometric="minisblack")
            counts = [math.ceil(files * scale) for files in case.files]
            cpu, card = map(_cost, [case.line] * 2, ("cpu", "cuda"), counts)
        contexts = CORES, min(CORES, SMALL_CARD.contexts(case.need))
        gains = [f"{number(cpu.on(CORES) / card.on(workers))}×" for workers in contexts]
        yield [case.name, str(cpu), str(card), *gains, f"{number(case.target)}×"]


def markdown(found: list[list[str]]) -> str:
    heads = ["Job", "CPU: main + workers", "Card: main + workers", "Projected gain"]
    return table([*heads, "On an 8 GB card", "Target"], found)


def _cost(line: str, device: str, files: int) -> Cost:
    """Return the difference between a short run and a longer one. The first run only compiles."""
    _, few, many = (np.array(_cpu_seconds(line, device, count)) for count in (1, 2, 2 + files))
    return Cost(*np.maximum((many - few) / files, 0).tolist())


def _cpu_seconds(line: str, device: str, files: int) -> list[float]:
    original = Path("original.tif").resolve()
    with commands.scratch() as place:
        folders.link([original], place / "in", files)
        words = *line.split(), "--device", device, "--workers", 1
        *_, output = folders.run("-c", _TIMED, *words)
    *said, times = output.splitlines()
    if not said or b"failed" in said[-1]:
        raise RuntimeError(f"gputex {line} failed on {device}.")
    return json.loads(times)
