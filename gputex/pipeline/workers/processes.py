"""Worker processes: starting them, talking to them, and surviving their crashes.

The standard pools do not fit. A forked process cannot use CUDA, a spawned one runs the user's
script again, and one crash breaks a whole pool and hides which task did it. A worker is a fresh
interpreter on two pipes. It ends when they close, so it never outlives a killed parent.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, cast

READY = b"gputex is ready\n"
_PROGRAM = "from gputex.pipeline.workers.worker import serve; serve()"
_PRELOAD = "gputex.pipeline.rows.task"
_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # Let glibc reuse NumPy's temporaries. Dask tells it to return each one to the system.
    # Pillow's blocks of 16 MB are above the threshold, so a freed photograph does go back.
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(15 << 20),
}


class CrashError(Exception):
    """The worker died during a call."""


class Process:
    """One worker. It starts at once, and imports the module ``preload`` while it has no call."""

    def __init__(self, preload: str = "") -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        self._is_ready = False
        self.device: str | None = None
        """The card on which it has started CUDA, if any."""

    def send(self, message: Any) -> None:
        if not self._is_ready:
            self._wait_until_ready()
        try:
            pickle.dump(message, self._requests, pickle.HIGHEST_PROTOCOL)
            self._requests.flush()
        except OSError:
            raise CrashError(f"exit status {self.end()}") from None

    def receive(self) -> Any:
        try:
            return pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise CrashError(f"exit status {self.end()}") from None

    def kill(self) -> None:
        """Stop it from any thread. Whoever is talking to it gets a ``CrashError``."""
        self._process.kill()

    def end(self) -> int:
        """Stop it, close its pipes, and return its exit status."""
        self._process.kill()
        with suppress(OSError), self._process:
            pass
        return self._process.wait()

    def _wait_until_ready(self) -> None:
        # It closes this pipe once it is ready. Whatever came before matters only if it then died.
        remarks = cast(IO[bytes], self._process.stderr).read().decode(errors="replace")
        self._is_ready = any(line.endswith(READY) for line in self._replies)
        if self._is_ready:
            return
        status = self._process.wait()
        if status < 0:
            raise CrashError(f"exit status {status}")
        last_remark = remarks.strip().rpartition("\n")[2]
        raise ChildProcessError(f"A worker process could not start: {last_remark}")


_started_early: list[Process] = []
_starting = threading.Lock()


@contextmanager
def early_worker(preload: str = _PRELOAD) -> Iterator[None]:
    """Start the next pool's first worker now, so that its imports overlap this process's."""
    with _starting:
        own = None if _started_early else Process(preload)
        if own:
            _started_early.append(own)
    try:
        yield
    finally:
        with _starting:
            if own and own in _started_early:
                _started_early.remove(own)
                own.end()


class Processes:
    """Workers, which start when first needed and are shared by any number of threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Process] = []
        self._all: set[Process] = set()
        self._closed = False

    @contextmanager
    def borrow(self, cards: Sequence[str] = ()) -> Iterator[Process]:
        """Lend a worker, which keeps to one of the cards. One that is left in mid-call is ended."""
        with self._lock, _starting:
            if self._closed:
                raise InterruptedError("the run was stopped.")
            waiting = self._idle or _started_early
            process = waiting.pop() if waiting else Process()
            self._all.add(process)
            if cards and process.device not in cards:
                users = Counter(each.device for each in self._all)
                process.device = min(cards, key=users.__getitem__)
        try:
            yield process
        except BaseException:
            with self._lock:
                self._all.discard(process)
            process.end()
            raise
        with self._lock:
            self._idle.append(process)
        if self._closed:  # while the reply was on its way
            self.end_idle()

    def start(self, count: int) -> None:
        """Start workers until there are so many, so that they are ready when they are needed."""
        with self._lock, _starting:
            while len(self._all) < count and not self._closed:
                process = _started_early.pop() if _started_early else Process(_PRELOAD)
                self._all.add(process)
                self._idle.insert(0, process)

    def end_idle(self, keep: int = 0) -> None:
        """End the workers that no call is using, but for the ``keep`` that were used last."""
        with self._lock:
            count = max(0, len(self._idle) - keep)
            ending, self._idle = self._idle[:count], self._idle[count:]
            self._all.difference_update(ending)
        for process in ending:
            process.end()

    def close(self) -> None:
        """End every worker now. Calls in progress raise, and so do later ones."""
        with self._lock:
            self._closed = True
            for process in self._all:
                process.kill()
        self.end_idle()
