"""The parts of the OLTP paper that look at labels and classify nothing."""

from collections.abc import Iterator

import numpy as np

from gputex import augment
from gputex.experiments import figures
from gputex.experiments.figures import Picture
from gputex.experiments.measurements import AVERAGE, Table, with_average
from gputex.experiments.oltp.paper import METHODS, SHARES, SNRS
from gputex.experiments.oltp.setting import Setting
from gputex.experiments.plates import Images
from gputex.patterns import LTP, OLTP
from gputex.patterns.rules import Rule, Ternary
from gputex.texture.counts import encode, histogram

FACTOR = 3
SMALL_NOISE = max(SNRS)
_PATCH = 5


class _Uniform(OLTP):
    """OLTP's thresholds with LTP's table, whose last label is for rings that are not uniform."""

    def _rule(self, dtype: np.dtype) -> Rule:
        oltp, ltp = super()._rule(dtype), LTP(1).rule(dtype)
        assert isinstance(oltp, Ternary) and isinstance(ltp, Ternary)
        return Ternary(ltp.size, ltp.reach, ltp.table, sigma=oltp.sigma)


def spectra(setting: Setting, images: Images) -> Iterator[Table | Picture]:
    """Fig. 3."""
    plates = {name: image for name, (image,) in images.items()}
    table = Table(
        "fig3",
        "Fig. 3 as numbers: share of pixels with each OLTP label (%)",
        "Whole plates. The last label gathers every pattern that is not optimal.",
        ("label", "texture"),
        folded=True,
    )
    counts = np.array([setting.counts(plate, "OLTP") for plate in plates.values()]).T
    table.add(100 * counts / counts.sum(axis=0), range(len(counts)), plates)
    yield Picture("fig3", "Fig. 3. Textures and their OLTP spectra", figures.spectra(plates, table))
    yield table


def shares(setting: Setting, images: Images) -> Iterator[Table | Picture]:
    """Table 3."""
    table = Table(
        "table3",
        "Table 3. Share of pixels with a uniform and an optimal pattern (%)",
        "Whole scans, less any black rows, under OLTP's thresholds. A uniform pattern changes "
        "value at most three times round the ring.",
        ("texture", "patterns"),
    )
    oltp = setting.patterns["OLTP"]
    patterns = _Uniform(**oltp.options), oltp
    for name, (image,) in images.items():
        lit = image.any(axis=1, keepdims=True)  # SIPI's pigskin ends in a black band
        counts = [histogram(image, p, mask=lit, device=setting.device) for p in patterns]
        table.add([100 * count[:-1].sum() / count.sum() for count in counts], [name], SHARES)
    yield table


def scaling(setting: Setting, images: Images) -> Iterator[Table | Picture]:
    """Fig. 9."""
    changed = [augment.scale_gray(image, FACTOR) for (image,) in images.values()]
    yield from _changes(setting, images, [changed], 9, "grey scaling", f"times {FACTOR}")


def small_noise(setting: Setting, images: Images) -> Iterator[Table | Picture]:
    """Fig. 10."""
    changed = [
        [augment.add_noise(image, SMALL_NOISE, seed=rng) for (image,) in images.values()]
        for rng in setting.generators("small noise")
    ]
    yield from _changes(setting, images, changed, 10, "small noise", f"SNR {SMALL_NOISE}")


def _changes(
    setting: Setting,
    images: Images,
    repeats: list[list[np.ndarray]],
    number: int,
    change: str,
    amount: str,
) -> Iterator[Table | Picture]:
    """Labels before and after a change, given the changed plates of each repeat."""

    def grids(image: np.ndarray) -> dict[str, np.ndarray]:
        return {"pixels": image} | {
            method: encode(image, setting.patterns[method], border="reflect", device=setting.device)
            for method in METHODS
        }

    def middle(whole: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        y, x = np.array(whole["pixels"].shape) // 2
        return {name: grid[y : y + _PATCH, x : x + _PATCH].copy() for name, grid in whole.items()}

    table = Table(
        f"fig{number}",
        f"Fig. {number} over whole plates: labels changed by {change}, {amount} (%)",
        "One neighbourhood can be picked to show anything, so every pixel is counted here.",
        ("texture", "method"),
    )
    originals = [grids(image) for (image,) in images.values()]
    for plates in repeats:
        pairs = zip(originals, map(grids, plates), strict=True)
        changed = [[100 * np.mean(old[m] != new[m]) for m in METHODS] for old, new in pairs]
        table.add(with_average(changed), [*images, AVERAGE], METHODS)
    yield Picture(
        table.name,
        f"Fig. {number}. Labels under {change}, at the middle of the {next(iter(images))} plate. "
        "Those that changed are yellow",
        figures.label_grids(middle(originals[0]), middle(grids(repeats[0][0])), amount),
    )
    yield table
