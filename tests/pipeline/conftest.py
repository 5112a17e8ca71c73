import os
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gputex

# Runs in every interpreter that a test starts, and acts when it opens an image of the test's.
_HOOK = """
import os, sys, time

def on_open(event, arguments):
    path = str(arguments[0]) if event == "open" else ""
    if path.startswith({photos!r}):
        with open({log!r}, "a") as log:
            log.write(f"{{os.getpid()}} {{os.getppid()}} {{os.path.basename(path)}}\\n")
        if "crash" in os.path.basename(path):
            os.kill(os.getpid(), 9)
        while "gate" in os.path.basename(path) and os.path.exists({gate!r}):
            time.sleep(0.02)

sys.addaudithook(on_open)
"""


class Photos:
    """A folder of random images that remembers their pixels."""

    def __init__(self, path):
        self.path, self.pixels = path, {}
        self.rng = np.random.default_rng(1)

    def __fspath__(self):
        return str(self.path)

    def add(self, name, shape=(40, 56), dtype=np.uint8):
        pixels = self.pixels[name] = self.rng.integers(0, np.iinfo(dtype).max, shape, dtype)
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(self.path / name)
        return pixels


class Watch:
    """Sees which images are opened. A name with ``crash`` kills its reader; ``gate`` stalls it."""

    def __init__(self, folder, photos):
        self.log, self.gate = folder / "log", folder / "gate"
        self.log.touch()
        hook = _HOOK.format(photos=os.fspath(photos), log=str(self.log), gate=str(self.gate))
        (folder / "sitecustomize.py").write_text(hook)

    def opened(self):
        """The names opened since the last call."""
        names = [line.split(" ", 2)[2] for line in self.log.read_text().splitlines()]
        self.log.write_text("")
        return sorted(names)

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not (result := condition()):
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(0.02)
        return result

    def at_gate(self):
        """Wait for a helper to stall, and return its process id and its parent's."""
        [line, *_] = self.until(
            lambda: [x for x in self.log.read_text().split("\n") if "gate" in x]
        )
        return [int(number) for number in line.split()[:2]]


@pytest.fixture
def forked_workers():
    """These tests start real interpreters as their workers."""


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    return Photos(tmp_path / "photos")


@pytest.fixture
def watch(tmp_path, photos, monkeypatch):
    folder = tmp_path / "watch"
    folder.mkdir()
    watch = Watch(folder, photos)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", f"{folder}{os.pathsep}{Path(gputex.__file__).parents[1]}")
    yield watch
    watch.gate.unlink(missing_ok=True)
