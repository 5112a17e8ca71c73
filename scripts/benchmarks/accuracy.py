"""The accuracy of the default classifier and segmenter on public images.

    GPUTEX_DATA=DIR python scripts/benchmarks/accuracy.py [--only classification] [--device cpu]

DIR holds ``kth-tips/``, ``rotated/``, ``brodatz/``, ``sipi/``, ``colour/`` and ``defects/``.
Every draw is seeded. A figure is marked "in view" if the recipe was chosen with that data at hand.
ECE is the expected calibration error: the mean gap between confidence and accuracy, over ten bins.
"""

import argparse
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from gputex import TextureClassifier, train
from gputex.augment import add_noise, equalize, resize, rotate
from gputex.core.errors import ReportWarning
from gputex.core.pixels import tile_view, to_gray
from gputex.files.read import read_image
from gputex.learning.segmentation import segment
from gputex.learning.training import train_strokes

Row = dict[str, Any]
Scans = dict[int, np.ndarray]
Samples = tuple[np.ndarray, np.ndarray]
"""Images and their labels."""

TILE = 64
DEFECT_FOLDS = 4
LEAST_DEFECT = 16
"""Fewer pixels are a speck that thresholding left at the edge of a mask."""
SAME_TILE = 400
"""Photographs of defects whose frame numbers are this near may show one magnetic tile."""
# The SIPI scan that each grey value of the mosaic's ground truth stands for.
MOSAIC = {32: 1, 64: 8, 96: 7, 128: 5, 160: 11, 192: 6, 224: 10, 255: 9}
PARTS = ("classification", "direction", "colour", "calibration", "segmentation")
FIGURES = ("accuracy", "worst", "confidence", "when_wrong", "ece", "target")


def measure(data: str | Path, device: str = "cpu", only: Iterable[str] = PARTS) -> Iterator[Row]:
    """Dicts with the keys job, in_view and runs, and the ``FIGURES``, of which some are None."""
    parts = (classification, direction, colour, calibration, segmentation)
    for name in only:
        yield from parts[PARTS.index(name)](Path(data), device)


def row(job: str, in_view: bool, target: float | None, accuracies: Any) -> Row:
    return dict.fromkeys(FIGURES) | {
        "job": job,
        "in_view": in_view,
        "target": target,
        "accuracy": 100 * float(np.mean(accuracies)),
        "worst": 100 * float(np.min(accuracies)),
        "runs": len(accuracies),
    }


def tiles(image: np.ndarray, side: int = TILE) -> np.ndarray:
    return tile_view(image, side).reshape(-1, side, side)


def draw(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Marks so many random samples of each class."""
    rng, chosen = np.random.default_rng(seed), np.zeros(len(labels), bool)
    for label in np.unique(labels):
        chosen[rng.permutation(np.flatnonzero(labels == label))[:count]] = True
    return chosen


def as_classes(stacks: Sequence[np.ndarray]) -> Samples:
    """Each stack is a class."""
    return np.concatenate(stacks), np.repeat(range(len(stacks)), [len(s) for s in stacks])


def tiled(images: Iterable[np.ndarray], side: int = TILE) -> Samples:
    """The tiles of one image for each class."""
    return as_classes([tiles(image, side) for image in images])


def halves(images: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The top halves and the bottom halves."""
    return [im[: len(im) // 2] for im in images], [im[len(im) // 2 :] for im in images]


def turned(images: Iterable[np.ndarray]) -> Samples:
    """Return the tiles of each image as a class, each at a random angle."""
    stacks = [rotate(tiles(image, 92), size=TILE, seed=k) for k, image in enumerate(images)]
    return as_classes(stacks)


def part(samples: Samples, chosen: np.ndarray) -> Samples:
    return samples[0][chosen], samples[1][chosen]


def draws(samples: Samples, count: int, runs: int) -> Iterator[tuple[Samples, Samples]]:
    """So many random samples of each class, and the rest."""
    for seed in range(runs):
        chosen = draw(samples[1], count, seed)
        yield part(samples, chosen), part(samples, ~chosen)


def fit(samples: Samples, device: str) -> TextureClassifier:
    axis = -1 if samples[0].ndim == 4 else None
    return TextureClassifier(channel_axis=axis, device=device).fit(*samples)


def verdicts(model: TextureClassifier, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """For each sample, whether the model is right, and its confidence."""
    chances = model.predict_proba(samples[0])
    return model.classes_[chances.argmax(axis=1)] == samples[1], chances.max(axis=1)


def tested(
    job: str, in_view: bool, target: float | None, runs: Iterable[tuple[TextureClassifier, Samples]]
) -> Row:
    """The row for models and their test samples."""
    found = [verdicts(*run) for run in runs]
    right, confidence = map(np.concatenate, zip(*found, strict=True))
    bins = np.minimum(10 * confidence, 9).astype(int)
    return row(job, in_view, target, [each.mean() for each, _ in found]) | {
        "confidence": 100 * float(confidence.mean()),
        "when_wrong": None if right.all() else 100 * float(confidence[~right].mean()),
        "ece": 100 * float(abs(np.bincount(bins, confidence - right)).sum() / len(right)),
    }


def trial(
    device: str,
    job: str,
    in_view: bool,
    target: float | None,
    splits: Iterable[tuple[Samples, Samples]],
) -> Row:
    return tested(job, in_view, target, ((fit(known, device), test) for known, test in splits))


def sipi(data: Path) -> list[np.ndarray]:
    return [read_image(path) for path in sorted(data.glob("sipi/1.1.*.tiff"))]


def rotated(data: Path, angle: int, name: str = "*") -> list[np.ndarray]:
    return [read_image(path) for path in sorted(data.glob(f"rotated/{name}.{angle:03}.tiff"))]


def classification(data: Path, device: str) -> Iterator[Row]:
    run = partial(trial, device)
    paths = sorted(data.glob("kth-tips/*/*.png"))
    kth = np.fromiter(map(read_image, paths), object), np.array([p.parent.name for p in paths])
    for count, target in ((40, 99), (5, 88)):
        yield run(f"KTH-TIPS, {count} images a class", True, target, draws(kth, count, 10))

    model = fit(tiled(rotated(data, 0)), device)
    runs = ((model, tiled(rotated(data, angle))) for angle in range(30, 180, 30))
    yield tested("Rotated textures, trained at 0°", True, 99, runs)

    plates = [read_image(path) for path in sorted(data.glob("brodatz/*.gif"))]
    yield run("20 plates, 50 random tiles each", True, 98, draws(tiled(plates), 50, 5))
    top, bottom = map(tiled, halves(plates))
    yield run("20 plates, top half against bottom half", True, 98, [(top, bottom), (bottom, top)])

    scans = sipi(data)
    top, bottom = map(tiled, halves(scans))
    yield run("13 SIPI scans, top against bottom", False, None, [(top, bottom), (bottom, top)])
    yield run("13 SIPI scans, 3 tiles each", False, None, draws(tiled(scans), 3, 10))
    yield run("13 SIPI scans, bottom rotated", False, 98, [(top, turned(halves(scans)[1]))])

    flawed = defects(scans[:8])
    upper = np.arange(len(flawed[1])) % 64 < 32
    split = part(flawed, upper), part(flawed, ~upper)
    yield run("Simulated defects, 4 classes", False, None, [split])


def direction(data: Path, device: str) -> Iterator[Row]:
    """Classes that differ only in direction, or only in scale."""
    run, scans = partial(trial, device), sipi(data)
    wood = {angle: rotated(data, angle, "wood")[0] for angle in (0, 30, 60, 90)}
    top, bottom = map(tiled, halves(list(wood.values())))
    yield run("Wood at 0°, 30°, 60° and 90°", False, None, [(top, bottom), (bottom, top)])
    yield run("Stripes at 0°, 45°, 90° and 135°", False, None, draws(stripes(), 5, 5))

    others = halves([scan for k, scan in enumerate(scans) if k not in (6, 8)])
    pairs = {f"Wood at 0° and {angle}°": [wood[0], wood[angle]] for angle in (30, 90)}
    pairs["Sand at scales 1 and 1.5"] = [scans[6], resize(scans[6], 768)[:512, :512]]
    for name, pair in pairs.items():
        upper, lower = halves(pair)
        model = fit(tiled(upper + others[0]), device)
        yield tested(f"{name} among 11 scans: the pair", False, None, [(model, tiled(lower))])
        images, labels = turned(others[1])
        job = f"{name} among 11 scans: the others, rotated"
        yield tested(job, False, None, [(model, (images, labels + 2))])


def stripes() -> Samples:
    """Noisy waves of any period from 6 to 10 pixels, in four directions."""
    rng, labels = np.random.default_rng(0), np.repeat(range(4), 25)
    y, x = np.mgrid[:TILE, :TILE]
    angles = labels[:, None, None] * np.pi / 4
    periods, phases = rng.uniform((6, 0), (10, 2 * np.pi), (len(labels), 2)).T[..., None, None]
    waves = np.sin(2 * np.pi * (x * np.cos(angles) + y * np.sin(angles)) / periods + phases)
    return as_bytes(128 + 60 * waves + rng.normal(0, 10, waves.shape)), labels


def as_bytes(values: np.ndarray) -> np.ndarray:
    return values.clip(0, 255).round().astype(np.uint8)


def colour(data: Path, device: str) -> Iterator[Row]:
    """The recipe was chosen on the classes with odd numbers."""
    paths = sorted(data.glob("colour/*.png"))
    images = np.stack([np.asarray(Image.open(path).convert("RGB")) for path in paths])
    labels = np.array([int(path.name.partition("C")[0]) for path in paths])
    even = labels % 2 == 0
    lights = {"": (1, 1, 1), ", tinted": (1.15, 1, 0.85), ", darker": (0.6, 0.6, 0.6)}
    for in_view, side, count in ((True, 128, 6), (False, 128, 6), (False, 64, 3), (False, 48, 2)):
        samples = part((images[:, :side, :side], labels), even | in_view)
        runs = [(fit(known, device), test) for known, test in draws(samples, count, 5)]
        job = f"{len(set(samples[1]))} USPTex classes, {count} images of {side}×{side}"
        for name, gains in lights.items():
            relit = ((model, (as_bytes(x * np.array(gains)), y)) for model, (x, y) in runs)
            yield tested(job + name, in_view, None, relit)
        grey = ((model, (to_gray(x, -1), y)) for model, (x, y) in runs)
        yield tested(f"{job}, turned grey", in_view, None, grey)

    scans, rng = sipi(data), np.random.default_rng(0)

    def painted(samples: Samples, paints: np.ndarray) -> Samples:
        """Each class in its own paint, which varies a little, as does the exposure."""
        pixels, labels = samples
        gains = paints[labels] * rng.normal(1, 0.015, (len(labels), 3))
        gains *= rng.uniform(0.6, 1, (len(labels), 1))
        noise = rng.normal(0, 1.5, (*pixels.shape, 3))
        return as_bytes(pixels[..., None] * gains[:, None, None] + noise), labels

    paints = 1 - 0.1 * np.eye(3 + 6, 3)
    for job, others in (("Sand in three paints, 10% apart", []), ("The same among 6", scans[:6])):
        upper, lower = halves([scans[6]] * 3 + others)
        split = painted(tiled(upper), paints), painted(tiled(lower[:3]), paints)
        yield trial(device, job, False, None, [split])

    paints = rng.uniform(0.6, 1, (len(scans), 3))
    top, bottom = map(tiled, halves(scans))
    model = fit(painted(top, paints), device)
    for name, used in (("as trained", paints), ("swapped", paints[::-1])):
        yield tested(f"13 SIPI scans, paints {name}", False, None, [(model, painted(bottom, used))])


def calibration(data: Path, device: str) -> Iterator[Row]:
    """Trained on the top halves of the SIPI scans, and tested on changed bottom halves."""
    top, bottom = halves(sipi(data))
    model, (images, labels) = fit(tiled(top), device), tiled(bottom)

    def scaled(factor: float) -> Samples:
        return tiled(resize(im, (int(256 * factor), int(512 * factor))) for im in bottom)

    tests = {"Unchanged": (images, labels), "Rotated": turned(bottom)}
    tests |= {f"Scale ×{factor}": scaled(factor) for factor in (2, 0.5, 3)}
    tests |= {f"Noise at SNR {snr}": (add_noise(images, snr), labels) for snr in (5, 1)}
    for job, samples in tests.items():
        yield tested(job, False, None, [(model, samples)])
    known = tiled(top)
    runs = (
        (fit(part(known, known[1] % 4 != k), device), part((images, labels), labels % 4 == k))
        for k in range(4)
    )
    yield tested("Unknown class", False, None, runs)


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
    return as_bytes(images), labels


def segmentation(data: Path, device: str) -> Iterator[Row]:
    scans = {value: read_image(data / f"sipi/1.2.{n:02}.tiff") for value, n in MOSAIC.items()}
    mosaic, truth = (read_image(data / f"sipi/texmos2.{kind}512.tiff") for kind in "ps")
    cases = [("SIPI mosaic", True, [(scans, mosaic, truth)])]
    # The segmenter was chosen on the plates at even places; these are the other ten.
    plates = [read_image(path) for path in sorted(data.glob("brodatz/*.gif"))[1::2]]
    for name, change in (("Composed", np.asarray), ("Composed, equalised", equalize)):
        made = [compose([change(plate) for plate in plates], seed) for seed in range(3)]
        cases.append((name, False, made))
    cases.append(("Composed, colour", False, [colour_mosaic(data, seed) for seed in range(3)]))
    for name, in_view, made in cases:
        scores = np.transpose([three_ways(*case, device) for case in made])
        for way, found in zip(("class folders", "strokes", "clusters"), scores, strict=True):
            target = (
                {"SIPI mosaic": 92, "Composed": 94}.get(name) if way == "class folders" else None
            )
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


def colour_mosaic(data: Path, seed: int) -> tuple[Scans, np.ndarray, np.ndarray]:
    """Like ``compose``, from eight USPTex classes: four images to learn from, and eight others."""
    rng, plates = np.random.default_rng(seed), []
    # The segmenter was chosen on the odd classes.
    for number in rng.permutation(range(2, 33, 2))[:8]:
        paths = [data / f"colour/{number}C{k:02}.png" for k in range(1, 13)]
        tiles = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
        plates.append([np.hstack(tiles[k : k + 4]) for k in (0, 4, 8)])
    truth = compose([np.zeros((512, 512), np.uint8)] * 8, seed)[2]
    mosaic = np.choose(truth[..., None] - 1, [np.vstack(rows[1:]) for rows in plates])
    return {k + 1: rows[0] for k, rows in enumerate(plates)}, mosaic, truth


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


def same_tiles(photographs: Sequence[Path]) -> np.ndarray:
    """A number that the photographs of one magnetic tile, at several exposures, share.

    They were shot one after another, so the frame numbers that end their names lie close together.
    """
    frames = np.array([int(path.stem.rpartition("_")[2]) for path in photographs])
    starts = np.sort(frames)[1:][np.diff(np.sort(frames)) > SAME_TILE]
    return np.searchsorted(starts, frames, side="right")


def mask_of(photograph: Path) -> Path:
    return photograph.with_name(f"{photograph.stem}_mask.png")


def held_out_defects(data: Path, device: str) -> Iterator[Row]:
    """Each photograph is segmented by a model of the same defect that never saw its tile."""
    for kind in ("blowhole", "fray"):
        photographs = np.array(sorted(data.glob(f"defects/{kind}/*.jpg")))
        tile, held_out = same_tiles(photographs.tolist()), []
        for fold in range(DEFECT_FOLDS):
            is_held = tile % DEFECT_FOLDS == fold
            with tempfile.TemporaryDirectory() as folder:
                for path in photographs[~is_held]:
                    shutil.copy(path, folder)
                    shutil.copy(mask_of(path), folder)
                with warnings.catch_warnings(action="ignore", category=ReportWarning):
                    model, _ = train(folder, truth=folder, device=device)
            held_out += [(model, path) for path in photographs[is_held]]
        for smoothing in (1, 0.25):
            pairs = [
                (
                    model.segment(read_image(path), smoothing=smoothing, device=device) == 255,
                    read_image(mask_of(path)) == 255,
                )
                for model, path in held_out
            ]
            job = {"Defect": kind, "Tiles": len(set(tile)), "Smoothing": smoothing}
            yield job | defect_figures(pairs)


def defect_figures(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> Row:
    """Score found and true masks. A defect is a connected region, found if half its pixels are."""
    hits, sizes, false_alarms, either = [], [], 0, 0
    for found, true in pairs:
        regions, _ = ndimage.label(true, np.ones((3, 3)))
        hits += np.bincount(regions.ravel(), found.ravel())[1:].tolist()
        sizes += np.bincount(regions.ravel())[1:].tolist()
        regions, count = ndimage.label(found, np.ones((3, 3)))
        false_alarms += count - np.count_nonzero(np.unique(regions[true]))
        either += int((found | true).sum())
    is_defect = np.array(sizes) >= LEAST_DEFECT
    is_found = is_defect & (2 * np.array(hits) >= sizes)
    return {
        "Recall %": f"{100 * sum(hits) / sum(sizes):.1f}",
        "IoU %": f"{100 * sum(hits) / either:.1f}",
        "Defects found": f"{is_found.sum()} of {is_defect.sum()}",
        "Smallest found": min(np.compress(is_found, sizes), default="none"),
        "Largest missed": max(np.compress(is_defect & ~is_found, sizes), default="none"),
        "False alarms": false_alarms,
    }


def print_defects(data: Path, device: str) -> None:
    for number, found in enumerate(held_out_defects(data, device)):
        if not number:
            print(f"| {' | '.join(found)} |\n|---|" + "--:|" * (len(found) - 1))
        print(f"| {' | '.join(map(str, found.values()))} |", flush=True)


def print_accuracies(data: Path, device: str, only: Iterable[str]) -> None:
    figures = "Accuracy % | Worst run | Mean confidence | When wrong | ECE | Target"
    print(f"| Job | In view | Runs | {figures} |")
    print("|---|---|" + "--:|" * (1 + len(FIGURES)))
    for found in measure(data, device, only):
        numbers = ["" if found[key] is None else f"{found[key]:.1f}" for key in FIGURES]
        cells = [found["job"], "yes" if found["in_view"] else "no", str(found["runs"]), *numbers]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    every = (*PARTS, "defects")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", choices=every, nargs="+", default=every)
    options = parser.parse_args()
    if "GPUTEX_DATA" not in os.environ:
        parser.error("set GPUTEX_DATA to the folder of public images.")
    data = Path(os.environ["GPUTEX_DATA"])
    if only := [part for part in options.only if part in PARTS]:
        print_accuracies(data, options.device, only)
        print()
    if "defects" in options.only:
        print_defects(data, options.device)


if __name__ == "__main__":
    main()
