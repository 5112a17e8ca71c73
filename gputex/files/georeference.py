"""Where a GeoTIFF lies on the ground, and how large a raster's pixels are."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

_SCALE, _TIEPOINTS, _MATRIX, _RPC = 33550, 33922, 34264, 50844
_KEYS, _KEY_NUMBERS, _KEY_TEXT = 34735, 34736, 34737
_NODATA = 42113
_TYPES = dict.fromkeys((_SCALE, _TIEPOINTS, _MATRIX, _RPC, _KEY_NUMBERS), "d")
_TYPES |= {_KEYS: "H", _KEY_TEXT: "s"}
_LENGTHS = {_SCALE: (2, 3), _TIEPOINTS: range(6, 1 << 32, 6), _MATRIX: (16,), _RPC: (92,)}
_RASTER_TYPE, _PIXEL_IS_POINT = 1025, 2


@dataclass(frozen=True, eq=False)
class Georeference:
    """A file's GeoTIFF tags by their codes, and its no-data value. Each may be missing."""

    tags: dict[int, Any] = field(default_factory=dict)
    nodata: float | None = None
    pixel_size: tuple[float, float] | None = None
    """The height and width of a pixel in micrometres, for a raster that is to be written."""

    @classmethod
    def read(cls, file: Any, found: Any) -> Self:
        """Read it from an open TIFF file, and the tags that tifffile found on its first page."""
        tags: dict[int, Any] = {}
        for code in filter(found.__contains__, _TYPES):
            if code == _KEY_TEXT:  # the keys point into it by byte, so it is not decoded
                file.seek(found[code].valueoffset)
                tags[code] = file.read(found[code].count)
            else:
                tags[code] = np.ravel(found[code].value).astype(_TYPES[code])
        nodata = found.valueof(_NODATA)
        return cls(tags, float(str(nodata).replace(",", ".")) if nodata else None)

    def tiff_tags(self) -> list[tuple[Any, ...]]:
        """Return the GeoTIFF tags, as tifffile's ``extratags``."""
        tags: list[tuple[Any, ...]] = []
        for code, value in self.tags.items():
            value = value if code == _KEY_TEXT else np.ravel(value).tolist()
            tags.append((code, _TYPES[code], len(value), value, True))
        if self.nodata is not None:
            tags.append((_NODATA, "s", 0, f"{self.nodata:.17g}", True))
        return tags

    def corners(self, shape: tuple[int, int]) -> tuple[np.ndarray, float]:
        """Return the four corners of an image on the ground, and the longest side of a pixel.

        They are NaN if the tags give no grid, as with control points alone.
        """
        matrix = np.full((2, 3), np.nan)
        if len(self.tags.get(_MATRIX, ())) == 16:
            matrix = self.tags[_MATRIX].reshape(4, 4)[:2, [0, 1, 3]]
        elif len(self.tags.get(_SCALE, ())) >= 2 and len(self.tags.get(_TIEPOINTS, ())) >= 6:
            steps, tie = self.tags[_SCALE][:2] * (1, -1), self.tags[_TIEPOINTS]
            matrix = np.column_stack([np.diag(steps), tie[3:5] - tie[:2] * steps])
        pixels = np.array([(x, y) for y in (0, shape[0]) for x in (0, shape[1])])
        pixels = pixels - 0.5 * self._counts_from_centres
        return pixels @ matrix[:, :2].T + matrix[:, 2], float(np.hypot(*matrix[:, :2]).max())

    @property
    def _counts_from_centres(self) -> bool:
        keys = np.asarray(self.tags.get(_KEYS, ()))
        entries = keys[: len(keys) // 4 * 4].reshape(-1, 4)[1:].tolist()
        return [_RASTER_TYPE, 0, 1, _PIXEL_IS_POINT] in entries

    def every(self, step: int) -> Self:
        """Place an image whose pixel (i, j) is centred on this one's (i * step, j * step)."""
        return self._coarser(np.array([step, step]), np.zeros(2))

    def shrunk(self, down: float, across: float) -> Self:
        """Place an image with the same corner, whose pixels are so many of this one's."""
        steps = np.array([across, down])
        return self._coarser(steps, (steps - 1) / 2)

    def _coarser(self, steps: np.ndarray, first: np.ndarray) -> Self:
        """In x and y, the new pixels' centres lie at ``first + steps * i`` among the old ones'."""
        if (steps == 1).all():
            return self
        # old = step * new + shift
        shift = first if self._counts_from_centres else first + (1 - steps) / 2
        tags = dict(self.tags)
        if any(len(tags[code]) not in fits for code, fits in _LENGTHS.items() if code in tags):
            raise ValueError("its GeoTIFF tags are damaged, so the result cannot be placed.")
        if _SCALE in tags:
            tags[_SCALE] = tags[_SCALE] * (*steps, 1)[: len(tags[_SCALE])]
        if _TIEPOINTS in tags:
            points = tags[_TIEPOINTS].reshape(-1, 6).astype(float)
            if _SCALE in tags:  # tie the corner, as most readers expect
                points[:, 3:5] += (shift - points[:, :2]) * self.tags[_SCALE][:2] * (1, -1)
                points[:, :2] = 0
            else:
                points[:, :2] = (points[:, :2] - shift) / steps
            tags[_TIEPOINTS] = points.ravel()
        if _MATRIX in tags:
            change = np.diag([*steps, 1.0, 1.0])
            change[:2, 3] = shift
            tags[_MATRIX] = (tags[_MATRIX].reshape(4, 4) @ change).ravel()
        if _RPC in tags:  # the offsets and scales of lines and samples, which count from centres
            tags[_RPC] = tags[_RPC].astype(float)
            tags[_RPC][[3, 2]] -= first
            tags[_RPC][[3, 2, 8, 7]] /= np.tile(steps, 2)
        size = self.pixel_size and (self.pixel_size[0] * steps[1], self.pixel_size[1] * steps[0])
        return replace(self, tags=tags, pixel_size=size)


NOWHERE = Georeference()
