"""One picture in a file, and the rules that turn its stored samples into pixels.

Adapters only fetch samples and say what they mean. Palettes, inks, bit depths, orientation and
missing data are handled here, once, so the same picture gives the same pixels in every format.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from gputex.core.colours import (
    DERIVED,
    TINTS,
    Channel,
    derive,
    derived_type,
    white_of,
    with_one_mask,
)
from gputex.core.objects import whole_labels
from gputex.core.pixels import Pixels, to_gray
from gputex.files.read.errors import ChoiceError, ImageError, UnusableError, errors_of

MAX_PIXELS = 160_000_000
ALL = slice(None)

T = TypeVar("T")
Fetch = Callable[[slice, slice], np.ndarray]
"""Gives the stored samples, (h, w, samples), in a window of the stored page."""
Kind = Literal["grey", "white-is-zero", "rgb", "cmyk", "bands"]

# EXIF orientation: whether to flip the stored rows, flip the stored columns, and then transpose.
_TURNS = {
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}
_BAND_SAMPLES = 1 << 22
_COLOURS = ("red", "green", "blue")
_GREY = "grey"


def once(load: Callable[[], T]) -> Callable[[], T]:
    """Remember what a function returns. ``functools.cache`` takes longer to set up."""
    kept: list[T] = []

    def get() -> T:
        if not kept:
            kept.append(load())
        return kept[0]

    return get


def windows_of(load: Callable[[], np.ndarray]) -> Fetch:
    """Fetch from an (H, W) or (H, W, samples) array that is decoded whole, at the first need."""
    array = once(lambda: np.atleast_3d(load()))
    return lambda rows, columns: array()[rows, columns]


@dataclass
class Page:
    """The channels at one time and depth, decoded when asked for.

    Windows are slices of the upright page.
    """

    stored_shape: tuple[int, int]
    planes: Sequence[Fetch]
    """One that holds every sample, or several that share the samples equally."""
    stored_type: np.dtype
    samples: int = 1
    """How many are stored for a pixel, with alpha."""
    kind: Kind = "grey"
    palette: np.ndarray | None = None
    """(colours, 3), if the samples are indices."""
    white: int | None = None
    """The largest value a sample can hold, if that is less than its type allows."""
    alpha: Literal["transparency", "band", None] = None
    """What the last sample is. TIFF writers also tag a fourth band of data as alpha."""
    alpha_hides: bool = True
    nodata: tuple[float, ...] = ()
    """Stored values that are no data."""
    cover: Fetch | None = None
    """A mask that is stored apart: 0 where there is no data."""
    calibration: Sequence[tuple[float, float]] = ()
    """The slope and the offset that turn each sample into its value, unless it is that already."""
    channel_names: Sequence[str] = ()
    channel_numbers: Sequence[int] = ()
    """Which of a data set's channels these are, if the others are in other files."""
    z: int | None = None
    t: int | None = None
    scale: tuple[float, float] = (1, 1)
    """The height and width of a pixel, in pixels of the full resolution."""
    slices: float = 1
    """How many slices of the full resolution it stands for, in a pyramid that shrinks depth."""
    orientation: int = 1
    block: tuple[int, int] | None = None
    """The least that can be decoded, if not the whole page."""
    copies: int = 1
    """How many times over the decoder holds the samples of a block."""
    lossy: bool = False
    is_normalized: bool = False
    fetch_grey: Fetch | None = None
    """Gives what ``to_gray`` would, where the decoder can do so without keeping the colours."""
    path: str = ""
    max_pixels: int = MAX_PIXELS

    @property
    def shape(self) -> tuple[int, int]:
        """The upright height and width."""
        return self._upright(self.stored_shape)

    @property
    def channels(self) -> int:
        """How many channels the page has, without alpha."""
        if self.palette is not None or self.kind == "cmyk":
            return 3
        return self.samples - bool(self.alpha)

    @property
    def bands(self) -> range:
        """Every channel that may hold data."""
        return range(self.channels + (self.alpha == "band"))

    @property
    def dtype(self) -> np.dtype:
        """The type of the pixels that are read."""
        if self.calibration:
            return _calibrated_type(self.stored_type, self.calibration)
        stored = self.stored_type if self.palette is None else self.palette.dtype
        return np.dtype(np.uint8) if stored.kind == "b" else _native(stored)

    @property
    def is_colour(self) -> bool:
        return self.kind in ("rgb", "cmyk")

    @property
    def may_lack_data(self) -> bool:
        """Whether the file has a way, besides NaN, to mark pixels as no data."""
        return bool(self.nodata or self.cover or (self.alpha and self.alpha_hides))

    @property
    def layout(self) -> tuple[Any, ...]:
        """Equal for pages that take the same work and memory to read."""
        sizes = self.stored_shape, self.orientation, self.block, self.samples, len(self.planes)
        types = self.stored_type, self.dtype
        return *sizes, *types, self.kind, self.alpha, self.copies, self.may_lack_data

    @property
    def block_shape(self) -> tuple[int, int]:
        """The upright height and width of the least that can be decoded."""
        return self._upright(self.block or self.stored_shape)

    @property
    def block_bytes(self) -> int:
        """About how much memory the decoder holds. Pillow pads colour to four samples."""
        height, width = self.block or self.stored_shape
        samples = self._plane_samples + (self._plane_samples == 3)
        return height * width * samples * self.stored_type.itemsize * self.copies

    def name_channels(self, names: Sequence[str]) -> None:
        """Take a file's names for the channels, if each has one and none is another's number.

        Three 8-bit channels are colour if they are named so, or all alike, as Bio-Formats names
        the planes into which it splits RGB.
        """
        if len(names) != len(self.bands) or not all(names):
            return
        folded = [name.casefold() for name in names]
        is_colour = tuple(folded) in (_COLOURS, ("r", "g", "b"), (folded[0],) * 3)
        if is_colour and self.kind == "bands" and self.stored_type == np.uint8:
            self.kind = "rgb"
        numbers = {str(k): k for k in self.bands}
        if all(numbers.get(name, k) == k for k, name in enumerate(names)):
            self.channel_names = names

    def rescale(self, calibration: Sequence[tuple[float, float]]) -> None:
        """Take a file's slope and offset for each sample."""
        if any(pair != (1, 0) for pair in calibration):
            if self.kind not in ("grey", "bands", "rgb") or self.palette is not None:
                raise UnusableError("has a scale or an offset for samples that are not values.")
            if not np.isfinite(calibration).all():
                raise UnusableError("has a scale or an offset that is not a number.")
            self.calibration, self.white = calibration, None

    def type_of(self, channel: Channel) -> np.dtype:
        """The type of one channel's pixels."""
        found = self.find_channel(channel)
        return (
            derived_type(found, self.dtype)
            if isinstance(found, str) and found != _GREY
            else self.dtype
        )

    def read(self, channel: Channel = None, rows: slice = ALL, columns: slice = ALL) -> Pixels:
        """One channel as (h, w), at full depth."""
        return self.read_channels([channel], rows, columns)[0]

    def read_channels(
        self, chosen: Sequence[Channel], rows: slice = ALL, columns: slice = ALL
    ) -> list[Pixels]:
        """Several channels, from one decoding. Asking for alpha makes it data."""
        found = list(map(self.find_channel, chosen))
        stored = [each for each in found if not isinstance(each, str)]
        if len(stored) == len(found):
            return self._read(stored, rows, columns)
        stored = list(dict.fromkeys([*self._colours(), *stored]))
        return self.derived(
            found, dict(zip(stored, self._read(stored, rows, columns), strict=True))
        )

    def sources_of(self, derived: Sequence[Channel]) -> list[Channel]:
        """Return the channels to read, from which ``derived`` can work these out later."""
        return [*self._colours()] if derived else []

    def derived(self, wanted: Sequence[Channel], read: Mapping[Any, Pixels]) -> list[Pixels]:
        """Return each wanted channel: as it was read, or else as the colours that were give it."""
        white = self.white if self.white and self.white > 255 else white_of(self.dtype)

        def mixed(name: str) -> Pixels:
            colours = [read[k] for k in self._colours()]
            if name != _GREY:
                return derive(name, colours, white)
            grey = to_gray(np.stack([colour.values for colour in colours], axis=-1), -1)
            return Pixels(grey, with_one_mask(colours)[0].valid)

        try:
            return [read[each] if each in read else mixed(str(each)) for each in wanted]
        except ValueError as error:
            raise ImageError(self.path, str(error)) from None

    def _colours(self) -> tuple[int, int, int]:
        """Return the channels that are red, green and blue. A grey page's one serves as each."""
        names = [name.casefold() for name in self.channel_names]
        if {*_COLOURS} <= {*names}:
            return names.index("red"), names.index("green"), names.index("blue")
        return (0, 1, 2) if self.channels >= 3 else (0, 0, 0)

    def _read(self, chosen: Sequence[int | None], rows: slice, columns: slice) -> list[Pixels]:
        found = self._window(rows, columns, lambda stored: self._pixels(stored, chosen))
        values, masks = found[: len(chosen)], found[len(chosen) :]
        if not masks:
            return list(map(Pixels, values))
        return [Pixels(v, None if m.all() else m) for v, m in zip(values, masks, strict=True)]

    def labels(self, rows: slice = ALL, columns: slice = ALL) -> np.ndarray:
        """The page as a mask: its stored labels, and 0 where it has no data."""
        return self.stored_labels(rows, columns, self.has_data(rows, columns))

    def layers(self, rows: slice = ALL, columns: slice = ALL) -> list[np.ndarray]:
        """The page as label images, in one of which each object is whole. Regions may overlap."""
        return [self.labels(rows, columns)]

    def inside(self, number: int, rows: slice = ALL, columns: slice = ALL) -> np.ndarray:
        """Where one object of a mask is."""
        return self.labels(rows, columns) == number

    def has_data(self, rows: slice = ALL, columns: slice = ALL) -> np.ndarray | None:
        """The pixels that the file does not mark as no data, or None for all."""
        channel = 0 if self.kind == "bands" else None
        return self.read(channel, rows, columns).valid if self.may_lack_data else None

    def stored_labels(
        self, rows: slice = ALL, columns: slice = ALL, valid: np.ndarray | None = None
    ) -> np.ndarray:
        """Integers, (h, w): values, palette indices, or colours as 0xRRGGBB; 0 if not ``valid``."""
        if self.lossy:
            raise ImageError(self.path, "is a JPEG, which blurs labels; save it as PNG or TIFF.")
        if self.palette is None and self.channels > 1:
            values = self._colour_codes[rows, columns]
        else:
            [values] = self._window(rows, columns, lambda stored: [stored[0]])
            if self.kind == "white-is-zero" and self.white and self.white < 255:
                values = ~values if values.dtype == bool else self.white - values
        if valid is not None:
            values = np.where(valid, values, values.dtype.type(0))
        if (labels := whole_labels(values)) is None:
            raise ImageError(self.path, "holds fractions, but labels are whole numbers.")
        return labels

    def find_channel(self, channel: Channel) -> Channel:
        """Return a channel's number, None for grey, or a derived channel's name, or refuse it."""
        count = self.channels + bool(self.alpha)
        if self.channel_names and channel is not None and (named := self._named(channel)):
            if len(named) > 1:
                reason = f"has several channels named {channel!r}; choose with `channel=`"
                raise ChoiceError(self.path, f"{reason} ({', '.join(map(str, named))}).")
            return named[0]
        if isinstance(channel, str):
            name = _folded(channel)
            if name in DERIVED and (self.is_colour or self.channels == 3):
                return name
            if name in TINTS and self.channels == 1:
                return name
            if name in _COLOURS and self.is_colour:
                return _COLOURS.index(name)
            if name in ("grey", "gray"):
                is_three_bands = self.kind == "bands" and self.channels == 3
                return _GREY if is_three_bands else self.find_channel(None)
        elif (channel is None and self.kind != "bands") or channel in range(count):
            return channel
        elif channel in self.channel_numbers:
            return self.channel_numbers.index(channel)
        if self.channel_numbers:
            raise self._elsewhere(channel)
        choice = f"0 to {count - 1}" if count > 1 else "0"
        if self.channel_names:
            choice += f": {', '.join(map(repr, self.channel_names))}"
        elif self.kind == "rgb":
            choice += ", red, green, blue, hematoxylin, eosin or dab"
        if channel is None and self.channels == 3:
            choice += "; or grey or a stain, if they are red, green and blue"
        if channel is None:
            problem = f"has {self.channels} channels and is neither grey nor colour"
        else:
            problem = f"has no channel {channel!r}"
        raise ChoiceError(self.path, f"{problem}; choose with `channel=` ({choice}).")

    def check_choice(self, channel: Channel) -> None:
        """Refuse a channel that a user chose and the page lacks. Numbers are the data set's."""
        self.find_channel(channel)
        numbers = self.channel_numbers
        if isinstance(channel, int) and channel < len(numbers) and numbers[channel] != channel:
            raise self._elsewhere(channel)

    def _elsewhere(self, channel: Channel) -> ChoiceError:
        own = ", ".join(map(repr, self.channel_names))
        lacked = "" if channel is None else f", and not {channel!r}"
        return ChoiceError(
            self.path,
            f"holds only {own} of its data set's channels{lacked}; choose by name with `channel=`, "
            "or join the files with a group named channel in `match=`.",
        )

    def _named(self, channel: int | str) -> list[int]:
        """Return the channels of this name, or else of it in another case. It may be a number."""
        if channel in self.bands:
            return []
        text, names = str(channel), list(enumerate(self.channel_names))
        exact = [k for k, name in names if name == text]
        return exact or [k for k, name in names if _folded(name) == _folded(text)]

    def check_window(self, height: int, width: int, advice: str = "") -> None:
        """Refuse to decode a window that is, or lies in a block that is, past the pixel limit."""
        block = self.block_shape
        if block[0] * block[1] * -(-self._plane_samples // 4) > self.max_pixels:
            (height, width), advice = block, advice and f"save it as a tiled TIFF and {advice}"
        elif height * width <= self.max_pixels:
            return
        raise ImageError(self.path, past_the_limit(height, width, self.max_pixels, advice))

    @property
    def _plane_samples(self) -> int:
        return self.samples // len(self.planes)

    def _upright(self, shape: tuple[int, int]) -> tuple[int, int]:
        return shape[::-1] if self.orientation in (5, 6, 7, 8) else shape

    def _window(
        self, rows: slice, columns: slice, convert: Callable[["_Stored"], list[np.ndarray]]
    ) -> list[np.ndarray]:
        """The (h, w) arrays that ``convert`` makes of a window's stored samples, upright."""
        flip_rows, flip_columns, transpose = _TURNS.get(self.orientation, (False, False, False))
        if transpose:
            rows, columns = columns, rows
        top, bottom = _span(rows, self.stored_shape[0], flip_rows)
        left, right = _span(columns, self.stored_shape[1], flip_columns)
        if self.stored_shape[0] * self.stored_shape[1] * self.samples > self.max_pixels:
            self.check_window(*self._upright((bottom - top, right - left)))
        # Band by band, so that a large colour page is never whole in memory beside its grey.
        unit = self.block[0] if self.block else 1
        step = unit * max(1, _BAND_SAMPLES // (unit * self._plane_samples * max(1, right - left)))
        with errors_of(self.path):
            if bottom - top <= step:
                outs = convert(_Stored(self, slice(top, bottom), slice(left, right)))
            else:
                for start in range(top - top % step, bottom, step):
                    first, last = max(start, top), min(start + step, bottom)
                    bands = convert(_Stored(self, slice(first, last), slice(left, right)))
                    if first == top:
                        outs = [np.empty((bottom - top, right - left), b.dtype) for b in bands]
                    for out, band in zip(outs, bands, strict=True):
                        out[first - top : last - top] = band
        if self.orientation in _TURNS:
            outs = [out[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1] for out in outs]
            outs = [out.T for out in outs] if transpose else outs
        return [np.ascontiguousarray(out, _native(out.dtype)) for out in outs]

    def _pixels(self, stored: "_Stored", chosen: Sequence[int | None]) -> list[np.ndarray]:
        """Each channel's values and then, if the page may lack data, each one's mask."""
        values = [self._values(stored, channel) for channel in chosen]
        if not self.may_lack_data:
            return values
        shown = np.ones(values[0].shape, bool)
        if self.cover:
            shown &= self.cover(*stored.window).any(axis=2)
        if self.alpha and self.alpha_hides and self.channels not in chosen:
            shown &= stored[self.samples - 1] != 0
        return values + [shown & self._is_data(stored, channel) for channel in chosen]

    def _values(self, stored: "_Stored", channel: int | None) -> np.ndarray:
        if channel == self.channels:
            return stored[self.samples - 1]
        if self.calibration:
            if channel is None and self.channels > 1:
                return to_gray(np.dstack([self._values(stored, k) for k in range(3)]), -1)
            slope, offset = self.calibration[channel or 0]
            with np.errstate(over="ignore"):
                return (stored[channel or 0] * np.float64(slope) + offset).astype(self.dtype)
        if self.palette is not None:
            colours = self.palette[None]
            table = to_gray(colours, -1) if channel is None else colours[..., channel]
            return table[0].take(stored[0])
        if self.kind != "cmyk" and (channel is not None or self.channels == 1):
            return self._light(stored[channel or 0])
        if channel is None and self.fetch_grey and not self.may_lack_data:
            return self.fetch_grey(*stored.window)[..., 0]
        colours = self._light(stored.first(4 if self.kind == "cmyk" else 3))
        return to_gray(colours, -1) if channel is None else colours[..., channel]

    def _is_data(self, stored: "_Stored", channel: int | None) -> Any:
        """Whether pixels differ from the no-data values. For grey, one colour is enough."""
        if not self.nodata:
            return True
        colours = range(self.samples - bool(self.alpha))
        is_mixed = channel is None or self.palette is not None or self.kind == "cmyk"
        known = False
        with np.errstate(over="ignore"):
            for k in colours if is_mixed else [channel or 0]:
                known |= np.logical_and.reduce([stored[k] != value for value in self.nodata])
        return known

    def _light(self, samples: np.ndarray) -> np.ndarray:
        """Samples as amounts of light, with 8 bits or more. Four inks become three colours."""
        white = self.white
        if samples.dtype == bool:
            samples, white = samples.astype(np.uint8), 1
        if white and white < 255 and 255 % white == 0:  # 1, 2 and 4 bits stretch without rounding
            samples, white = samples * np.uint8(255 // white), 255
        if self.kind not in ("white-is-zero", "cmyk"):
            return samples
        floats = samples.dtype.kind == "f"
        white = white or white_of(samples.dtype)
        if self.kind == "white-is-zero":
            return ~samples if samples.dtype.kind == "i" else white - samples
        light = white - samples[..., 3:]
        if floats:
            return light * (1 - samples[..., :3])
        ink = samples[..., :3].astype(f"u{2 * samples.itemsize}") * light
        return (light - (ink + white // 2) // white).astype(samples.dtype)

    @cached_property
    def _colour_codes(self) -> np.ndarray:
        # Whether the colours are all greys is a question about the whole page.
        first, *rest = (each.values for each in self.read_channels(range(min(self.channels, 3))))
        if all((other == first).all() for other in rest):
            return first
        if self.kind == "bands" or first.dtype not in (np.uint8, np.uint16):
            raise ImageError(self.path, "has several channels, but a label image has one.")
        bits = 8 * first.itemsize
        codes: np.ndarray = first.astype(np.int32 if bits == 8 else np.int64)
        return (codes << bits | rest[0]) << bits | rest[1]


class _Stored:
    """The samples in a window of the stored page. A plane is decoded only if it is needed."""

    def __init__(self, page: Page, rows: slice, columns: slice) -> None:
        self.page, self.window = page, (rows, columns)
        self._planes: dict[int, np.ndarray] = {}

    def __getitem__(self, sample: int) -> np.ndarray:
        plane, sample = divmod(sample, self.page._plane_samples)
        return self._plane(plane)[..., sample]

    def first(self, count: int) -> np.ndarray:
        """(h, w, count)."""
        if len(self.page.planes) == 1:
            return self._plane(0)[..., :count]
        return np.stack([self[sample] for sample in range(count)], axis=2)

    def _plane(self, index: int) -> np.ndarray:
        if index not in self._planes:
            self._planes[index] = self.page.planes[index](*self.window)
        return self._planes[index]


def past_the_limit(height: int, width: int, limit: int, advice: str = "") -> str:
    """The reason to give for more pixels than may be decoded at once."""
    fix = f"{advice}, or raise `max_pixels=`" if advice else "raise `max_pixels=`"
    return f"needs {width:,}×{height:,} pixels decoded at once, past the limit of {limit:,}; {fix}."


def _folded(name: str) -> str:
    return name.casefold().replace("haematoxylin", "hematoxylin")


def _calibrated_type(stored: np.dtype, calibration: Sequence[tuple[float, float]]) -> np.dtype:
    """Return the type of calibrated values. Whole numbers that are only shifted stay whole."""
    if stored.kind in "iu" and all(a == 1 and float(b).is_integer() for a, b in calibration):
        offsets, limits = [offset for _, offset in calibration], np.iinfo(stored)
        low, high = limits.min + min(offsets), limits.max + max(offsets)
        for whole in (np.int16, np.int32):
            if np.iinfo(whole).min <= low and high <= np.iinfo(whole).max:
                return np.dtype(whole)
    return np.result_type(stored, np.float32)


def _span(window: slice, length: int, flip: bool) -> tuple[int, int]:
    start, stop, _ = window.indices(length)
    stop = max(start, stop)
    return (length - stop, length - start) if flip else (start, stop)


def _native(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.isnative else dtype.newbyteorder("=")
