"""The OLTP paper's experiments 1 and 2: small windows of four textures."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gputex import augment
from gputex.experiments import figures
from gputex.experiments.figures import Picture
from gputex.experiments.measurements import AVERAGE, Table, with_average
from gputex.experiments.oltp.paper import METHODS, WINDOWS
from gputex.experiments.oltp.setting import Setting
from gputex.experiments.plates import ANGLES, Images
from gputex.texture.maps import feature_map

RESIZED = 256


def every_window(setting: Setting, images: Images) -> Iterator[Table | Picture]:
    """Table 4."""
    accuracy = Table(
        "table4",
        "Table 4. OLTP's accuracy on windows (%)",
        f"Each plate is resized to {RESIZED}×{RESIZED} (bicubic) and is its own model. A window is "
        f"centred on each of its {RESIZED**2:,} pixels, with borders reflected, and goes to the "
        "model with the lowest G statistic. Nothing here is random.",
        ("texture", "window"),
    )
    confusion = Table(
        "table4_confusion",
        "Table 4. Confusion matrices",
        "How many windows of each texture went to each model.",
        ("texture", "window", "model"),
    )
    plates = _resized(images)
    models = setting.counts(plates, "OLTP")

    def assigned(plate: np.ndarray, side: int) -> np.ndarray:
        shares = feature_map(plate, setting.patterns["OLTP"], window=side, device=setting.device)
        return setting.confusion(np.rint(shares * (side - 2) ** 2), models)

    counts = np.array([[assigned(plate, side) for side in WINDOWS] for plate in plates])
    confusion.add(counts, images, WINDOWS, images)
    right = counts.diagonal(axis1=0, axis2=2).T
    accuracy.add(with_average(100 * right / RESIZED**2), [*images, AVERAGE], WINDOWS)
    yield from (accuracy, confusion)


def random_windows(setting: Setting, images: Images) -> Iterator[Table | Picture]:
    """Fig. 4."""
    number, side = 500, 15
    table = Table(
        "fig4",
        f"Fig. 4 as numbers: accuracy on {side}×{side} samples (%)",
        f"{number} random samples of each resized plate, against the models of Table 4.",
        ("method", "texture"),
    )
    plates = _resized(images)
    for rng in setting.generators("random windows"):
        samples = _samples(list(plates), number, side, rng)
        for method in ("TS", "LBP", "OLTP"):
            right = setting.accuracy(
                setting.counts(samples, method), setting.counts(plates, method)
            )
            table.add(with_average(right), [method], [*images, AVERAGE])
    draw = figures.bars(table, "texture", "method", "accuracy (%)")
    yield Picture("fig4", f"Fig. 4. Accuracy on {side}×{side} samples", draw)
    yield table


def rotation(setting: Setting, images: Images) -> Iterator[Table | Picture]:
    """Table 5 and Figs. 5 and 6."""
    number, side = 100, 25
    by_texture = Table(
        "table5",
        "Table 5. Accuracy on rotated textures (%)",
        f"The models are the whole images at 0°. Each image gives {number} random {side}×{side} "
        "samples. The average leaves out 0°, where the samples come from the model itself.",
        ("method", "texture", "angle"),
    )
    overall = Table(
        "fig6",
        "Fig. 6 as numbers: accuracy on rotated textures (%)",
        "Table 5, averaged over the textures.",
        ("method", "angle"),
    )
    angles = [*(f"{angle}°" for angle in ANGLES), AVERAGE]
    models = {
        method: np.array([setting.counts(turns[0], method) for turns in images.values()])
        for method in METHODS
    }
    for rng in setting.generators("rotation"):
        samples = np.array([_samples(turns, number, side, rng) for turns in images.values()])
        for method in METHODS:
            counts = setting.counts(samples, method).swapaxes(0, 1)
            right = np.array([setting.accuracy(turned, models[method]) for turned in counts])
            right = np.vstack([right[:1], with_average(right[1:])]).T
            by_texture.add(right, [method], images, angles)
            overall.add(right.mean(axis=0), [method], angles)
    pictures = {
        f"{name} {angle}°": image
        for name, turns in images.items()
        for angle, image in zip(ANGLES, turns, strict=True)
    }
    yield Picture("fig5", "Fig. 5. The rotated textures", figures.gallery(pictures, len(ANGLES)))
    yield by_texture
    draw = figures.bars(overall, "angle", "method", "accuracy (%)")
    yield Picture("fig6", "Fig. 6. Accuracy on rotated textures", draw)
    yield overall


def _resized(images: Images) -> np.ndarray:
    return np.array([augment.resize(image, RESIZED) for (image,) in images.values()])


def _samples(
    images: Sequence[np.ndarray], number: int, side: int, rng: np.random.Generator
) -> np.ndarray:
    """``(images, number, side, side)`` squares from random places."""
    views = [sliding_window_view(image, (side, side)) for image in images]
    return np.array([view[*rng.integers(view.shape[:2], size=(number, 2)).T] for view in views])
