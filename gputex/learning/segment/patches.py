"""Small squares of an image as pattern codes: what a segmenter learns from and is applied to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gputex.patterns import Gray, Pattern, parse_pattern
from gputex.slices import batches
from gputex.texture.counts import encode

PATTERNS = "lbp,lbp:radius=2,ulbp:radius=4,ulbp:radius=7"
"""Oriented patterns at four scales, which no change of brightness or contrast affects."""
CONTRASTS = "oltp,oltp:sigma=0.2"
PATCH = 16
_GREY_LEVELS = 16


@dataclass(frozen=True)
class Codebook:
    """Gives each pixel a code for each pattern: its column in the joined histograms."""

    features: str = PATTERNS
    device: str = "auto"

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

    def with_lighting(self, pixels: np.ndarray, mask: np.ndarray | None) -> "Codebook":
        """With contrast, and with brightness binned over the range of these pixels."""
        known = pixels[np.isfinite(pixels) if mask is None else mask & np.isfinite(pixels)]
        low, high = np.percentile(known.astype(float), (0.5, 99.5)) if known.size else (0, 0)
        grey = f",{Gray(_GREY_LEVELS, low, high)}" if low < high else ""
        return Codebook(f"{self.features},{CONTRASTS}{grey}", self.device)

    def codes(self, pixels: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """``(..., H, W)`` pixels to ``(..., H - 2 reach, W - 2 reach, patterns)`` codes."""
        *front, height, width = pixels.shape
        shape = (*front, height - 2 * self.reach, width - 2 * self.reach, len(self.patterns))
        codes, first = np.empty(shape, np.min_scalar_type(self.columns)), 0
        for index, pattern in enumerate(self.patterns):
            cut = self.reach - pattern.reach
            inside = np.s_[..., cut : height - cut, cut : width - cut]
            kept = None if mask is None else mask[inside]
            labels = encode(pixels[inside], pattern, mask=kept, device=self.device)
            table = np.append(first + np.arange(pattern.size), self.columns).astype(codes.dtype)
            codes[..., index] = table.take(labels)
            first += pattern.size
        return codes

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
