"""The accuracy of the default classifier and segmenter on public images.

    GPUTEX_DATA=DIR python scripts/benchmarks/accuracy.py [--only classification] [--device cpu]

DIR holds ``kth-tips/``, ``rotated/``, ``brodatz/`` and ``sipi/``. Every draw is seeded. A figure
is marked "in view" if the recipe was chosen with that data at hand.
"""

import argparse
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from gputex import TextureClassifier, TextureFeatures, train
from gputex.augment import equalize, rotate
from gputex.files.read import read_image
from gputex.learning.classify.recipe import RECIPE
from gputex.learning.segmentation import segment
from gputex.learning.training import train_strokes
from gputex.pixels import tile_view

Row = dict[str, Any]
Scans = dict[int, np.ndarray]

TILE = 64
# The SIPI scan that each grey value of the mosaic's ground truth stands for.
MOSAIC = {32: 1, 64: 8, 96: 7, 128: 5, 160: 11, 192: 6, 224: 10, 255: 9}
PARTS = ("classification", "segmentation")


def measure(data: str | Path, device: str = "cpu", only: Iterable[str] = PARTS) -> Iterator[Row]:
    """Dicts with the keys job, in_view, target, accuracy, worst, runs and confidence (or None)."""
    for part in only:
        yield from {"classification": classification, "segmentation": segmentation}[part](
            Path(data), device
        )


def row(
    job: str, in_view: bool, target: float | None, accuracies: Any, confidence: float | None = None
) -> Row:
    return {
        "job": job,
        "in_view": in_view,
        "target": target,
        "accuracy": 100 * float(np.mean(accuracies)),
        "worst": 100 * float(np.min(accuracies)),
        "runs": len(accuracies),
        "confidence": confidence,
    }


def tiles(image: np.ndarray, side: int = TILE) -> np.ndarray:
    return tile_view(image, side).reshape(-1, side, side)


def draw(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Marks so many random samples of each class."""
    rng, chosen = np.random.default_rng(seed), np.zeros(len(labels), bool)
    for label in np.unique(labels):
        chosen[rng.permutation(np.flatnonzero(labels == label))[:count]] = True
    return chosen


def classification(data: Path, device: str) -> Iterator[Row]:
    describe = TextureFeatures(RECIPE, device=device).transform

    def trial(
        job: str,
        in_view: bool,
        target: float | None,
        values: np.ndarray,
        labels: np.ndarray,
        trained_on: list[np.ndarray],
    ) -> Row:
        accuracies, confidences = [], []
        for chosen in trained_on:
            model = TextureClassifier(precomputed=True).fit(values[chosen], labels[chosen])
            chances = model.predict_proba(values[~chosen])
            accuracies.append(np.mean(model.classes_[chances.argmax(1)] == labels[~chosen]))
            confidences.append(chances.max(1).mean())
        return row(job, in_view, target, accuracies, 100 * float(np.mean(confidences)))

    def tiled(images: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Features, each tile's image, and whether it is in its image's top half."""
        stacks = [tiles(image) for image in images]
        source = np.repeat(range(len(stacks)), [len(stack) for stack in stacks])
        top = np.concatenate([np.arange(len(stack)) < len(stack) // 2 for stack in stacks])
        return describe(np.concatenate(stacks)), source, top

    paths = sorted(data.glob("kth-tips/*/*.png"))
    values, labels = describe(map(read_image, paths)), np.array([p.parent.name for p in paths])
    for count, target in ((40, 99), (5, None)):
        splits = [draw(labels, count, seed) for seed in range(10)]
        yield trial(f"KTH-TIPS, {count} images a class", True, target, values, labels, splits)

    paths = sorted(data.glob("rotated/*.tiff"))
    values, source, _ = tiled(map(read_image, paths))
    labels, angles = np.array([path.name.split(".")[:2] for path in paths])[source].T
    yield trial("Rotated textures, trained at 0°", True, 99, values, labels, [angles == "000"])

    values, labels, top = tiled(map(read_image, sorted(data.glob("brodatz/*.gif"))))
    splits = [draw(labels, 50, seed) for seed in range(5)]
    yield trial("20 plates, 50 random tiles each", True, 98, values, labels, splits)
    yield trial("20 plates, top half against bottom half", True, 98, values, labels, [top, ~top])

    scans = [read_image(path) for path in sorted(data.glob("sipi/1.1.*.tiff"))]
    values, labels, top = tiled(scans)
    yield trial("13 SIPI scans, top against bottom", False, None, values, labels, [top, ~top])
    splits = [draw(labels, 3, seed) for seed in range(10)]
    yield trial("13 SIPI scans, 3 tiles each", False, None, values, labels, splits)
    lower = [rotate(tiles(scan[256:], 92), size=TILE, seed=k) for k, scan in enumerate(scans)]
    values = np.vstack([values[top], describe(np.concatenate(lower))])
    labels = np.hstack([labels[top], np.repeat(range(len(scans)), len(lower[0]))])
    splits = [np.arange(len(labels)) < top.sum()]
    yield trial("13 SIPI scans, bottom rotated", False, None, values, labels, splits)

    images, labels = defects(scans[:8])
    splits = [np.arange(len(labels)) % 64 < 32]
    yield trial("Simulated defects, 4 classes", False, None, describe(images), labels, splits)


def defects(scans: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Tiles of any scan, at a quarter of its contrast: sound, scratched, pitted or smeared."""
    rng = np.random.default_rng(0)
    images = 96 + np.concatenate([tiles(scan) for scan in scans]) / 4
    labels = rng.integers(4, size=len(images))
    y, x = np.mgrid[:TILE, :TILE]
    for image, label in zip(images, labels, strict=True):
        (cy, cx), turn = rng.uniform(20, 44, 2), rng.uniform(0, np.pi)
        if label == 1:
            image += 60 * np.exp(-np.square((y - cy) * np.cos(turn) - (x - cx) * np.sin(turn)) / 2)
        elif label == 2:
            for py, px in rng.uniform(8, 56, (6, 2)):
                image -= 60 * np.exp(-((y - py) ** 2 + (x - px) ** 2) / 8)
        elif label == 3:
            inside = np.hypot(y - cy, x - cx) < 18
            image[inside] = ndimage.gaussian_filter(image, 2)[inside]
    return images.clip(0, 255).round().astype(np.uint8), labels


def segmentation(data: Path, device: str) -> Iterator[Row]:
    scans = {value: read_image(data / f"sipi/1.2.{n:02}.tiff") for value, n in MOSAIC.items()}
    mosaic, truth = (read_image(data / f"sipi/texmos2.{kind}512.tiff") for kind in "ps")
    cases = [("SIPI mosaic", True, [(scans, mosaic, truth)])]
    # The segmenter was chosen on the plates at even places; these are the other ten.
    plates = [read_image(path) for path in sorted(data.glob("brodatz/*.gif"))[1::2]]
    for name, change in (("Composed", np.asarray), ("Composed, equalised", equalize)):
        made = [compose([change(plate) for plate in plates], seed) for seed in range(3)]
        cases.append((name, False, made))
    for name, in_view, made in cases:
        scores = np.transpose([three_ways(*case, device) for case in made])
        for way, found in zip(("class folders", "strokes", "clusters"), scores, strict=True):
            target = 92 if in_view and way == "class folders" else None
            yield row(f"{name}: {way}", in_view, target, found)


def compose(plates: list[np.ndarray], seed: int) -> tuple[Scans, np.ndarray, np.ndarray]:
    """The top halves of eight plates, and a mosaic of 24 wavy cells from their bottom halves."""
    rng = np.random.default_rng(seed)
    plates = [plates[k] for k in rng.permutation(len(plates))[:8]]
    height, width = len(plates[0]) // 2, plates[0].shape[1]
    y, x = np.mgrid[:height, :width]
    y, x = y + 8 * np.sin(x / 23), x + 8 * np.sin(y / 19)
    centres = rng.uniform(0, 1, (24, 2)) * (height, width)
    cells = np.argmin([np.hypot(y - cy, x - cx) for cy, cx in centres], axis=0) % 8
    mosaic = np.choose(cells, [plate[height:] for plate in plates])
    tops = {k + 1: plate[:height] for k, plate in enumerate(plates)}
    return tops, mosaic, (cells + 1).astype(np.uint8)


def strokes_on(truth: np.ndarray) -> np.ndarray:
    """One diagonal stroke for each class, 3 pixels wide and up to 50 tall, in its widest region."""
    strokes = np.zeros_like(truth)
    for value in np.unique(truth):
        depth = ndimage.distance_transform_edt(np.pad(truth == value, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        half = int(min(0.6 * depth.max(), 25))
        for step in range(-half, half):
            strokes[y + step, x + step - 1 : x + step + 2] = value
    return strokes


def three_ways(scans: Scans, mosaic: np.ndarray, truth: np.ndarray, device: str) -> list[float]:
    """The accuracy from class folders, from strokes and from clusters, all through files."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {f"classes/{value}/scan": scan for value, scan in scans.items()}
        files |= {"mosaic": mosaic, "truth": truth, "strokes": strokes_on(truth)}
        for stem, pixels in files.items():
            (folder / stem).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{stem}.png")
        image, out, answer = (folder / f"{stem}.png" for stem in ("mosaic", "out", "truth"))
        models = (
            train(folder / "classes", "oltp", device=device)[0],  # features are not the segmenter's
            train_strokes(image, folder / "strokes.png", device=device),
            len(scans),
        )
        scores = [segment(m, image, out, truth=answer, device=device).score for m in models]
        return [score.accuracy for score in scores if score]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options = parser.parse_args()
    if "GPUTEX_DATA" not in os.environ:
        parser.error("set GPUTEX_DATA to the folder of public images.")
    print("| Job | In view | Runs | Accuracy % | Worst run | Mean confidence | Target |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for found in measure(os.environ["GPUTEX_DATA"], options.device, options.only):
        keys = ("accuracy", "worst", "confidence", "target")
        numbers = ["" if found[key] is None else f"{found[key]:.1f}" for key in keys]
        cells = [found["job"], "yes" if found["in_view"] else "no", str(found["runs"]), *numbers]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
