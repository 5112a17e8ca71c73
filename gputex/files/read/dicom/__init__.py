"""DICOM files and series, read by pydicom. No field that tells who the patient is gets used."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gputex.files.paths import printable
from gputex.files.read import arrays, medical
from gputex.files.read.dicom.frames import DicomFile, Frame
from gputex.files.read.dicom.pixels import PixelData
from gputex.files.read.errors import UnusableError
from gputex.files.read.image import Image
from gputex.files.read.page import Page, windows_of
from gputex.files.read.reading import Reading
from gputex.files.read.slices import Slice, arrange


def dicom(file: BinaryIO, reading: Reading) -> Image:
    return _image([DicomFile(file.name)], reading)


def series(paths: Sequence[str], reading: Reading) -> Image:
    """Return the image whose pages are the slices in these files, by volume and position."""
    files = []
    for path in paths:
        with _as_slice(path):
            files.append(DicomFile(path))
            if not files[-1].slices:
                raise UnusableError("has no position.")
    return _image(files, reading)


def slices_to_join(path: str) -> list[Slice]:
    """Return a file's slices, unless it is an image of its own, as a radiograph is."""
    file = DicomFile(path)
    return file.slices if file.is_part else []


def _image(files: list[DicomFile], reading: Reading) -> Image:
    first, frames = files[0], [frame for file in files for frame in file.frames]
    if len(files) < first.parts:
        raise UnusableError(f"has {len(files)} of the {first.parts} files of its concatenation.")
    numbers, axes, grid = np.arange(len(frames)), first.frame_axis, None
    if slices := [each for file in files for each in file.slices]:
        numbers, grid = arrange(slices, first.shape)
        axes = "".join(axis for axis, n in zip("TZ", numbers.shape, strict=True) if n > 1)
    numbers = numbers.squeeze() if numbers.size > 1 else numbers.ravel()
    axes = axes if numbers.size > 1 else "P"
    inner = (*first.shape, 3) if first.pixels.samples > 1 else first.shape
    given = arrays.given_axes((*numbers.shape, *inner), reading)
    if given and given.endswith("YXC"[: len(inner)]):
        grid = grid if given.find("Z") == axes.find("Z") else None
        axes = given[: numbers.ndim]
    make_page = _page_maker(first, frames, len(files) > 1)

    def make(index: int) -> Page:
        position = arrays.page_position(axes, numbers.shape, index)
        page = make_page(np.ravel(numbers[tuple(position)]).tolist())
        return arrays.set_place(page, axes, position)

    pages = arrays.page_axes(axes, numbers.shape)
    image = Image(int(np.prod([*pages.values()])), make, pages, uniform=True, space=first.space)
    medical.with_place(image, grid, first.sizes)
    image.series = str(slices[0].series[0] or "") if slices and len(files) == 1 else ""
    if not first.sizes:
        image.pixel_size = None
    return image


def _page_maker(
    first: DicomFile, frames: list[Frame], is_series: bool
) -> Callable[[list[int]], Page]:
    """Return the function that makes a page of one frame, or of several as its channels."""
    pixels = first.pixels
    dtype = np.result_type(*{frame.values.dtype for frame in frames})  # each has its own rescale
    # MONOCHROME1 says how to show values. Those that are mapped are measurements, and stay.
    are_measured = dtype.kind == "f" or any(frame.values.is_mapped for frame in frames)
    is_inverted = pixels.colours == "MONOCHROME1" and not are_measured
    may_lack_data = any(frame.values.may_lack_data for frame in frames)

    @lru_cache(maxsize=1)  # the tiles of a mosaic share it, as do values and their padding
    def decoded(source: PixelData, index: int) -> np.ndarray:
        return source.read(index)

    def stored(frame: Frame) -> np.ndarray:
        with _as_slice(frame.pixels.path if is_series else None):
            return decoded(frame.pixels, frame.number)[frame.window]

    def values_of(frame: Frame) -> np.ndarray:
        values = frame.values.of(stored(frame)).astype(dtype, copy=False)
        return values.clip(*frame.pixels.span) if is_inverted else values  # lossy coding overshoots

    def make(numbers: list[int]) -> Page:
        chosen = [frames[k] for k in numbers]

        def has_data() -> np.ndarray:
            return np.logical_and.reduce([each.values.has_data(stored(each)) for each in chosen])

        planes = [windows_of(partial(values_of, frame)) for frame in chosen]
        page = Page(first.shape, planes, dtype, pixels.samples * len(chosen), lossy=pixels.is_jpeg)
        page.cover = windows_of(has_data) if may_lack_data else None
        if len(chosen) > 1:
            page.kind = "bands"
        elif pixels.samples > 1 or chosen[0].palette is not None:
            page.kind, page.palette = "rgb", chosen[0].palette
        elif is_inverted:
            page.kind, page.white = "white-is-zero", chosen[0].pixels.span[1]
        elif pixels.span == (0, 1) and not are_measured:
            page.white = 1
        return page

    return make


@contextmanager
def _as_slice(path: str | None) -> Iterator[None]:
    """Name the file, if it is one of a series, in the reason why that cannot be used."""
    try:
        yield
    except UnusableError as error:
        if path is None:
            raise
        raise UnusableError(f"has a slice, {printable(Path(path).name)}, that {error}") from None
