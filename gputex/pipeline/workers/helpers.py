"""Helper processes: call a function in another interpreter, and survive its crash.

The standard pools do not fit. A forked process cannot use CUDA, a spawned one runs the user's
script again, and one crash breaks a whole pool and hides which task did it. A helper is a fresh
interpreter on two pipes. It ends when they close, so it never outlives a killed parent.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, Self, TypeVar, cast

import cloudpickle  # which can send a class that a script or a notebook defined

T = TypeVar("T")

_READY = b"gputex is ready\n"
_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # Let glibc reuse NumPy's temporaries. Dask tells it to return each one to the system.
    # Pillow's blocks of 16 MB are above the threshold, so a freed photograph does go back.
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(15 << 20),
}


class CrashError(Exception):
    """The helper died during the call."""


class Helpers:
    """Up to ``count`` helpers, started when first needed and shared by any number of threads."""

    def __init__(self, count: int) -> None:
        self._slots = threading.Semaphore(count)
        self._lock = threading.Lock()
        self._idle: list[subprocess.Popen[bytes]] = []
        self._all: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Run a function in a helper, and return or raise what it does."""
        request = cloudpickle.dumps((function, arguments))
        with self._slots:
            helper = self._borrow()
            try:
                _pipe(helper.stdin).write(request)
                _pipe(helper.stdin).flush()
                result, error = pickle.load(_pipe(helper.stdout))
            except (OSError, EOFError, pickle.UnpicklingError):
                raise CrashError(f"exit status {self._end(helper)}") from None
            with self._lock:
                self._idle.append(helper)
            if self._closed:  # while the reply was on its way
                self.end_idle()
        if error is not None:
            raise error
        return cast(T, result)

    def end_idle(self, keep: int = 0) -> None:
        """End helpers that no call is using, until only ``keep`` are left."""
        with self._lock:
            spare = max(0, len(self._all) - keep)
            idle, self._idle = self._idle[:spare], self._idle[spare:]
            self._all.difference_update(idle)
        for helper in idle:
            self._end(helper)

    def close(self) -> None:
        """End every helper now. Calls in progress raise, and so do later ones."""
        with self._lock:
            self._closed = True
            for helper in self._all:
                helper.kill()
        self.end_idle()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        for helper in list(self._all):
            helper.wait()

    def _borrow(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._closed:
                raise InterruptedError("the run was stopped.")
            if self._idle:
                return self._idle.pop()
            helper = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )
            self._all.add(helper)
        # It closes this pipe once it is ready. Whatever came before matters only if it then died.
        remarks = _pipe(helper.stderr).read().decode(errors="replace").strip().splitlines()
        if any(line.endswith(_READY) for line in _pipe(helper.stdout)):
            return helper
        status = helper.wait()
        self._end(helper)
        if status < 0:
            raise CrashError(f"exit status {status}")
        raise ChildProcessError(f"A worker process could not start: {''.join(remarks[-1:])}")

    def _end(self, helper: subprocess.Popen[bytes]) -> int:
        helper.kill()
        with suppress(OSError), helper:  # closes the pipes
            pass
        with self._lock:
            self._all.discard(helper)
        return helper.wait()


def _pipe(stream: IO[bytes] | None) -> IO[bytes]:
    assert stream is not None
    return stream


def serve() -> None:
    """The life of a helper."""
    reply: tuple[Any, Exception | None]
    with os.fdopen(0, "rb") as requests, os.fdopen(os.dup(1), "wb") as replies:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for descriptor in (1, 2):  # C decoders print their own complaints
            os.dup2(nowhere, descriptor)
        replies.write(_READY)
        replies.flush()
        while requests.peek(1):
            try:
                function, arguments = pickle.load(requests)
                reply = function(*arguments), None
            except Exception as error:
                reply = None, error
            writer = pickle if reply[1] is None else cloudpickle  # the first is the quicker
            writer.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
            del reply
