"""What a user may say about how their files are to be read."""

import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, Literal, NamedTuple, Self, TypeVar

from gputex.core.checks import kept_range, whole_number
from gputex.files.read.page import MAX_PIXELS

Function = TypeVar("Function", bound=Callable[..., Any])


class Reading(NamedTuple):
    """The options that every command hands to ``open_image``.

    Parameters
    ----------
    axes : str, optional
        The axes of arrays that do not name theirs, such as ``"YXC"``.
    nodata : float or "none", optional
        The stored value that means no data, in place of whatever the files declare.
    max_pixels : int
        The most pixels of one file that may be decoded at once.
    level : int, optional
        The level of a pyramid to read; 0 is the full resolution.
    mpp : float, optional
        The size of pixel to read at, in micrometres. If no level is within 5% of it, the next
        finer one is averaged down.
    tissue : bool
        Count only the tissue of a slide, which is found on a low level. Glass is not decoded.
    volume : bool
        Measure each stack of slices in 3-D: a row for each volume, or for each of its objects.
    spacing : float, str or dict, optional
        Resample volumes to cubic voxels of this side, in millimetres. With ``"x=2,y=2"`` or
        ``{"x": 2, "y": 2}``, only those axes change. They are the patient's if the scan has a
        position: x runs to the left, y to the back and z to the head.
    interpolation : {"linear", "cubic"}, optional
        How ``spacing`` finds the image's values: trilinearly by default, or by a cubic spline with
        the edge repeated. Masks are always trilinear. Whole numbers are rounded, and stay within
        their type. Voxels with no data are left out of the spline's weighted mean.
    normalize : float, optional
        First turn each channel of each whole image into ``normalize * (x - mean) / deviation``.
        The mean and the (population) deviation are those of all pixels that have data, whatever
        the mask, and of all the slices of a volume together. ``keep`` judges the new values.
    keep : (float, float) or str, optional
        Count only the values in this closed range. ``gldzm`` still measures its distances in the
        whole mask.
    outliers : float, optional
        After ``keep``, drop the values that lie over so many (population) standard deviations from
        the mean of their own row: the object, or else the tile, image or volume.
    pixel_size : float, optional
        The side of a pixel at full resolution in micrometres, for files that do not give theirs.
    """

    axes: str | None = None
    nodata: float | Literal["none"] | None = None
    max_pixels: int = MAX_PIXELS
    level: int | None = None
    mpp: float | None = None
    tissue: bool = False
    volume: bool = False
    spacing: float | str | None = None
    interpolation: str | None = None
    normalize: float | None = None
    keep: tuple[float, float] | None = None
    outliers: float | None = None
    pixel_size: float | None = None

    @classmethod
    def take(cls, options: dict[str, Any]) -> Self:
        """Remove these options from a job's, and give them in the form that is stored."""
        given = cls(**{name: options.pop(name) for name in cls._fields if name in options})
        if given.level is not None and given.mpp is not None:
            raise ValueError("`level=` and `mpp=` both choose the magnification; give only one.")
        if given.spacing is not None and not given.volume:
            raise ValueError("`spacing=` resamples volumes; give `volume=True` too.")
        if given.interpolation not in (None, "linear", "cubic"):
            raise ValueError(
                f"`interpolation=` must be linear or cubic, not {given.interpolation!r}."
            )
        if given.interpolation == "cubic" and given.spacing is None:
            raise ValueError("`interpolation=` is how volumes are resampled; give `spacing=` too.")
        for name in ("level", "mpp", "tissue"):
            if given.volume and getattr(given, name):
                raise ValueError(f"`{name}=` is for slides; leave it out with `volume=True`.")
        size, scale, most = given.pixel_size, given.normalize, given.outliers
        return given._replace(
            axes=None if given.axes is None else _axes(given.axes),
            nodata=None if given.nodata is None else _nodata(given.nodata),
            max_pixels=whole_number("max_pixels", given.max_pixels),
            level=None if given.level is None else whole_number("level", given.level, 0) or None,
            mpp=None if given.mpp is None else _positive("mpp", given.mpp, "micrometres"),
            tissue=bool(given.tissue),
            volume=bool(given.volume),
            spacing=None if given.spacing is None else _spacing(given.spacing),
            interpolation="cubic" if given.interpolation == "cubic" else None,
            normalize=None if scale is None else _positive("normalize", scale),
            outliers=None if most is None else _positive("outliers", most, "standard deviations"),
            keep=None if given.keep is None else kept_range(given.keep),
            pixel_size=None if size is None else _positive("pixel_size", size, "micrometres"),
        )

    def for_labels(self) -> Self:
        """Return the reading of the masks. A no-data value that was given is only the images'."""
        nodata = self.nodata if self.nodata == "none" else None
        return type(self)(nodata=nodata, max_pixels=self.max_pixels, volume=self.volume)

    def recorded(self) -> dict[str, Any]:
        """Return the options that change a result, with None for each that was not given."""
        chosen = {name: getattr(self, name) for name in ("axes", "nodata", "level", "mpp")}
        chosen |= {"tissue": self.tissue or None, "volume": self.volume or None}
        keep = self.keep and ":".join(repr(end).removesuffix(".0") for end in self.keep)
        chosen |= {"spacing": self.spacing, "keep": keep, "pixel_size": self.pixel_size}
        prepared = ("interpolation", "normalize", "outliers")
        return chosen | {name: getattr(self, name) for name in prepared}

    @property
    def voxel_sides(self) -> tuple[float | None, ...]:
        """The new side of a voxel along z, y and x, or None where it stays."""
        if isinstance(self.spacing, str):
            return tuple(map(_sides_by_axis(self.spacing).get, "zyx"))
        return (self.spacing,) * 3

    @property
    def ndim(self) -> int:
        """How many axes a sample has."""
        return 3 if self.volume else 2


AS_DECLARED = Reading()


def with_reading_options(function: Function) -> Function:
    """Show each field of ``Reading`` in the signature and docstring, in place of ``**reading``."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    fields = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
        for name, default in Reading._field_defaults.items()
    ]
    described = inspect.cleandoc(Reading.__doc__ or "").partition("----------\n")[2]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *fields])
    function.__doc__ = (function.__doc__ or "").replace("**reading", described)
    return function


def _axes(given: Any) -> str:
    axes = str(given).upper()
    if not {"Y", "X"} <= set(axes) <= set("TZCYXP") or len(set(axes)) < len(axes):
        raise ValueError(
            "`axes=` must name each axis once, with Y, X and any of C (channel), Z "
            f"(depth), T (time) and P (page), as in YXC; not {given!r}."
        )
    return axes


def _nodata(given: Any) -> float | Literal["none"]:
    try:
        value = math.nan if str(given).lower() == "none" else float(given)
    except (TypeError, ValueError):
        raise ValueError(f"`nodata=` must be a number or none, not {given!r}.") from None
    return "none" if math.isnan(value) else value  # NaN never counts anyway


def _spacing(given: Any) -> float | str:
    """Return one side for all three axes, or else text such as ``x=2,y=2``."""
    try:
        sides = _sides_by_axis(given)
    except (TypeError, ValueError):
        raise ValueError(
            "`spacing=` must be a number of millimetres above 0, or name its axes as in x=2,y=2; "
            f"not {given!r}."
        ) from None
    if len(sides) == 3 and len({*sides.values()}) == 1:
        return sides["x"]
    return ",".join(f"{axis}={sides[axis]!r}".removesuffix(".0") for axis in sorted(sides))


def _sides_by_axis(given: Any) -> dict[str, float]:
    pairs: list[Any]
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif isinstance(given, str) and "=" in given:
        pairs = [part.split("=") for part in given.split(",")]
    else:
        pairs = [(axis, given) for axis in "xyz"]
    sides = {str(axis).strip().lower(): _positive("spacing", float(side)) for axis, side in pairs}
    if not 0 < len(sides) == len(pairs) or not {*sides} <= {*"xyz"}:
        raise ValueError("an axis is unknown or comes twice.")
    return sides


def _positive(name: str, given: Any, unit: str = "") -> float:
    if isinstance(given, bool) or not (isinstance(given, Real) and 0 < float(given) < math.inf):
        number = f"a number of {unit}" if unit else "a number"
        raise ValueError(f"`{name}=` must be {number} above 0, not {given!r}.")
    return float(given)
