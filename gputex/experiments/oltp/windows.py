"""The OLTP paper's experiments 1 and 2: small windows against models of whole pictures."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gputex.core.slices import batches
from gputex.experiments import figures
from gputex.experiments.figures import Picture
from gputex.experiments.measurements import AVERAGE, Key, Table, balanced, class_means, with_average
from gputex.experiments.methods import defined
from gputex.experiments.oltp.matching import Matcher, Models
from gputex.experiments.oltp.paper import METHODS, WINDOWS
from gputex.experiments.oltp.setting import Setting
from gputex.experiments.plates import ANGLES
from gputex.experiments.samples import Samples
from gputex.texture.maps import feature_map

RESIZED = 256
OWN_STEP = 4
"""A user's feature may be long or slow, so in Table 4 it gets a window at every fourth pixel."""
WINDOWS_A_CLASS, TURNED_WINDOWS_A_CLASS = 500, 100
_WINDOWS_AT_ONCE = 2048
_FROM_HALVES = (
    "They come from a random half of its images, and the squares of the other half make its model."
)


def every_window(setting: Setting, scans: Mapping[str, Samples]) -> Iterator[Table | Picture]:
    """Table 4, on each set of scans."""
    readings = {"scans": setting.readings["scans"]}
    own = f" Your own features take every {OWN_STEP}th row and column." if setting.own else ""
    accuracy = Table(
        "table4",
        "Accuracy (%) on windows",
        f"Each scan is resized to {RESIZED}×{RESIZED} (bicubic) and is its own model. A window is "
        f"centred on each of its {RESIZED**2:,} pixels, with borders reflected.{own} Nothing here "
        "is random. SIPI has no French canvas, so both sets use the album's.",
        ("scans", "method", "texture", "window"),
        readings=readings,
    )
    confusion = Table(
        "table4_confusion",
        "OLTP's confusion matrices",
        "How many windows of each texture went to each model.",
        ("scans", "window", "texture", "model"),
        folded=True,
        readings=readings,
    )
    for (source, samples), side in product(scans.items(), WINDOWS):
        classes = samples.classes
        for name, matcher in setting.matchers(["OLTP"], side).items():
            models = matcher.of_pictures(samples.by_class().values(), side)
            step = OWN_STEP if name in setting.own else 1
            counts = np.array([_assigned(matcher, p, models, side, step) for p in samples.pictures])
            right = with_average(100 * counts.diagonal() / counts.sum(axis=1))
            accuracy.add(right, [source], [name], [*classes, AVERAGE], [side])
            if name == "OLTP":
                confusion.add(counts, [source], [side], classes, classes)
    yield from (accuracy, confusion)


def window_sizes(setting: Setting, samples: Samples) -> Iterator[Table | Picture]:
    """Table 4 on a user's classes, where no image can be its own model."""
    table = Table(
        "table4",
        "Accuracy (%) on windows",
        f"Each repeat tests about {WINDOWS_A_CLASS} random windows of each class. {_FROM_HALVES}",
        ("method", "window"),
    )
    for side in sorted({min(side, samples.side) for side in WINDOWS}):
        for name, (right,), labels, units in _trials(setting, samples, METHODS, side, "windows"):
            table.add_scores((name, str(side)), balanced(right, labels), units)
    yield table


def small_windows(setting: Setting, sets: Mapping[Key, Samples]) -> Iterator[Table | Picture]:
    """Fig. 4, given the samples of each set of scans, or a user's under the key ``()``."""
    side = min(15, *(samples.side for samples in sets.values()))
    readings = {} if () in sets else {"scans": setting.readings["scans"]}
    table = Table(
        "fig4",
        f"Accuracy (%) on {side}×{side} samples",
        f"{WINDOWS_A_CLASS} random samples of each texture. "
        + ("Each resized scan is its own model." if readings else _FROM_HALVES),
        (*readings, "method", "texture"),
        readings=readings,
    )
    for reading, samples in sets.items():
        trials = _trials(setting, samples, ("LBP", "TS", "OLTP"), side, "random windows")
        for name, (right,), labels, units in trials:
            table.add(class_means(right, labels), *zip(reading), [name], samples.classes)
            table.add_scores((*reading, name, AVERAGE), balanced(right, labels), units)
    yield Picture("fig4", table.title, figures.bars(table, "texture", "method", "accuracy (%)"))
    yield table


def rotation(setting: Setting, samples: Samples, turned: np.ndarray) -> Iterator[Table | Picture]:
    """Table 5 and Figs. 5 and 6, given the pictures at each angle: ``(pictures, angles, H, W)``."""
    side = min(25, turned.shape[-1])
    if samples.origins is None:
        models = "The models are the whole images at 0°."
    else:
        models = f"{_FROM_HALVES} The test squares are turned by bilinear interpolation."
    by_texture = Table(
        "table5",
        "Accuracy (%) on rotated textures, by texture",
        f"Each texture gives {TURNED_WINDOWS_A_CLASS} random {side}×{side} samples at each angle. "
        f"{models} The average leaves out 0°.",
        ("method", "texture", "angle"),
        folded=samples.origins is not None,
    )
    overall = Table(
        "fig6",
        "Accuracy (%) on rotated textures",
        f"{by_texture.method} These are means over the textures.",
        ("method", "angle"),
    )
    angles = [*(f"{angle}°" for angle in ANGLES), AVERAGE]
    trials = _trials(setting, samples, METHODS, side, "rotation", turned, TURNED_WINDOWS_A_CLASS)
    for name, right, labels, units in trials:
        for angle, own in zip(angles, [right[0], *with_average(right[1:])], strict=True):
            by_texture.add(class_means(own, labels), [name], samples.classes, [angle])
            overall.add_scores((name, angle), balanced(own, labels), units)
    firsts = np.unique(samples.labels, return_index=True)[1][:4]
    pictures = {
        f"{name} {angle}°": picture
        for name, turns in zip(samples.classes, turned[firsts], strict=False)
        for angle, picture in zip(ANGLES, turns, strict=True)
    }
    yield Picture("fig5", "Rotated textures", figures.gallery(pictures, len(ANGLES)))
    yield by_texture
    yield Picture("fig6", overall.title, figures.bars(overall, "angle", "method", "accuracy (%)"))
    yield overall


def _assigned(
    matcher: Matcher, plate: np.ndarray, models: Models, side: int, step: int
) -> np.ndarray:
    """Return how many of a plate's windows go to each model."""
    values = feature_map(plate, matcher.feature, window=side, step=step, device=matcher.device)
    rows = matcher.as_rows(defined(values.reshape(-1, values.shape[-1])), side)
    return np.bincount(matcher.classify(rows, models), minlength=len(models.rows))


def _trials(
    setting: Setting,
    samples: Samples,
    papers: Sequence[str],
    side: int,
    part: str,
    versions: np.ndarray | None = None,
    number: int | None = None,
) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Classify about ``number`` random windows of each class, in each version of the pictures.

    For each repeat and method, this yields the method's name, the ``(versions, windows)`` scores
    in %, and each window's class and unit.
    """
    versions = samples.pictures[:, None] if versions is None else versions
    squares = sliding_window_view(versions, (side, side), axis=(2, 3))
    for rng in setting.generators(part):
        train, test = samples.halves(rng)
        tested_of_class = np.bincount(samples.labels[test])[samples.labels[test]]
        counts = -(-(number or WINDOWS_A_CLASS) // tested_of_class)
        drawn = [
            [view[*rng.integers(view.shape[:2], size=(count, 2)).T] for view in squares[picture]]
            for picture, count in zip(test, counts, strict=True)
        ]
        windows, owners = np.concatenate(drawn, axis=1), np.repeat(test, counts)
        truth, flat = samples.labels[owners], windows.reshape(-1, side, side)
        trained = [samples.pictures[train[samples.labels[train] == k]] for k in np.unique(truth)]
        for name, matcher in setting.matchers(papers, side).items():
            models = matcher.of_pictures(trained, side)
            named = [
                matcher.classify(matcher.describe(flat[some]), models)
                for some in batches(len(flat), _WINDOWS_AT_ONCE)
            ]
            is_right = np.concatenate(named).reshape(len(windows), -1) == truth
            yield name, 100.0 * is_right, truth, samples.units(owners)
