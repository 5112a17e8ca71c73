"""Where a GeoTIFF lies on the ground."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

_SCALE, _TIEPOINTS, _MATRIX, _RPC = 33550, 33922, 34264, 50844
_KEYS, _KEY_NUMBERS, _KEY_TEXT = 34735, 34736, 34737
_NODATA = 42113
_TYPES = dict.fromkeys((_SCALE, _TIEPOINTS, _MATRIX, _RPC, _KEY_NUMBERS), "d")
_TYPES |= {_KEYS: "H", _KEY_TEXT: "s"}
_RASTER_TYPE, _PIXEL_IS_POINT = 1025, 2


@dataclass(frozen=True, eq=False)
class Georeference:
    """A file's GeoTIFF tags by their codes, and its no-data value. Either may be missing."""

    tags: dict[int, Any] = field(default_factory=dict)
    nodata: float | None = None

    @classmethod
    def read(cls, file: Any, found: Any) -> Self:
        """Read it from an open TIFF file, and the tags that tifffile found on its first page."""
        tags: dict[int, Any] = {}
        for code in filter(found.__contains__, _TYPES):
            if code == _KEY_TEXT:  # the keys point into it by byte, so it is not decoded
                file.seek(found[code].valueoffset)
                tags[code] = file.read(found[code].count)
            else:
                tags[code] = np.ravel(found[code].value)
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
        keys = np.reshape(self.tags.get(_KEYS, ()), (-1, 4))[1:].tolist()
        counts_from_centres = [_RASTER_TYPE, 0, 1, _PIXEL_IS_POINT] in keys
        shift = (
            first if counts_from_centres else first + (1 - steps) / 2
        )  # old = step * new + shift
        tags = dict(self.tags)
        if _SCALE in tags:
            tags[_SCALE] = tags[_SCALE] * (*steps, 1)[: len(tags[_SCALE])]
        if _TIEPOINTS in tags:
            points = tags[_TIEPOINTS] = tags[_TIEPOINTS].reshape(-1, 6).astype(float)
            if _SCALE in tags:  # tie the corner, as most readers expect
                points[:, 3:5] += (shift - points[:, :2]) * self.tags[_SCALE][:2] * (1, -1)
                points[:, :2] = 0
            else:
                points[:, :2] = (points[:, :2] - shift) / steps
        if _MATRIX in tags:
            change = np.diag([*steps, 1.0, 1.0])
            change[:2, 3] = shift
            tags[_MATRIX] = tags[_MATRIX].reshape(4, 4) @ change
        if _RPC in tags:  # the offsets and scales of lines and samples, which count from centres
            tags[_RPC] = tags[_RPC].astype(float)
            tags[_RPC][[3, 2]] -= first
            tags[_RPC][[3, 2, 8, 7]] /= np.tile(steps, 2)
        return replace(self, tags=tags)


NOWHERE = Georeference()
