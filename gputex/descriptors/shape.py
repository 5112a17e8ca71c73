"""The feature that measures the mask, and not the pixels."""

from typing import Any, ClassVar

import numpy as np

from gputex.backends import Counting
from gputex.backends.block import Block
from gputex.core.arrays import Array, to_host
from gputex.core.docstrings import shared_parameters
from gputex.descriptors import geometry
from gputex.descriptors.feature import Feature, Invariance
from gputex.filters import Spacing
from gputex.patterns.spec import option


@shared_parameters
class Shape(Feature, name="shape"):
    """The size and form of the object, from its mask alone.

    11 columns in a volume: the volumes of its mesh and of its voxels, the mesh's area, area over
    volume, sphericity, the greatest diameter, three axis lengths, elongation and flatness. In 2-D,
    their 9 counterparts.

    Lengths are in millimetres if the spacing is known, and else in pixels. The object is its mask
    before `keep`, without pixels that hold no data. The mesh is that of marching cubes, halfway
    between the voxels inside and outside. An axis is four sample deviations long. No filter
    changes these values, so they are given once.

    References
    ----------
    {ibsi}

    Examples
    --------
    >>> cube = np.ones((4, 4, 4), bool)
    >>> gputex.features(cube, gputex.Shape(), mask=cube, ndim=3, spacing=(3, 1, 1))[1].item()
    192.0
    """

    dimensions: ClassVar[tuple[int, ...]] = (2, 3)

    @property
    def ndim(self) -> int:
        return 2

    @property
    def spacing(self) -> Spacing:
        return None

    def in_volumes(self) -> Feature:
        return _ShapeInSpace(3, self.spacing)

    def with_spacing(self, spacing: Spacing) -> Feature:
        return _ShapeInSpace(self.ndim, spacing)

    @property
    def columns(self) -> list[str]:
        return list(geometry.COLUMNS[self.ndim])

    def compute(self, counting: Counting, block: Block, border: str) -> Array:
        pixels = block.pixels
        masks = block.mask if block.outline is None else block.outline
        if pixels.dtype.kind == "f":
            masks = pixels == pixels if masks is None else masks & (pixels == pixels)
        steps = self.spacing or (1,) * self.ndim
        if masks is None:
            whole = geometry.measure(np.ones(pixels.shape[1:], bool), steps)
            return counting.xp.asarray(np.tile(whole, (len(pixels), 1)))
        rows = [geometry.measure(mask, steps) for mask in to_host(masks)]
        return counting.xp.asarray(np.array(rows))

    @property
    def invariances(self) -> Invariance:
        return Invariance.OFFSET | Invariance.GAIN | Invariance.ROTATION

    @property
    def cost(self) -> float:
        return 0  # it runs on the host, so a card saves none of it

    @property
    def kernels(self) -> int:
        return 0

    def working_bytes(self, ndim: int) -> int:
        return 16 * ndim


class _ShapeInSpace(Shape):
    """``shape`` for tiles with so many axes and such pixels, under the same text."""

    ndim: int = option(int, default=2)
    spacing: Spacing = option(tuple, default=None)

    @property
    def options(self) -> dict[str, Any]:
        return {}
