"""Workers that are forked from a server which has done their imports, to make commands quick.

They are still processes of their own, which know only what their pipes tell them. The tests in
``tests/pipeline`` start real interpreters.
"""

import multiprocessing
import os
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest

IMPORTS = [
    *("gputex.pipeline.rows.task", "gputex.pipeline.maps", "gputex.pipeline.encode"),
    *("gputex.learning.verdicts", "gputex.learning.data.workers", "gputex.files.read.tiff"),
    *("PIL.Image", "scipy.ndimage", "nibabel", "nrrd", "pydicom", "zarr", __name__),
]


def serve(command, environment, pipes):
    for number, pipe in enumerate(pipes):
        os.dup2(pipe.fileno(), number)
        pipe.close()
    os.environ.update(environment)
    program, *arguments = command[command.index("-c") + 1 :]
    sys.argv[1:] = arguments
    exec(program, {})


def as_file(pipe, mode):
    with pipe:
        return os.fdopen(os.dup(pipe.fileno()), mode)


class ForkedPython:
    """As much of ``Popen`` as the workers' pool uses."""

    def __init__(self, command, env, **_):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(IMPORTS)
        (stdin, requests), (replies, stdout), (remarks, stderr) = (
            context.Pipe(duplex=False) for _ in range(3)
        )
        with stdin, stdout, stderr:
            self.process = context.Process(
                target=serve, args=(command, env, (stdin, stdout, stderr)), daemon=True
            )
            self.process.start()
        self.stdin = as_file(requests, "wb")
        self.stdout, self.stderr = as_file(replies, "rb"), as_file(remarks, "rb")
        self.kill = self.process.kill

    def wait(self):
        self.process.join()
        return self.process.exitcode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for file in (self.stdout, self.stderr, self.stdin):
            with suppress(OSError):
                file.close()


@pytest.fixture(autouse=True)
def forked_workers(monkeypatch):
    if sys.platform == "linux":
        quick = SimpleNamespace(Popen=ForkedPython, PIPE=None)
        monkeypatch.setattr("gputex.pipeline.workers.processes.subprocess", quick)
