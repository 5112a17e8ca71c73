"""Every command, as a fresh process on all cores. Memory is summed over its processes."""

import itertools
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from pyarrow import parquet

from gputex import feature_names, pipeline
from gputex.core.machine import cpu_count
from gputex.demo import write_photos
from scripts.benchmarks import folders, inputs, peers
from scripts.benchmarks.job import Effort
from scripts.benchmarks.rows import Call, Row, Target, race, stopwatch

PEER = "scikit-image + mahotas"
MAP = "--features glcm:levels=32:only=contrast --step 2"
TRAIN = "train photos -o model.gputex"
LINES = (
    "info",
    "list",
    "demo",
    "inspect photos",
    "encode photos -o labels",
    "extract scene.png --masks masks -o cells.parquet",
    "extract scene.png --masks masks --features ibsi:levels=32 -o cells.parquet",
    "extract photos --features lbpv,glrlm:of=oltp --tile 64 -o tiles.parquet",
    "extract scene.png --masks masks --features shape -o cells.parquet",
    "extract photos --features glcm:levels=32 --filter log:sigma=1+2 --tile 64 -o tiles.parquet",
    "extract scene.png --masks squares.geojson -o cells.parquet",
    "extract scene.png --masks masks --normalize 100 --outliers 3 -o cells.parquet",
    "extract --manifest list.csv -o photos.parquet",
    "extract scene.png --tissue --tile 64 -o slide.parquet",
    TRAIN,
    "predict model.gputex photos -o classes.csv",
    "evaluate photos -o report",
    "robustness photos -o report",
    "map scene.png -o map.tif",
    "segment model.gputex scene.png -o classes.png",
    "segment scene.png --clusters 4 -o classes.png",
)
"""``photos`` is 24 images of 256×256 in six classes, and ``scene.png`` is 1024×1024."""


_PYRADIOMICS = """
import glob, logging, radiomics.featureextractor
logging.disable(logging.WARNING)
extractor = radiomics.featureextractor.RadiomicsFeatureExtractor(binWidth=25, additionalInfo=False)
extractor.enableFeatureClassByName("shape", False)
for path in glob.glob("scans/*"):
    extractor.execute(path, "mask.nii.gz")
"""


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gputex-benchmark-") as folder, chdir(folder):
        yield Path(folder)


def gputex(line: str, *more: Any) -> Row:
    seconds, peak, _ = folders.run("-m", "gputex", *line.split(), *more)
    return Row(f"gputex {line}", 1 / seconds, "", peak_mb=peak)


def command(line: str, effort: Effort) -> Row:
    with scratch():
        side = inputs.Input(1, 1024).scaled(effort.scale).side
        write_photos(Path("photos"))
        Image.fromarray(inputs.textures(1, side)[0]).save("scene.png")
        Path("masks").mkdir()
        Image.fromarray(inputs.cells(side).astype(np.uint16)).save("masks/scene.png")
        _write_squares("squares.geojson", side)
        pipeline.inspect("photos", "list.csv")
        if line != TRAIN and "model.gputex" in line:
            gputex(TRAIN)
        return gputex(line)


def _write_squares(path: str, side: int) -> None:
    """Write a named square in each 32×32 pixels of an image, as QuPath exports annotations."""
    ring = np.array([(4, 4), (28, 4), (28, 28), (4, 28), (4, 4)])
    squares = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [(ring + corner).tolist()]},
            "properties": {"classification": {"name": "cell"}},
        }
        for corner in itertools.product(range(0, side - 31, 32), repeat=2)
    ]
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": squares}), "utf-8")


def ask_for_help(_: Effort) -> Row:
    row = max((gputex("--help") for _ in range(5)), key=lambda row: row.rate)
    row.target = Target(1 / row.rate, 0.3, " s", at_most=True)
    return row


def from_python(effort: Effort) -> Iterator[Row]:
    """The functions that take files, or no pixels at all, in this process."""
    from gputex import load_model, train  # these load scikit-learn

    with scratch():
        write_photos(Path("photos"))
        calls: dict[str, Call] = {
            'train("photos")': lambda: train("photos", device="cpu")[0].save("model.gputex"),
            "load_model": lambda: load_model("model.gputex"),
            'extract("photos", tile=64)': lambda: pipeline.extract("photos", tile=64, device="cpu"),
            "feature_names": feature_names,
        }
        for name, seconds in race(calls, stopwatch(), effort.repeats).items():
            yield Row(name, 1 / seconds, "calls")


def reproduce(paper: str, _: Effort) -> Row:
    data = inputs.data_folder()
    options = ["--data", data.resolve()] if data else []
    with scratch():
        return gputex(f"reproduce {paper} -o report", *options)


def large_map(effort: Effort) -> Row:
    height, width = (round(side * effort.scale**0.5) for side in (12_000, 16_000))
    with scratch():
        image = inputs.textures(1, width)[0, :height]
        tifffile.imwrite("raster.tif", image, tile=(512, 512))
        row = gputex(f"map raster.tif -o map.tif {MAP}")
    row.name = f"gputex map {MAP}, {height:,}×{width:,}"
    row.target = Target(row.peak_mb, 2000, " MB", at_most=True) if row.peak_mb else None
    return row


def mixed_folder(effort: Effort) -> Row:
    rng, image = np.random.default_rng(0), inputs.textures(1, 1024)[0]
    shapes = np.geomspace(64, 1024, 100)[rng.integers(100, size=(60, 2))].astype(int)
    files = len(shapes) * max(1, round(50 * effort.scale))
    with scratch() as place:
        kinds = itertools.cycle(folders.FORMATS)
        originals = [place / f"{k}.{next(kinds).lower()}" for k in range(len(shapes))]
        for path, (height, width) in zip(originals, shapes, strict=True):
            Image.fromarray(image[:height, :width]).save(path)
        folder = folders.link(originals, place / "mixed", files)
        found = folders.run_extract("mixed sizes and formats", folder, files, "cpu")
        tiles = (shapes // folders.TILE).prod(1).sum() * files // len(shapes)
        assert parquet.read_metadata(f"{folder}.parquet").num_rows == tiles
        if peers.usable(PEER):
            rate = folders.whole_rate(files, len(shapes), "peer", folder, cpu_count())
            found["peer_files_per_s"] = rate
    return extract_row(found)


def volumes(effort: Effort) -> Row:
    """Each side is one process, from compressed files to features."""
    import SimpleITK as sitk

    count, tumour = max(2, round(40 * effort.scale)), inputs.Tumour().make()
    assert tumour.mask is not None
    with scratch() as place:
        for name, array in (
            ("scan", tumour.pixels[0].astype("i2")),
            ("mask", tumour.mask.view("u1")),
        ):
            sitk.WriteImage(sitk.GetImageFromArray(np.pad(array, 40)), f"{name}.nii.gz")
        folders.link([place / "scan.nii.gz"], place / "scans", count, ".nii.gz")
        options = "--volume --masks mask.nii.gz --features ibsi:width=25 --workers 1"
        row = gputex(f"extract scans -o t.parquet {options}")
        assert parquet.read_metadata("t.parquet").num_rows == count
        row = Row(f"gputex extract --volume, ibsi of {count} CT scans", row.rate * count, "scans")
        if peers.usable("pyradiomics"):
            row.peers["pyradiomics"] = count / folders.run("-c", _PYRADIOMICS)[0]
            row.target = Target(row.ratio or 0, 2, "× pyradiomics")
    return row


def extract_row(found: dict[str, Any]) -> Row:
    rival = {PEER: found["peer_files_per_s"]} if found["peer_files_per_s"] else {}
    name = f"gputex extract, {found['job']}"
    return Row(name, found["files_per_s"], "files", rival, found["peak_mb"])


def extract(part: str, effort: Effort) -> Iterator[Row]:
    for found in folders.measure(effort.scale, "cpu", [part]):
        row = extract_row(found)
        if row.ratio:
            bound = 8 if "64×64" in row.name else 12
            row.target = Target(row.ratio, bound, f"× {PEER}")
        elif part != "speed" and row.peak_mb:
            row.target = Target(row.peak_mb, 1000, " MB", at_most=True)
        if part == "speed":
            row.note = (
                f"decoding alone: {found['decode_files_per_s']:,.1f} files/s in processes, "
                f"{found['decode_threads_files_per_s']:,.1f} in threads"
            )
        yield row


def steps() -> Iterator[tuple[str, Callable[[Effort], Row | Iterator[Row]]]]:
    yield "train, load_model, extract, feature_names", from_python
    yield "gputex --help", ask_for_help
    for part in folders.PARTS:
        yield f"gputex extract, {part}", partial(extract, part)
    yield "gputex extract, mixed", mixed_folder
    yield "gputex extract, volumes", volumes
    yield "gputex map, large", large_map
    for line in LINES:
        yield f"gputex {line}", partial(command, line)
    if inputs.data_folder():
        for paper in ("oltp", "ulbpm"):
            yield f"gputex reproduce {paper}", partial(reproduce, paper)
