"""A stack of tiles seen as one line, in which every neighbour is one contiguous slice."""

import numpy as np
from numpy.typing import DTypeLike


class Flat:
    """Positions run from the first tile's first label to the last tile's last.

    Those that fall on a tile's border hold nonsense, which :meth:`crop` drops.
    """

    def __init__(self, shape: tuple[int, ...], reach: int) -> None:
        self.shape, self.reach, self.width = shape, reach, shape[2]
        self.first = reach * (self.width + 1)
        self.length = shape[0] * shape[1] * shape[2] - 2 * self.first

    def at(self, line: np.ndarray, dy: int = 0, dx: int = 0) -> np.ndarray:
        """The neighbour at ``(dy, dx)`` of every position."""
        start = self.first + dy * self.width + dx
        return line[start : start + self.length]

    def view(self, values: np.ndarray) -> np.ndarray:
        """The ``(tiles, h, w)`` view of a value for each position."""
        count, height, width = self.shape
        size, lost = values.itemsize, 2 * self.reach
        strides = height * width * size, width * size, size
        return np.ndarray((count, height - lost, width - lost), values.dtype, values, 0, strides)

    def crop(self, values: np.ndarray) -> np.ndarray:
        """Return a contiguous ``(tiles, h, w)`` array of a value for each position."""
        return np.ascontiguousarray(self.view(values))

    def spread(self, per_tile: np.ndarray) -> np.ndarray:
        """Each tile's value at each of its positions."""
        if len(per_tile) == 1:
            return per_tile[0]
        return per_tile.repeat(self.shape[1] * self.shape[2])[: self.length]


def aligned(rows: int, length: int, dtype: DTypeLike = np.uint8) -> np.ndarray:
    """Empty rows that each start a cache line, which makes vector stores much faster."""
    if length < 2**14:  # too short to gain
        return np.empty((rows, length), dtype)
    size = np.dtype(dtype).itemsize
    pitch = -(-length * size // 64) * 64
    memory = np.empty(rows * pitch + 64, np.uint8)
    return np.ndarray((rows, length), dtype, memory, -memory.ctypes.data % 64, (pitch, size))
