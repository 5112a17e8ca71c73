"""What a user may say about how their files are to be read."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any, Literal, NamedTuple, Self

from gputex.core.checks import kept_range, whole_number
from gputex.files.read.page import MAX_PIXELS, Channel


class Reading(NamedTuple):
    """The options that every command hands to ``open_image``."""

    axes: str | None = None
    nodata: float | Literal["none"] | None = None
    max_pixels: int = MAX_PIXELS
    level: int | None = None
    mpp: float | None = None
    """The size of pixel to read at, in micrometres."""
    tissue: bool = False
    volume: bool = False
    """Whether the slices of a stack are measured together."""
    spacing: float | None = None
    """The side of voxel to resample a volume to, in millimetres."""
    keep: tuple[float, float] | None = None
    """Values outside this closed range do not count."""
    seeks_channels: bool = False
    """Whether channels are expected, so that a plain stack of grey pages is taken as such."""

    @classmethod
    def take(cls, options: dict[str, Any]) -> Self:
        """Remove these options from a job's, and give them in the form that is stored."""
        given = cls(**{name: options.pop(name) for name in cls._fields if name in options})
        if given.level is not None and given.mpp is not None:
            raise ValueError("`level=` and `mpp=` both choose the magnification; give only one.")
        if given.spacing is not None and not given.volume:
            raise ValueError("`spacing=` resamples volumes; give `volume=True` too.")
        for name in ("level", "mpp", "tissue") if given.volume else ():
            if getattr(given, name):
                raise ValueError(f"`{name}=` is for slides; leave it out with `volume=True`.")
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
        )

    @classmethod
    def only(cls, options: dict[str, Any]) -> Self:
        """The same for a job on 2-D images, where any other option is a mistake."""
        check_flat(options)
        return cls.take(cls(**options)._asdict())

    def for_channels(self, chosen: Iterable[Channel], several: bool = False) -> Self:
        """The same, for a job that reads these channels, or else ``several``."""
        past_the_first = any(isinstance(channel, int) and channel > 0 for channel in chosen)
        is_open = not (self.axes or self.volume)
        return self._replace(seeks_channels=is_open and (several or past_the_first))

    def for_labels(self) -> Self:
        """That of the images' masks. A no-data value that was given is only the images'."""
        nodata = self.nodata if self.nodata == "none" else None
        return type(self)(nodata=nodata, max_pixels=self.max_pixels, volume=self.volume)

    def recorded(self) -> dict[str, Any]:
        """Those that change a result, with None for each that was not given."""
        chosen = {name: getattr(self, name) for name in ("axes", "nodata", "level", "mpp")}
        chosen |= {"tissue": self.tissue or None, "volume": self.volume or None}
        keep = self.keep and ":".join(repr(end).removesuffix(".0") for end in self.keep)
        return chosen | {"spacing": self.spacing, "keep": keep}

    @property
    def ndim(self) -> int:
        """How many axes a sample has."""
        return 3 if self.volume else 2


AS_DECLARED = Reading()


def check_flat(options: dict[str, Any]) -> None:
    """Refuse the options for volumes, in a job that has no use for them."""
    for name in ("volume", "spacing"):
        if options.get(name) not in (None, False):
            raise ValueError(
                f"this job works on 2-D images; `{name}=` is for extract, evaluate, predict and "
                "training on class folders."
            )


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
