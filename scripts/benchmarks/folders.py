"""Whole commands on folders: ``gputex extract`` beside a scikit-image and mahotas script.

    python scripts/benchmarks/folders.py [--scale 1] [--device cpu] [--only speed]

Every figure is a fresh process, timed from outside, on the same cores. The files are synthetic
textures, repeated by hard links, so they come from the page cache. The peer is timed on a share of
the files, and its start-up is counted once. The command runs with its defaults.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

Row = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
TILE = 64
FORMATS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 3},
    "JPEG": {"quality": 90},
    "TIFF": {},
}
# Name, shape, files for each core, and how many of them the peer gets.
SIZES = (("64×64", (64, 64), 10_000, 1000), ("12 Mpixel", (3000, 4000, 3), 8, 1))
PARTS = ("speed", "memory", "huge")


def measure(scale: float = 1.0, device: str = "cpu", only: Iterable[str] = PARTS) -> list[Row]:
    """A list of dicts, one a job, with None where a figure does not apply.

    Keys: job, files, seconds, files_per_s, peer_files_per_s, speedup, decode_files_per_s (in
    processes), decode_threads_files_per_s, share_of_decode, peak_mb (all processes together).
    """
    parts = {"speed": speed, "memory": memory, "huge": huge}
    with tempfile.TemporaryDirectory(prefix="gputex-folders-") as scratch:
        return [row for name in only for row in parts[name](Path(scratch), scale, device)]


def speed(
    scratch: Path, scale: float, device: str, formats: Iterable[str] = FORMATS
) -> Iterator[Row]:
    from gputex.core.machine import cpu_count

    cores = cpu_count()
    for (size, shape, files, shared), kind in itertools.product(SIZES, formats):
        files = max(cores, round(files * cores * scale))
        shared = min(files, cores * max(1, round(shared * scale)))
        originals = write_originals(scratch, shape, kind)
        folder = link(originals, scratch / f"{kind}-{shape[0]}", files)
        row = run_extract(f"{size} {kind}", folder, files, device)
        check(folder, files, shape)
        seconds, _ = role("decode", folder, files, cores)
        row["decode_files_per_s"] = files / seconds
        row["share_of_decode"] = seconds / row["seconds"]
        row["decode_threads_files_per_s"] = whole_rate(files, files // 2, "threads", folder, cores)
        if find_spec("mahotas") and find_spec("skimage"):
            row["peer_files_per_s"] = whole_rate(files, shared, "peer", folder, cores)
            row["speedup"] = row["files_per_s"] / row["peer_files_per_s"]
        yield row


def memory(scratch: Path, scale: float, device: str) -> Iterator[Row]:
    originals = write_originals(scratch, (64, 64), "JPEG")
    for files in (round(20_000 * scale), round(200_000 * scale)):
        folder = link(originals, scratch / f"many-{files}", files)
        yield run_extract(f"{files:,} files in one folder", folder, files, device)


def huge(scratch: Path, scale: float, device: str) -> Iterator[Row]:
    import tifffile

    side, block = max(1024, round(30_000 * scale**0.5)), 512
    path = scratch / "huge" / "scan.tif"
    path.parent.mkdir()
    stored = itertools.cycle([zlib.compress(image.tobytes(), 1) for image in textures(block)])
    tifffile.imwrite(
        path,
        itertools.islice(stored, (-(-side // block)) ** 2),
        shape=(side, side),
        dtype=np.uint8,
        tile=(block, block),
        compression="zlib",
    )
    yield run_extract(f"{side:,}×{side:,} tiled TIFF", path.parent, 1, device)


def textures(size: int) -> list[np.ndarray]:
    from gputex import synthetic

    return list(synthetic.textures(size, 0).values())


def write_originals(scratch: Path, shape: tuple[int, ...], kind: str) -> list[Path]:
    from gputex.core.pixels import tile_view

    pictures = textures(512)
    if len(shape) == 2:
        images = [tile for each in pictures for row in tile_view(each, TILE) for tile in row]
    else:
        images = [np.tile(np.dstack(pictures[:3]), (6, 8, 1))[: shape[0], : shape[1]]]
    paths = [scratch / f"{shape[0]}-{index}.{kind.lower()}" for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path, **FORMATS[kind])
    return paths


def link(originals: list[Path], folder: Path, count: int, ending: str = "") -> Path:
    folder.mkdir()
    for index, original in zip(range(count), itertools.cycle(originals)):
        os.link(original, f"{folder}/{index:07}{ending or original.suffix}")
    return folder


def check(folder: Path, files: int, shape: tuple[int, ...]) -> None:
    """The table is whole, and its first row is what the array function gives on Pillow's pixels."""
    from pyarrow import parquet

    import gputex

    table = parquet.read_table(f"{folder}.parquet")
    assert table.num_rows == files * (shape[0] // TILE) * (shape[1] // TILE)
    [first] = table.slice(0, 1).to_pylist()
    tile = np.asarray(Image.open(folder / first["path"]).convert("L"))[:TILE, :TILE]
    got = [first[name] for name in gputex.feature_names()]
    np.testing.assert_allclose(got, gputex.features(tile, device="cpu"), rtol=1e-9, atol=1e-9)


def run_extract(job: str, folder: Path, files: int, device: str) -> Row:
    options = ["-o", f"{folder}.parquet", "--tile", TILE, "--device", device]
    seconds, peak, _ = run("-m", "gputex", "extract", folder, *options)
    compared = ["peer_files_per_s", "speedup", "decode_files_per_s"]
    compared += ["decode_threads_files_per_s", "share_of_decode"]
    row = {"job": job, "files": files, "seconds": seconds, "files_per_s": files / seconds}
    return row | dict.fromkeys(compared) | {"peak_mb": peak}


def whole_rate(files: int, timed: int, name: str, folder: Path, cores: int) -> float:
    """The rate of a whole command on ``files``, from a run on ``timed`` of them."""
    timed = max(cores, timed)
    seconds, loop = role(name, folder, timed, cores)
    return files / (seconds - loop + loop * files / timed)


def role(name: str, folder: Path, files: int, cores: int) -> tuple[float, float]:
    seconds, _, output = run(__file__, "--role", name, folder, files, cores)
    return seconds, float(output)


def run(*arguments: object) -> tuple[float, float | None, bytes]:
    """Seconds, peak megabytes summed over the processes (None without psutil), and the output."""
    psutil = __import__("psutil") if find_spec("psutil") else None
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
    started, peak = time.perf_counter(), 0
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        while True:
            with suppress(subprocess.TimeoutExpired):
                output, _ = process.communicate(timeout=0.1)
                break
            if psutil:
                with suppress(psutil.Error):
                    parent = psutil.Process(process.pid)
                    family = [parent, *parent.children(recursive=True)]
                    peak = max(peak, sum(each.memory_info().rss for each in family))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - started, peak / 1e6 or None, output


def peer_features(path: str) -> np.ndarray:
    """What people write today: an LBP histogram and Haralick features of the LBP image."""
    import mahotas
    from skimage.feature import local_binary_pattern

    image = np.asarray(Image.open(path).convert("L"))
    rows = []
    for y in range(0, image.shape[0] - TILE + 1, TILE):
        for x in range(0, image.shape[1] - TILE + 1, TILE):
            tile = image[y : y + TILE, x : x + TILE]
            labels = local_binary_pattern(tile, 8, 1, "nri_uniform").astype(np.uint8)
            counts = np.bincount(labels.ravel(), minlength=59)
            sums = mahotas.features.haralick(labels, return_mean=True)
            rows.append(np.concatenate([counts / labels.size, sums]))
    return np.array(rows)


def decode_only(path: str) -> int:
    from gputex.files.read import read_image

    return read_image(path).size


def play(name: str, folder: str, files: str, cores: str) -> None:
    """Be the peer's script, or decoding alone. Prints the seconds that the loop took."""
    paths = sorted(map(str, Path(folder).iterdir()))[: int(files)]
    work = peer_features if name == "peer" else decode_only
    if name == "peer":  # loaded once, before the fork, as a script's own imports would be
        __import__("mahotas")
        __import__("skimage.feature.texture")
    pool = ThreadPoolExecutor(int(cores)) if name == "threads" else multiprocessing.Pool(int(cores))
    with pool:
        started = time.perf_counter()
        list(pool.map(work, paths))
        print(time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of files")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--role", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.role:
        play(*options.role)
        return
    sys.path.insert(0, str(ROOT))
    for row in measure(options.scale, options.device, options.only):
        shown = {k: round(v, 2) if isinstance(v, float) else v for k, v in row.items() if v}
        print(json.dumps(shown, ensure_ascii=False))


if __name__ == "__main__":
    main()
