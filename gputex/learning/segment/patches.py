"""Small squares of an image as pattern codes: what a segmenter learns from and is applied to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from gputex.core.pixels import Pixels
from gputex.core.slices import batches
from gputex.learning.segment.scene import Planes
from gputex.patterns import LTP, OLTP, Gray, Pattern, parse_pattern
from gputex.texture.channel_ranges import can_be_negative, sampled_zero
from gputex.texture.counts import encode
from gputex.texture.ranges import Sample

PATCH = 16
# Oriented patterns at four scales, which no change of brightness or contrast affects.
_PATTERNS = ("lbp", "lbp:radius=2", "ulbp:radius=4", "ulbp:radius=7")
_SMALLER_PATTERNS = ("ulbp", "ulbp:radius=2", "ulbp:radius=4", "ulbp:radius=7")
_MOST_PATTERNS = 16  # of all channels together: many channels get only the finer scales
_CONTRASTS = (OLTP(), OLTP(sigma=0.2))
_SAMPLED_ONE_IN = 16  # of the training pixels, for their zero
_STEPS = (0.5, 2)  # the thresholds of contrast, in mean steps from a pixel to the next
_LEVELS = 16


@dataclass(frozen=True)
class Codebook:
    """Gives each pixel a code for each pattern: its column in the joined histograms."""

    features: str = ""
    planes: tuple[int, ...] = ()
    """The plane that each pattern reads."""
    device: str = "auto"

    @classmethod
    def of_texture(cls, channels: int, device: str) -> "Codebook":
        """The patterns that no lighting sways, on each of so many channels."""
        few = _SMALLER_PATTERNS[: max(1, _MOST_PATTERNS // channels)]
        return cls(device=device).plus(_PATTERNS if channels == 1 else few, range(channels))

    @cached_property
    def patterns(self) -> list[Pattern]:
        return [parse_pattern(text) for text in self.features.split(",")]

    @property
    def reach(self) -> int:
        return max(pattern.reach for pattern in self.patterns)

    @property
    def columns(self) -> int:
        """How many codes there are. This number itself is the code of no data."""
        return sum(pattern.bins for pattern in self.patterns)

    @property
    def channels(self) -> int:
        """How many planes have their texture read. The tints vote only with their levels."""
        pairs = zip(self.patterns, self.planes, strict=True)
        return len({plane for pattern, plane in pairs if not isinstance(pattern, Gray)})

    @property
    def reads_tints(self) -> bool:
        return max(self.planes) >= self.channels

    def plus(self, patterns: Sequence[str], planes: Iterable[int]) -> "Codebook":
        """Return the codebook with these patterns on each of these planes, after its own."""
        texts = self.features.split(",") if self.planes else []
        read = list(self.planes)
        for plane in planes:
            texts += patterns
            read += [plane] * len(patterns)
        return replace(self, features=",".join(texts), planes=tuple(read))

    def with_contrast(self, stacks: Iterable[Planes] = ()) -> "Codebook":
        """Return the codebook with contrast, from the zero of these pixels if they go negative."""
        samples: list[list[Sample]] = [[] for _ in range(self.channels)]
        for planes in stacks:
            for found, pixels in zip(samples, planes, strict=False):  # the tints come last
                if can_be_negative(pixels.values.dtype):
                    values = pixels.counted()
                    found.append(Sample.of(values, values.size // _SAMPLED_ONE_IN + 1))
        codebook = self
        for plane, zero in enumerate(map(sampled_zero, samples)):
            codebook = codebook.plus([str(each.with_zero(zero)) for each in _CONTRASTS], [plane])
        return codebook

    def with_steps(self, planes: Planes) -> "Codebook":
        """Return the codebook with contrast relative to these pixels', whatever their gain."""
        codebook = self
        for plane in range(self.channels):
            with np.errstate(invalid="ignore"):  # between infinite pixels
                steps = Pixels(np.abs(np.diff(planes[plane].filled()))).counted()
            if steps.any():
                codebook = codebook.plus([str(LTP(k * steps.mean())) for k in _STEPS], [plane])
        return codebook

    def with_levels(self, planes: Planes, first: int = 0) -> "Codebook":
        """Return the codebook with the level of each plane from ``first`` that is not flat."""
        codebook = self
        for plane in range(first, len(planes)):
            known = planes[plane].counted()
            low, high = np.percentile(known.astype(float), (0.5, 99.5)) if known.size else (0, 0)
            if low < high:
                codebook = codebook.plus([str(Gray(_LEVELS, low, high))], [plane])
        return codebook

    def without_tints(self) -> "Codebook":
        """Return the patterns before those of the tints."""
        return self.first(int(np.less(self.planes, self.channels).sum()))

    def first(self, count: int) -> "Codebook":
        """Return the first so many patterns."""
        return Codebook(
            ",".join(self.features.split(",")[:count]), self.planes[:count], self.device
        )

    def codes(self, planes: Planes, threads: int | None = None) -> np.ndarray:
        """``(..., H, W)`` pixels to ``(..., H - 2 reach, W - 2 reach, patterns)`` codes."""
        *front, height, width = planes[0].values.shape
        shape = (*front, height - 2 * self.reach, width - 2 * self.reach, len(self.patterns))
        codes, first = np.empty(shape, np.min_scalar_type(self.columns)), 0
        for index, pattern in enumerate(self.patterns):
            cut = self.reach - pattern.reach
            inside = np.s_[..., cut : height - cut, cut : width - cut]
            pixels, mask, _ = planes[self.planes[index]].at(inside)
            if isinstance(pattern, OLTP) and not can_be_negative(pixels.dtype):
                pattern = replace(pattern, zero=None)
            labels = encode(pixels, pattern, mask=mask, device=self.device, threads=threads)
            table = np.append(first + np.arange(pattern.size), self.columns).astype(codes.dtype)
            codes[..., index] = table.take(labels)
            first += pattern.size
        return codes

    def own(self, codes: np.ndarray) -> np.ndarray:
        """Return this codebook's codes, from those of one that has further patterns after these."""
        return codes[..., : len(self.patterns)].clip(max=self.columns)

    def join(
        self, codes: np.ndarray, other: "Codebook", others: np.ndarray
    ) -> tuple["Codebook", np.ndarray]:
        """Return this codebook with another's patterns after its own, and their joint codes."""
        both = Codebook(
            f"{self.features},{other.features}", self.planes + other.planes, self.device
        )
        joined = np.concatenate([codes, others], axis=-1, dtype=np.min_scalar_type(both.columns))
        joined[..., : len(self.patterns)][codes == self.columns] = both.columns
        joined[..., len(self.patterns) :] += self.columns
        return both, joined

    def counts(self, codes: np.ndarray) -> sparse.csr_array:
        """``(n, h, w, patterns)`` codes as ``(n, columns + 1)`` shares of a patch's pixels."""
        count, height, width, depth = codes.shape
        shares = np.full(codes.size, 1 / (height * width), np.float32)
        starts = np.arange(count + 1, dtype=np.int32) * (height * width * depth)
        matrix = (shares, codes.astype(np.int32).ravel(), starts)
        return sparse.csr_array(matrix, (count, self.columns + 1))

    def histograms(self, codes: np.ndarray) -> np.ndarray:
        """``(n, columns)`` float32: histograms, in fractions. An empty one becomes the mean."""
        out = np.empty((len(codes), self.columns), np.float32)
        for some in batches(len(codes), 1024):
            out[some] = self.counts(codes[some]).toarray()[:, :-1]
        for part in np.split(out, np.cumsum([pattern.size for pattern in self.patterns[:-1]]), 1):
            totals = part.sum(axis=1)
            part /= totals[:, None].clip(1e-9)
            part[totals == 0] = part.sum(axis=0) / max(1, np.count_nonzero(totals))
        return out

    def has_data(self, codes: np.ndarray) -> np.ndarray:
        """``(n,)``: whether the finest pattern labels at least a quarter of the patch."""
        return (codes[..., 0] < self.columns).mean(axis=(1, 2)) >= 0.25


def scatter(shape: Sequence[int], count: int, side: int, rng: np.random.Generator) -> np.ndarray:
    """``(count, 2)`` random centres of squares that lie in the image, if it is large enough."""
    low = np.minimum(side, shape) // 2
    return rng.integers(low, low + np.subtract(shape, side).clip(0) + 1, (count, 2))


def squares(codes: np.ndarray, side: int) -> np.ndarray:
    """``(..., H, W, patterns)`` cut into ``(..., H / side, W / side, side, side, patterns)``."""
    *front, height, width, depth = codes.shape
    return codes.reshape(*front, height // side, side, width // side, side, depth).swapaxes(-4, -3)
