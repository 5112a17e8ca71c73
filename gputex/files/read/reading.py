"""What a user may say about how their files are to be read."""

import inspect
import math
from collections.abc import Callable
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
    spacing : float, optional
        Resample volumes trilinearly to cubic voxels of this side, in millimetres.
    keep : (float, float) or str, optional
        Count only the values in this closed range. ``gldzm`` still measures its distances in the
        whole mask.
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
    spacing: float | None = None
    keep: tuple[float, float] | None = None
    pixel_size: float | None = None

    @classmethod
    def take(cls, options: dict[str, Any]) -> Self:
        """Remove these options from a job's, and give them in the form that is stored."""
        given = cls(**{name: options.pop(name) for name in cls._fields if name in options})
        if given.level is not None and given.mpp is not None:
            raise ValueError("`level=` and `mpp=` both choose the magnification; give only one.")
        if given.spacing is not None and not given.volume:
            raise ValueError("`spacing=` resamples volumes; give `volume=True` too.")
        for name in ("level", "mpp", "tissue"):
            if given.volume and getattr(given, name):
                raise ValueError(f"`{name}=` is for slides; leave it out with `volume=True`.")
        size = given.pixel_size
        return given._replace(
            axes=None if given.axes is None else _axes(given.axes),
            nodata=None if given.nodata is None else _nodata(given.nodata),
            max_pixels=whole_number("max_pixels", given.max_pixels),
            level=None if given.level is None else whole_number("level", given.level, 0) or None,
            mpp=None if given.mpp is None else _length("mpp", given.mpp, "micrometres"),
            tissue=bool(given.tissue),
            volume=bool(given.volume),
            spacing=None if given.spacing is None else _length("spacing", given.spacing),
            keep=None if given.keep is None else kept_range(given.keep),
            pixel_size=None if size is None else _length("pixel_size", size, "micrometres"),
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
        return chosen | {"spacing": self.spacing, "keep": keep, "pixel_size": self.pixel_size}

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


def _length(name: str, given: Any, unit: str = "millimetres") -> float:
    if not (isinstance(given, Real) and 0 < float(given) < math.inf):
        raise ValueError(f"`{name}=` must be a number of {unit} above 0, not {given!r}.")
    return float(given)
