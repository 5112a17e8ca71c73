"""The OLTP paper's experiments 3 and 4: tiles that are equalised, rotated and noisy."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gputex import augment
from gputex.experiments import figures, timing
from gputex.experiments.figures import Picture
from gputex.experiments.measurements import Key, Table, balanced
from gputex.experiments.oltp.matching import Matcher, Models
from gputex.experiments.oltp.paper import (
    DECIBELS,
    IMAGES,
    LARGE_TILE_SNRS,
    METHODS,
    POOLED,
    SNRS,
    STEPS,
)
from gputex.experiments.oltp.setting import Setting
from gputex.experiments.samples import Samples
from gputex.experiments.sweeps import changed, noises
from gputex.learning.common.changes import Equalize, Rotate

TILE = 64


def surround_side(tile: int) -> int:
    """Return the side of the smallest square that holds a tile at any angle."""
    return next(side for side in count(tile) if augment.rotated_side(side) >= tile)


class Trial(NamedTuple):
    """The numbers of the tiles in each role, in one repeat."""

    tested: np.ndarray
    models: np.ndarray
    """Each is a model, where the nearest tile decides."""
    pooled: np.ndarray
    """Together these make the one model of their class."""


class Tiles:
    """The grid of tiles in the middle of each picture: many in a plate, one in a user's square."""

    def __init__(self, samples: Samples, side: int, test_all: bool = False) -> None:
        """``test_all`` tests all of a plate's tiles, not a random half."""
        self.samples, self.side, self._test_all = samples, side, test_all
        self._starts = np.arange(samples.side // side) * side + samples.side % side // 2
        self._each = len(self._starts) ** 2
        owners = np.repeat(np.arange(len(samples.pictures)), self._each)
        self.labels, self.units = samples.labels[owners], samples.units(owners)

    def cut(self, pictures: np.ndarray, side: int | None = None) -> np.ndarray:
        """Return the tiles, or larger squares round them, which move inward at a plate's edge."""
        side = side or self.side
        starts = (self._starts - (side - self.side) // 2).clip(0, self.samples.side - side)
        squares = sliding_window_view(pictures, (side, side), axis=(1, 2))
        return squares[:, starts[:, None], starts].reshape(-1, side, side)

    def trial(self, rng: np.random.Generator) -> Trial:
        """Draw the roles of one repeat."""
        if self.samples.origins is not None:
            train, test = self.samples.halves(rng)
            return Trial(test, train, train)
        every = np.arange(len(self.labels))
        if self._test_all:
            return Trial(every, every, every)
        half = np.arange(self._each) < self._each // 2
        is_tested = rng.permuted(np.tile(half, (len(self.samples.classes), 1)), axis=1).ravel()
        return Trial(every[is_tested], every[~is_tested], every)

    @property
    def protocol(self) -> str:
        """The roles, in words."""
        size = f"{self.side}×{self.side}"
        if self.samples.origins is not None:
            return (
                f"Each repeat tests tiles of {size} from a random half of each class's images. "
                "The tiles of the other half make one model for each texture, or are each a "
                "model, with the nearest deciding."
            )
        tested = "all" if self._test_all else f"a random {self._each // 2}"
        return (
            f"Each repeat tests {tested} of each plate's {self._each} tiles of {size}. One model "
            "for a texture sums all its tiles, and so holds the test pixels. Where the nearest "
            "tile decides, each of the other tiles is a model."
        )

    def models(self, matcher: Matcher, rows: np.ndarray, trial: Trial, reading: str) -> Models:
        """Return the models of one reading, given the rows of all the tiles."""
        if reading != POOLED:
            return matcher.each_a_model(rows[trial.models], self.labels[trial.models])
        classes = self.labels[trial.pooled]
        return matcher.pooled(rows[trial.pooled[classes == k]] for k in np.unique(classes))

    def score(
        self, matcher: Matcher, rows: np.ndarray, model_rows: np.ndarray, trial: Trial, reading: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the tested tiles' scores and units, with models made from ``model_rows``."""
        are_models = reading != POOLED and np.array_equal(trial.tested, trial.models)
        models = self.models(matcher, model_rows, trial, reading)
        named = matcher.classify(rows[trial.tested], models, are_models)
        truth = self.labels[trial.tested]
        return balanced(100.0 * (named == truth), truth), self.units[trial.tested]


def equalisation(setting: Setting, samples: Samples, side: int) -> Iterator[Table | Picture]:
    """Fig. 7 and Table 6."""
    tiles, matchers = Tiles(samples, side), setting.matchers(METHODS, side)
    whole = "plate" if samples.origins is None else f"square of {samples.side}×{samples.side}"
    overlap = " So turned tiles overlap their neighbours a little." if whole == "plate" else ""
    table = Table(
        "table6",
        "Accuracy (%) on original, equalised and rotated tiles",
        f"{tiles.protocol} Each {whole} is equalised as a whole. Each tile turns by its own random "
        f"angle, and takes its corners from the {whole} around it, not from padding.{overlap}",
        ("models", "method", "images"),
        readings={"models": setting.readings["models"]},
    )
    flattened = changed(samples.pictures, Equalize(), np.random.default_rng(setting.seed))
    upright = [_describe(matchers, tiles.cut(each)) for each in (samples.pictures, flattened)]
    surrounds = tiles.cut(flattened, surround_side(side))
    for rng in setting.generators("equalisation"):
        trial = tiles.trial(rng)
        rotated = _describe(matchers, changed(surrounds, Rotate(), rng))
        versions = dict(zip(IMAGES, [*upright, rotated], strict=True))
        for reading, name, images in product(setting.readings["models"], matchers, IMAGES):
            rows = versions[images][name]
            scores = tiles.score(matchers[name], rows, rows, trial, reading)
            table.add_scores((reading, name, images), *scores)
    pictures = {name: own[0] for name, own in samples.by_class().items()}
    yield Picture("fig7", "The textures", figures.gallery(pictures, 7))
    yield table


def noise(setting: Setting, samples: Samples, side: int) -> Iterator[Table | Picture]:
    """Table 7."""
    yield from _noise(setting, Tiles(samples, side), "table7", SNRS)


def noise_on_large_tiles(
    setting: Setting, samples: Samples, side: int
) -> Iterator[Table | Picture]:
    """Fig. 8."""
    noisy, clean = _noise(setting, Tiles(samples, side, test_all=True), "fig8", LARGE_TILE_SNRS)
    yield Picture("fig8", noisy.title, figures.bars(noisy, "SNR", "method", "accuracy (%)"))
    yield from (noisy, clean)


def speed(setting: Setting, samples: Samples, side: int) -> Iterator[Table | Picture]:
    """The paper's remarks on speed."""
    timed = timing.some_of(Tiles(samples, side).cut(samples.pictures))
    calls: dict[Key, Callable[[], object]] = {}

    def classify(matcher: Matcher, models: Models) -> None:
        matcher.classify(matcher.describe(timed), models)

    for name, matcher in setting.matchers(("TS", *METHODS), side).items():
        models = matcher.of_pictures(samples.by_class().values(), side)
        calls[name, STEPS[0]] = partial(matcher.describe, timed)
        calls[name, STEPS[1]] = partial(classify, matcher, models)
    how = (
        f"{len(timed)} tiles of {side}×{side} in one call, matched with one model for each of "
        f"{len(samples.classes)} textures."
    )
    yield timing.speed_table(calls, len(timed), how, setting.device)


def _noise(setting: Setting, tiles: Tiles, name: str, levels: tuple[int, ...]) -> list[Table]:
    """Return a table with models that are as noisy as the samples, and one with clean models."""
    samples, matchers = tiles.samples, setting.matchers(METHODS, tiles.side)
    readings = {key: setting.readings[key] for key in ("snr", "models")}
    table = partial(Table, keys=(*readings, "method", "SNR"), readings=readings)
    title = f"Accuracy (%) under Gaussian noise on {tiles.side}×{tiles.side} tiles"
    whole = "plate" if samples.origins is None else "square"
    noisy = table(
        name,
        title,
        f"{tiles.protocol} SNR is the {whole}'s variance over the noise's, as it stands or in "
        "decibels. The models are as noisy as the test tiles.",
    )
    with_clean = table(
        f"{name}_clean",
        f"{title}, with clean models",
        "The same test tiles, against models with no noise. The paper does not try this.",
        folded=True,
    )
    clean = _describe(matchers, tiles.cut(samples.pictures))
    for snr in readings["snr"]:
        changes = noises(levels, decibels=snr == DECIBELS)
        for rng in setting.generators(name):  # so both readings share their tiles and draws
            trial = tiles.trial(rng)
            versions = {
                level: _describe(matchers, tiles.cut(changed(samples.pictures, change, rng)))
                for level, change in changes.items()
            }
            for reading, method, level in product(readings["models"], matchers, versions):
                rows = versions[level][method]
                for own, model_rows in ((noisy, rows), (with_clean, clean[method])):
                    scores = tiles.score(matchers[method], rows, model_rows, trial, reading)
                    own.add_scores((snr, reading, method, level), *scores)
    return [noisy, with_clean]


def _describe(matchers: dict[str, Matcher], tiles: np.ndarray) -> dict[str, np.ndarray]:
    return {name: matcher.describe(tiles) for name, matcher in matchers.items()}
