"""The parts of the OLTP paper that look at labels and classify nothing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from gputex import augment
from gputex.descriptors.histogram import Histogram
from gputex.experiments import figures
from gputex.experiments.figures import Picture
from gputex.experiments.measurements import AVERAGE, Table, with_average
from gputex.experiments.oltp.paper import FOUR, METHODS, SHARES, SNRS
from gputex.experiments.oltp.setting import Setting
from gputex.experiments.samples import Samples
from gputex.patterns import LTP, OLTP, Pattern
from gputex.patterns.rules import Rule, Ternary
from gputex.texture.counts import encode, histogram

FACTOR = 3
SMALL_NOISE = max(SNRS)
_PATCH = 5

Stacks = Mapping[str, np.ndarray]
"""Each texture's ``(pictures, H, W)``."""


class _Uniform(OLTP):
    """OLTP's thresholds with LTP's table, whose last label is for rings that are not uniform."""

    def _rule(self, dtype: np.dtype) -> Rule:
        oltp, ltp = super()._rule(dtype), LTP(1).rule(dtype)
        assert isinstance(oltp, Ternary) and isinstance(ltp, Ternary)
        return replace(oltp, size=ltp.size, table=ltp.table)


def spectra(setting: Setting, stacks: Stacks) -> Iterator[Table | Picture]:
    """Fig. 3."""
    table = Table(
        "fig3",
        "Share of pixels with each OLTP label (%)",
        "The last label gathers every pattern that is not optimal.",
        ("label", "texture"),
        folded=True,
    )
    for name, stack in stacks.items():
        found = _label_shares(stack, _oltp(setting), setting.device)
        table.add(found, range(len(found)), [name])
    shown = {name: stack[0] for name, stack in islice(stacks.items(), len(FOUR))}
    yield Picture("fig3", "Textures and their OLTP spectra", figures.spectra(shown, table))
    yield table


def shares(setting: Setting, stacks: Stacks) -> Iterator[Table | Picture]:
    """Table 3."""
    table = Table(
        "table3",
        "Share of pixels with a uniform and an optimal pattern (%)",
        "Both are under OLTP's thresholds. A uniform pattern changes value at most three times "
        "round the ring.",
        ("texture", "patterns"),
    )
    patterns = _Uniform(**_oltp(setting).options), _oltp(setting)
    for name, stack in stacks.items():
        found = [_label_shares(stack, pattern, setting.device)[:-1].sum() for pattern in patterns]
        table.add(found, [name], SHARES)
    yield table


def scaling(setting: Setting, samples: Samples) -> Iterator[Table | Picture]:
    """Fig. 9."""
    scale = partial(augment.scale_gray, factor=FACTOR)
    change = f"a grey scaling by {FACTOR}"
    yield from _changes(setting, samples, [scale], "fig9", change, f"times {FACTOR}")


def small_noise(setting: Setting, samples: Samples) -> Iterator[Table | Picture]:
    """Fig. 10."""
    generators = setting.generators("small noise")
    repeats = [partial(augment.add_noise, snr=SMALL_NOISE, seed=rng) for rng in generators]
    change = f"noise of 1/{SMALL_NOISE} of the variance"
    yield from _changes(setting, samples, repeats, "fig10", change, f"SNR {SMALL_NOISE}")


def _oltp(setting: Setting) -> Pattern:
    feature = setting.features["OLTP"]
    assert isinstance(feature, Histogram)
    return feature.pattern


def _label_shares(stack: np.ndarray, pattern: Pattern, device: str) -> np.ndarray:
    """Return the percentage of the pictures' pixels that have each label."""
    counts = histogram(stack, pattern, device=device).sum(axis=0)
    return 100 * counts / counts.sum()


def _patterns(setting: Setting, dtype: np.dtype) -> dict[str, Pattern]:
    """Return the methods that give each pixel one label, with their bins fixed as for ``dtype``."""
    patterns = {}
    for name in [*METHODS, *setting.own]:
        feature = setting.features[name]
        if not isinstance(feature, Histogram) or len(feature.pattern.parts) > 1:
            continue
        pattern = feature.pattern
        if ends := pattern.gray_range(dtype):
            pattern = pattern.with_range(ends)
        try:
            pattern.rule(np.dtype(float))
        except ValueError as reason:
            setting.note(f"{name} has no row in Figs. 9 and 10, which scale the pixels: {reason}")
        else:
            patterns[name] = pattern
    return patterns


def _changes(
    setting: Setting,
    samples: Samples,
    repeats: Sequence[Callable[[np.ndarray], np.ndarray]],
    name: str,
    change: str,
    amount: str,
) -> Iterator[Table | Picture]:
    """Labels before and after a change, given the function that makes it in each repeat."""
    patterns = _patterns(setting, samples.pictures.dtype)

    def grids(stack: np.ndarray) -> dict[str, np.ndarray]:
        return {"pixels": stack} | {
            method: encode(stack, pattern, border="reflect", device=setting.device)
            for method, pattern in patterns.items()
        }

    def middle(whole: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        start = (samples.side - _PATCH) // 2
        patch = np.s_[0, start : start + _PATCH, start : start + _PATCH]
        return {method: grid[patch].copy() for method, grid in whole.items()}

    table = Table(
        name,
        f"Labels (%) changed by {change}",
        "One neighbourhood can be picked to show anything, so every pixel of every texture is "
        "counted here. Features that give no label to each pixel have no column.",
        ("texture", "method"),
        folded=True,
    )
    changed = np.empty((len(repeats), len(samples.classes), len(patterns)))
    for texture, stack in enumerate(samples.by_class().values()):
        before = grids(stack)
        for repeat, make in enumerate(repeats):
            after = grids(make(stack))
            changed[repeat, texture] = [100 * np.mean(before[m] != after[m]) for m in patterns]
            if repeat == texture == 0:
                draw = figures.label_grids(middle(before), middle(after), amount)
    for own in changed:
        table.add(with_average(own), [*samples.classes, AVERAGE], patterns)
    title = f"Labels under {change}, in the middle of {samples.classes[0]}; changed ones are yellow"
    yield Picture(name, title, draw)
    yield table
