"""Where the voxels of a scan lie in space, and how another scan's fit onto them."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple, Self

import numpy as np

from gputex.files.read.errors import UnusableError

_PATIENT_AXES = np.eye(3)[::-1]  # z, y and x run to the head, the back and the left
_SLACK = 0.05  # of a voxel: headers round their numbers
_DRIFT = (
    0.25  # of a voxel, at the far side: programs square up axes that are nearly at right angles
)


class Turn(NamedTuple):
    """A change in the order and the sense of three axes."""

    order: tuple[int, ...] = (0, 1, 2)
    flipped: tuple[int, ...] = ()
    """The axes that are reversed, counted in the new order."""

    def of(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array.transpose(self.order), self.flipped)

    def corner(self, corner: Any, size: Any, shape: Any) -> np.ndarray:
        """Where a box starts once the array that holds it is turned."""
        corner, size, shape = (np.take(each, self.order) for each in (corner, size, shape))
        return np.where(np.isin(range(3), self.flipped), shape - corner - size, corner)


class Grid(NamedTuple):
    """Positions are in millimetres, and axes in the order z, y, x."""

    shape: tuple[int, ...]
    origin: np.ndarray
    """The centre of the first voxel."""
    steps: np.ndarray
    """``(axes, 3)``: from a voxel to the next along each axis."""
    is_flat: bool = False
    """Whether the file has two axes, and so does not say where its plane lies."""
    flaw: str | None = None
    """Why the slices do not form this grid, if they do not."""
    qform: "Grid | None" = None
    """The second position that a NIfTI file gives, which some programs use in place of this."""

    @classmethod
    def of(cls, lengths: Sequence[int], origin: Any, steps: Any) -> Self | None:
        """Return the grid of a header that counts x, y and perhaps z, unless it makes no sense."""
        is_flat, steps = len(lengths) < 3, [*np.asarray(steps, float)]
        if is_flat or (lengths[2] == 1 and not steps[2].any()):
            normal = np.cross(steps[0], steps[1])
            steps[2:] = [normal / (np.linalg.norm(normal) or 1)]
        if not np.isfinite([origin, *steps]).all() or np.linalg.matrix_rank(steps) < 3:
            return None
        return cls((*lengths, 1)[2::-1], np.asarray(origin, float), np.array(steps[::-1]), is_flat)

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.steps, axis=1)

    @property
    def is_sheared(self) -> bool:
        units = self.steps / self.spacing[:, None]
        return not np.allclose(units @ units.T, np.eye(3), atol=0.01)

    def turn_towards(self, steps: np.ndarray = _PATIENT_AXES) -> Turn:
        """The turn that brings the axes nearest to these; by default, to the patient's."""
        cosines = (self.steps / self.spacing[:, None]) @ steps.T / np.linalg.norm(steps, axis=1)
        order = max(permutations(range(3)), key=lambda each: abs(cosines[each, range(3)]).sum())
        return Turn(order, tuple(k for k in range(3) if cosines[order[k], k] < 0))

    def turned(self, turn: Turn) -> Self:
        """Return the grid of these voxels with their axes reordered and flipped."""
        shape, steps = tuple(self.shape[k] for k in turn.order), self.steps[list(turn.order)]
        origin = self.origin + sum((shape[k] - 1) * steps[k] for k in turn.flipped)
        steps[list(turn.flipped)] *= -1
        return self._replace(shape=shape, origin=origin, steps=steps)

    def fit_into(self, image: "Grid") -> tuple[Turn, np.ndarray]:
        """The turn that gives it an image's axes, and the image's voxel at which it then starts.

        It is refused unless each of its voxels is one of the image's. It is refused too if it was
        drawn on a qform that contradicts the image's sform, since it would be mirrored or moved.
        """
        qform = image.qform
        is_disputed = qform and not (self._runs_along(image) or image._runs_along(qform))
        if qform and is_disputed and self._runs_along(qform):
            raise UnusableError(
                "follows the image's qform, but the image's sform, which counts, is another; "
                "make the two agree in the image."
            )
        return self._fit(image)

    def _runs_along(self, other: "Grid") -> bool:
        """Whether its voxels are some of the other's, in the same order."""
        try:
            return self._fit(other)[0] == Turn()
        except UnusableError:
            return False

    def _fit(self, image: "Grid") -> tuple[Turn, np.ndarray]:
        turn = self.turn_towards(image.steps)
        own, slack = self.turned(turn), _SLACK * image.spacing
        lengths, fix = np.subtract(own.shape, 1), "resample it onto the image, if it belongs to it"
        if (abs(own.spacing - image.spacing) * lengths > slack).any():
            sizes = (_numbers(each.spacing[::-1], "×") for each in (own, image))
            raise UnusableError(
                "has another spacing than the image: {} mm, not {} mm; {}.".format(*sizes, fix)
            )
        if (
            np.linalg.norm(own.steps - image.steps, axis=1) * lengths > _DRIFT * image.spacing
        ).any():
            raise UnusableError(f"has another direction than the image, at an angle to it; {fix}.")
        offset = (own.origin - image.origin) @ np.linalg.inv(image.steps)
        corner = np.rint(offset).astype(int)
        is_between = (abs(offset - corner) > _SLACK).any()
        if is_between or (corner < 0).any() or (corner + own.shape > image.shape).any():
            if abs(offset).max() <= _SLACK:
                sizes = (_numbers(each.shape[::-1], "×") for each in (own, image))
                raise UnusableError("is {} voxels, but the image is only {}.".format(*sizes))
            shift = _numbers((own.origin - image.origin).round(3) + 0, ", ")
            where = "between the image's voxels" if is_between else "outside the image"
            raise UnusableError(
                f"has another origin than the image, ({shift}) mm away, which puts voxels "
                f"{where}; {fix}."
            )
        return turn, corner


def _numbers(values: Any, joint: str) -> str:
    return joint.join(f"{value:.6g}" for value in values)
