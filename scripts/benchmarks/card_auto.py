"""The step of ``scripts/gpu_check`` that times whole commands with the devices auto and cpu.

The jobs are short, since those are the ones that starting CUDA would slow down.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from PIL import Image

from gputex import synthetic
from scripts.benchmarks.card_bench import Bench, Mode, Rows
from scripts.benchmarks.rows import Call, Row, Target, race, stopwatch

COMMANDS = (
    "encode photos -o labels",
    "map scene.tif -o map.tif",
    "train photos -o model.gputex",
    "predict model.gputex photos -o predictions.csv",
    "segment model.gputex scene.tif -o classes.tif",
    "evaluate photos -o evaluation",
)
"""In an order in which each finds its input."""


def auto_target(times: dict[str, float]) -> Target:
    return Target(times["auto"] / times["cpu"], 1.1, "× the time of cpu", at_most=True)


def write_inputs(folder: Path, side: int) -> None:
    """Write class folders and a scene, as TIFF, which needs no optional decoder."""
    for seed in range(5):
        for name, image in synthetic.textures(side, seed).items():
            (folder / "photos" / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / "photos" / name / f"{seed}.tif")
    Image.fromarray(synthetic.textures(4 * side)["grain"]).save(folder / "scene.tif")


def commands(bench: Bench) -> Rows:
    """Each command starts Python twice, so a rehearsal tries only the first."""
    with tempfile.TemporaryDirectory(prefix="gputex-gpu-check-") as scratch:
        write_inputs(Path(scratch), bench.side(128))
        for line in COMMANDS[:1] if bench.mode == Mode.REHEARSAL else COMMANDS:
            words = [sys.executable, "-m", "gputex", *line.split(), "--overwrite", "--device"]
            calls: dict[str, Call] = {
                device: partial(subprocess.run, [*words, device], cwd=scratch, check=True)
                for device in ("cpu", "auto")
            }
            times = race(calls, stopwatch(), repeats=0 if bench.is_tiny else 1)
            name = f"gputex {line.split()[0]}, device auto"
            yield Row(name, 1 / times["auto"], "", target=auto_target(times))
