"""What Pillow decodes: BMP, GIF, WebP and TGA files, and the images that users open with it.

Its plugins are called directly, to leave out its own pixel limit.
"""

import os
import re
import warnings
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
from PIL import Image as Pillow, ImageMode

from gputex.files.read.errors import UnusableError
from gputex.files.read.image import Image
from gputex.files.read.page import Fetch, Page, once
from gputex.files.read.reading import Reading

_ORIENTATION, _DESCRIPTION, _PHOTOMETRIC, _NODATA = 274, 270, 262, 42113
_AS_THEY_ARE = ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I", "F")


def bmp(file: BinaryIO, _: Reading) -> Image:
    from PIL.BmpImagePlugin import BmpImageFile

    return frames(BmpImageFile(file))


def tga(file: BinaryIO, _: Reading) -> Image:
    from PIL.TgaImagePlugin import TgaImageFile

    return frames(TgaImageFile(file))


def gif(file: BinaryIO, _: Reading) -> Image:
    from PIL.GifImagePlugin import GifImageFile

    image = frames(GifImageFile(file))
    # Pillow takes the end of the file for the end of an animation, wherever it was cut.
    file.seek(-1, os.SEEK_END)
    if len(image) > 1 and file.read(1) not in b";\0":
        raise UnusableError("is truncated: its last frame has no end marker.")
    return image


def webp(file: BinaryIO, _: Reading) -> Image:
    from PIL.WebPImagePlugin import WebPImageFile

    return frames(WebPImageFile(file))


def frames(picture: Pillow.Image) -> Image:
    """The image of a still picture or an animation."""
    count = getattr(picture, "n_frames", 1)

    def make(index: int) -> Page:
        def load() -> Pillow.Image:
            picture.seek(index)  # this decodes, so it waits until the pixel limit has been checked
            return picture

        page = pillow_page(picture, load, "RGBA" if count > 1 else None)
        page.copies = 3 if count > 1 or picture.format == "WEBP" else 1  # with the canvas
        return page

    return Image(count, make)


def opened_page(picture: Pillow.Image) -> Page:
    """The page of an image that a user has opened, read as its file would be."""
    picture.load()  # a TIFF is turned upright by this
    page = pillow_page(picture, lambda: picture)
    page.path, page.max_pixels = "the image", picture.width * picture.height
    tags = getattr(picture, "tag_v2", {})
    if _NODATA in tags:
        page.nodata = (float(tags[_NODATA].replace(",", ".")),)
    if re.match(r"ImageJ=|.*<OME\b", str(tags.get(_DESCRIPTION, "")), re.DOTALL):
        if picture.mode == "P":  # the table is for display
            page.kind, page.palette = "grey", None
        elif picture.mode == "L" and tags.get(_PHOTOMETRIC) == 0:  # Pillow has inverted it
            [fetch] = page.planes
            page.planes = [lambda rows, columns: ~fetch(rows, columns)]
    return page


def pillow_page(
    picture: Pillow.Image, load: Callable[[], Pillow.Image], mode: str | None = None
) -> Page:
    """The page that ``load`` decodes, as far as the header in ``picture`` describes it."""
    clear = picture.info.get("transparency")
    if not mode:
        mode = picture.mode
        if mode.partition(";")[0] not in _AS_THEY_ARE or isinstance(clear, tuple):
            mode = "RGBA" if picture.has_transparency_data else "RGB"
    described = ImageMode.getmode(mode)
    fetch = _windows(load, mode)
    page = Page(picture.size[::-1], [fetch], np.dtype(described.typestr), len(described.bands))
    page.alpha = "transparency" if mode.endswith("A") else None
    page.orientation = orientation(picture.info.get("exif", b""))
    if mode in ("RGB", "RGBA"):
        page.kind, page.fetch_grey = "rgb", _windows(load, "L")
    elif mode == "CMYK":
        page.kind = "cmyk"
    elif mode == "P":
        colours = _palette(picture)
        page.kind, page.palette = "rgb", colours[:, :3]
        page.nodata = tuple(np.flatnonzero(colours[:, 3] == 0).tolist())
    elif isinstance(clear, int):
        page.nodata = (clear,)
    return page


def orientation(exif: bytes) -> int:
    """The EXIF orientation. Viewers show a picture with damaged EXIF as it is stored."""
    if not exif:
        return 1
    tags = Pillow.Exif()
    with warnings.catch_warnings(action="ignore"):
        try:
            tags.load(exif)
            return int(tags.get(_ORIENTATION, 1))
        except Exception:
            return 1


def _windows(load: Callable[[], Pillow.Image], mode: str) -> Fetch:
    """Fetch windows in this mode. Only the converted picture is kept, not the one decoded."""

    @once
    def converted() -> Pillow.Image:
        picture = load()
        has_the_samples = picture.mode.removesuffix("X") == mode
        if has_the_samples and not getattr(picture, "is_animated", False):
            return picture
        return picture.convert(mode)

    def fetch(rows: slice, columns: slice) -> np.ndarray:
        whole, box = converted(), (columns.start, rows.start, columns.stop, rows.stop)
        window = whole if box == (0, 0, *whole.size) else whole.crop(box)
        if window.mode == "RGBX":  # RGB with a fourth byte of padding
            samples = np.frombuffer(window.tobytes("raw", "RGB"), np.uint8)
            return samples.reshape(window.height, window.width, 3)
        array = np.asarray(window)
        return array if array.ndim == 3 else array[..., None]

    return fetch


def _palette(picture: Any) -> np.ndarray:
    """(256, 4) colours with alpha. Asking the picture itself for them would decode it."""
    if picture.palette is None:
        raise ValueError("the palette is missing")
    swatch = Pillow.frombytes("P", (256, 1), bytes(range(256)))
    swatch.putpalette(picture.palette)
    if "transparency" in picture.info:
        swatch.info["transparency"] = picture.info["transparency"]
    return np.asarray(swatch.convert("RGBA"))[0]
