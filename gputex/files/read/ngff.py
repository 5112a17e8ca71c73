"""The metadata of OME-Zarr (NGFF 0.1 to 0.6), which is JSON and needs no library to be read."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from gputex.files.paths import printable
from gputex.files.read.errors import UnusableError
from gputex.files.read.formats import is_zarr_image, zarr_attributes
from gputex.files.read.units import micrometres

_LETTERS = {name: name.upper() for name in "tczyx"} | {"time": "T", "channel": "C", "band": "C"}


class Ruler(NamedTuple):
    """Where the pixels lie along one axis."""

    step: float = 1
    start: float = 0
    """The place of the first pixel."""
    unit: float | None = None
    """The unit of both in micrometres, if it is a length that is known."""

    @property
    def micrometres(self) -> float | None:
        """The step, if it is a length."""
        return self.unit and micrometres(self.step * self.unit, "um")


def declared_axes(pyramid: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the name, type and unit of each axis of one of ``multiscales``, as far as it says."""
    axes = pyramid.get("axes", [])
    for system in pyramid.get("coordinateSystems", ()):
        output = pyramid["datasets"][0]["coordinateTransformations"][0]["output"]
        if system["name"] == (output["name"] if isinstance(output, dict) else output):
            axes = system["axes"]
    return [each if isinstance(each, dict) else {"name": each} for each in axes]


def letters(axes: list[dict[str, Any]]) -> str:
    """Return T, C, Z, Y, X or P for each axis, by its type or else its name."""
    names = [_LETTERS.get(str(axis["name"]).lower().removesuffix("s"), "P") for axis in axes]
    in_space = [k for k, axis in enumerate(axes) if axis.get("type") == "space"]
    if not {"Y", "X"} <= {names[k] for k in in_space}:  # they may have any names, in this order
        for k, letter in zip(reversed(in_space), "XYZ", strict=False):
            names[k] = letter
    by_type = {"time": "T", "channel": "C"}
    return "".join(by_type.get(a.get("type", ""), n) for a, n in zip(axes, names, strict=True))


def rulers(pyramid: dict[str, Any], level: int, count: int) -> list[Ruler]:
    """Return where a level lies along each of its ``count`` axes."""
    units = [micrometres(1, axis.get("unit")) for axis in declared_axes(pyramid)]
    found = [Ruler(unit=unit) for unit in units or [None] * count]
    steps = list(pyramid["datasets"][level].get("coordinateTransformations") or ())
    if "coordinateSystems" not in pyramid:  # or else these lead on to other systems
        steps += pyramid.get("coordinateTransformations") or ()
    while steps:
        step = steps.pop(0)
        kind = step.get("type")
        if kind == "sequence":
            steps[:0] = step["transformations"]
        elif kind in ("scale", "translation") and kind in step:
            numbers = [float(each) for each in step[kind]]
            if len(numbers) != count or not all(map(math.isfinite, numbers)):
                raise UnusableError(f"has the {kind} {step[kind]}, but {count} axes.")
            found = [_moved(r, kind, n) for r, n in zip(found, numbers, strict=True)]
        elif kind != "identity":
            raise UnusableError(
                f"has a coordinate transformation of the type {kind}, which is not applied; only a "
                "scale and a translation that are given as numbers are."
            )
    return found


def _moved(ruler: Ruler, kind: str, number: float) -> Ruler:
    if kind == "scale":
        return ruler._replace(step=ruler.step * number, start=ruler.start * number)
    return ruler._replace(start=ruler.start + number)


def own_labels(folder: str) -> str | None:
    """Return the label image that an OME-Zarr image holds, or None if it holds none.

    ``folder`` is the image, or its ``labels``. Several label images are refused.
    """
    group = Path(folder, "labels") if is_zarr_image(folder) else Path(folder)
    names = zarr_attributes(str(group)).get("labels")
    paths = [str(group / str(name)) for name in names] if isinstance(names, list) else []
    if len(paths) > 1:
        listed = printable(" or ".join(paths))
        raise UnusableError(f"has several label images; choose with `masks=`: {listed}.")
    return paths[0] if paths else None
