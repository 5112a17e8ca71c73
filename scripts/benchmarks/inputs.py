"""The arrays that are timed."""

import math
import os
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from gputex import synthetic
from gputex.core.pixels import tile_view
from gputex.core.slices import bounding_box
from gputex.files.read import read_image

PLATE = 512


class Sample(NamedTuple):
    pixels: np.ndarray
    """``(n, H, W)``."""
    mask: np.ndarray | None = None
    """``(H, W)``."""

    def cut(self, count: int, side: int) -> "Sample":
        """About so many tiles from all over the stack, cropped."""
        pixels = self.pixels[:: max(1, len(self.pixels) // count) | 1, :side, :side]
        return Sample(pixels, None if self.mask is None else self.mask[:side, :side])


@dataclass(frozen=True)
class Input:
    """A stack's description. The default is what the targets are set on."""

    count: int = 500
    side: int = 64
    dtype: str = "uint8"
    content: str = "textures"
    masked: bool = False
    strided: bool = False

    def __str__(self) -> str:
        notes = [note for note in (self.dtype, self.content) if note not in ("uint8", "textures")]
        notes += ["masked"] * self.masked + ["strided"] * self.strided
        count = "one" if self.count == 1 else f"{self.count:,} of"
        return ", ".join([f"{count} {self.side}×{self.side}", *notes])

    def scaled(self, scale: float) -> Self:
        if self.count > 1:
            return replace(self, count=max(2, round(self.count * scale)))
        return replace(self, side=min(self.side, max(64, round(self.side * scale**0.5 / 64) * 64)))

    def make(self) -> Sample:
        shape, rng = (self.count, self.side, self.side), np.random.default_rng(0)
        if self.content == "noise":
            pixels = rng.integers(0, 256, shape, np.uint8)
        elif self.content == "flat":
            pixels = np.full(shape, 100, np.uint8)
        else:
            pixels = textures(self.count, self.side)
        if self.dtype == "uint16":
            pixels = pixels * np.uint16(256) + rng.integers(0, 256, shape, np.uint8)
        elif self.dtype != "uint8":
            pixels = pixels.astype(self.dtype) / 255
        if self.strided:
            pixels = pixels.repeat(2, axis=-1)[..., ::2]
        return Sample(pixels, disc(self.side, 0.48 * self.side) if self.masked else None)


@dataclass(frozen=True)
class Tumour(Input):
    """The box round IBSI's CT tumour; without its files or SimpleITK, an ellipsoid of textures."""

    count: int = 1
    side: int = 128
    is_cropped: bool = True

    def __str__(self) -> str:
        return "a CT tumour"

    def make(self) -> Sample:
        if not ((data := data_folder()) and find_spec("SimpleITK")):
            z, y, x = np.ogrid[-1:1:26j, -1:1:99j, -1:1:99j]
            pixels, mask = textures(26, 99) * np.float32(4) - 600, z * z + y * y + x * x < 1
        else:
            import SimpleITK as sitk

            paths = (data / f"volumes/ct_{name}.nii.gz" for name in ("image", "mask"))
            pixels, mask = (sitk.GetArrayFromImage(sitk.ReadImage(path)) for path in paths)
        if not self.is_cropped:
            return Sample(pixels[None], mask > 0)
        box = tuple(slice(s.start, min(s.stop, s.start + self.side)) for s in bounding_box(mask))
        return Sample(pixels[box][None].copy(), mask[box] > 0)


def data_folder() -> Path | None:
    return Path(os.environ["GPUTEX_DATA"]) if os.environ.get("GPUTEX_DATA") else None


def origin() -> str:
    return "Brodatz plates" if data_folder() else "synthetic textures (GPUTEX_DATA is not set)"


@cache
def plates() -> np.ndarray:
    """``(n, PLATE, PLATE)`` uint8 textures."""
    if not (data := data_folder()):
        return np.stack(list(synthetic.textures(PLATE).values()))
    if not (paths := sorted(data.glob("brodatz/*"))):
        raise ValueError(f"GPUTEX_DATA is {data}, which has no plates in brodatz/.")
    return np.stack([read_image(path)[:PLATE, :PLATE] for path in paths])


def textures(count: int, side: int) -> np.ndarray:
    """``(count, side, side)``: tiles from each plate in turn, or mosaics of whole plates."""
    if side <= PLATE:
        tiles = np.stack([tile_view(plate, side) for plate in plates()], axis=2)
        return np.resize(tiles, (count, side, side))
    across = math.ceil(side / PLATE)
    grid = np.resize(plates(), (count, across, across, PLATE, PLATE))
    return grid.swapaxes(2, 3).reshape(count, across * PLATE, -1)[:, :side, :side].copy()


def volume(side: int) -> np.ndarray:
    """Return a cube of int16 textures in the range of CT, each slice shifted against the last."""
    [plane] = textures(1, 2 * side).astype(np.int16) * 4 - 600
    return np.stack([plane[z : z + side, z : z + side] for z in range(side)])


def disc(side: int, radius: float) -> np.ndarray:
    y, x = np.ogrid[:side, :side]
    return np.hypot(y - side / 2 + 0.5, x - side / 2 + 0.5) <= radius


@cache
def cells(side: int, pitch: int = 32) -> np.ndarray:
    """A ``(side, side)`` label image with a disc of 12 to 30 pixels across in each grid square."""
    across = side // pitch
    discs = np.stack([disc(pitch, radius) for radius in range(6, 16)])
    chosen = discs[np.random.default_rng(0).integers(len(discs), size=across**2)]
    labels = chosen * np.arange(1, across**2 + 1, dtype=np.int32)[:, None, None]
    return labels.reshape(across, across, pitch, pitch).swapaxes(1, 2).reshape(side, side)
