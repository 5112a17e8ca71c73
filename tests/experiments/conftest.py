import numpy as np
import pytest
from PIL import Image

from gputex.experiments import sweeps, timing
from gputex.experiments.oltp import windows
from gputex.synthetic import textures


@pytest.fixture(scope="session")
def save_scans():
    """Writes a different synthetic 512×512 texture under each name; more than six repeat."""
    pictures = list(textures(512).values())

    def save(folder, *names):
        for index, name in enumerate(names):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.roll(pictures[index % 6], index // 6, 0)).save(folder / name)
        return pictures

    return save


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    """Each method is timed on a few tiles, in two calls."""
    monkeypatch.setattr(timing, "ROUNDS", 2)
    monkeypatch.setattr(timing, "SECONDS", 0)
    monkeypatch.setattr(timing, "MOST_TILES", 8)


@pytest.fixture
def few_samples(monkeypatch):
    """Fewer windows for OLTP, and for ULBPM three strengths of each sweep."""
    monkeypatch.setattr(windows, "RESIZED", 32)
    monkeypatch.setattr(windows, "WINDOWS_A_CLASS", 24)
    monkeypatch.setattr(windows, "TURNED_WINDOWS_A_CLASS", 12)
    short = []
    for sweep in sweeps.SWEEPS:
        first, second, *_, last = sweep.strengths.items()
        short.append(sweep._replace(strengths=dict([first, second, last])))
    monkeypatch.setattr(sweeps, "SWEEPS", short)
