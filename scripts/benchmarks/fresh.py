"""Timing calls in a new process, which loads only what they need, as a user's script would."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cloudpickle

ROOT = Path(__file__).resolve().parents[2]


class Remote:
    """Stands for a call that another process holds."""

    def __init__(self, process: "subprocess.Popen[bytes]", number: int) -> None:
        self.process, self.number = process, number

    def seconds(self, times: int, clock: Callable[[], float]) -> float:
        assert self.process.stdin and self.process.stdout
        pickle.dump((self.number, times, clock.__name__), self.process.stdin)
        self.process.stdin.flush()
        return float(self.process.stdout.readline())


@contextmanager
def in_a_new_process(*calls: Callable[[], Any]) -> Iterator[list[Remote]]:
    command, environment = [sys.executable, "-P", __file__], {"PYTHONPATH": str(ROOT)}
    environment = {**os.environ, **environment, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        assert process.stdin
        process.stdin.write(cloudpickle.dumps(calls))
        yield [Remote(process, number) for number in range(len(calls))]


def serve() -> None:
    orders: Any = sys.stdin.buffer
    calls = pickle.load(orders)
    while orders.peek():
        number, times, name = pickle.load(orders)
        clock = getattr(time, name)
        started = clock()
        for _ in range(times):
            calls[number]()
        print(clock() - started, flush=True)


if __name__ == "__main__":
    serve()
