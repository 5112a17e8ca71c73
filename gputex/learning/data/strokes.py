"""Label images as people paint them."""

from typing import NamedTuple

import numpy as np

from gputex.core.slices import batches
from gputex.files.paths import PathLike
from gputex.files.read import ImageError, Reading, open_image
from gputex.files.read.page import MAX_PIXELS, Page
from gputex.learning.common.sampling import balanced_sample
from gputex.learning.segment.segmenter import MAX_CLASSES, SAMPLES

BAND_PIXELS = 1 << 21
_MOST_PAINTS = 1 << 14


class Strokes(NamedTuple):
    names: list[str]
    paints: list[int]
    """Each class's value, or its colour as 0xRRGGBB if its name starts with ``#``."""
    centres: np.ndarray
    """``(n, 2)``: some of the painted pixels."""
    labels: np.ndarray


def check_same_size(labels: Page, shape: tuple[int, int]) -> None:
    if labels.shape != shape:
        sizes = f"is {labels.shape[1]}×{labels.shape[0]}, but the image is {shape[1]}×{shape[0]}"
        raise ImageError(labels.path, f"{sizes}; save it at the image's size.")


def paint_name(paint: int, is_colour: bool) -> str:
    return f"#{paint:06x}" if is_colour else str(paint)


def read_paints(page: Page, rows: slice) -> np.ndarray:
    """Values or palette indices, or 0xRRGGBB on a page with several channels and no palette.

    There, what is transparent is black: an eraser leaves the colour behind.
    """
    if page.channels == 1 or page.palette is not None or page.lossy or page.kind == "bands":
        return page.stored_labels(rows)  # which refuses the last two
    if page.dtype.kind != "u":
        raise ImageError(page.path, "holds fractions, but labels are whole numbers.")
    channels = page.read_channels(range(3), rows)
    colours = np.dstack([each.values * each.mask() for each in channels])
    return _packed(colours >> 8 * (colours.itemsize - 1))


def read_strokes(
    path: PathLike, shape: tuple[int, int], seed: int = 0, max_pixels: int = MAX_PIXELS
) -> Strokes:
    """Find the classes in a picture of strokes.

    If it has colours, each is a class and every grey is unpainted, so strokes may lie on black,
    white, nothing or the grey image itself. Otherwise each value is a class but 0, or but 255 on
    a page that is mostly white. The blends at the edge of a soft brush are left out.
    """
    rng = np.random.default_rng(seed)
    with open_image(path, Reading(max_pixels=max_pixels)) as image:
        page = image[0]
        check_same_size(page, shape)
        bands = list(batches(shape[0], max(3, BAND_PIXELS // shape[1])))
        paints, names = _classes(page, bands)
        if not 2 <= len(paints) <= MAX_CLASSES:
            found = f"only the class {names[0]}" if len(paints) == 1 else f"{len(paints):,} classes"
            raise ImageError(
                page.path,
                f"has strokes of {found}; paint 2 to {MAX_CLASSES} classes, each in one plain "
                "colour, on a black, white or transparent ground.",
            )
        centres, labels = [], []
        for rows in bands:
            values = read_paints(page, rows)
            painted = np.isin(values, paints)
            found_labels = np.searchsorted(paints, values[painted])
            chosen = balanced_sample(found_labels, SAMPLES // 4, rng)
            centres.append(np.argwhere(painted)[chosen] + (rows.start, 0))
            labels.append(found_labels[chosen])
        if page.palette is not None and names[0].startswith("#"):
            paints = _packed(page.palette[paints])
    chosen = balanced_sample(np.concatenate(labels), SAMPLES // 4, rng)
    return Strokes(
        names, paints.tolist(), np.concatenate(centres)[chosen], np.concatenate(labels)[chosen]
    )


def _classes(page: Page, bands: list[slice]) -> tuple[np.ndarray, list[str]]:
    """The sorted paints that are classes, as ``read_paints`` gives them, and their names."""
    used = solid = np.empty(0, np.int64)
    is_rgb, white = page.channels > 1 and page.palette is None, 0
    for rows in bands:
        values = read_paints(page, rows)
        used, solid = np.union1d(used, values), np.union1d(solid, solid_values(values))
        white += int(
            np.count_nonzero(values == 0xFFFFFF if is_rgb else page.read(None, rows).values == 255)
        )
        if len(used) > _MOST_PAINTS:
            raise ImageError(
                page.path, "looks like a photograph; save the layer of strokes on its own."
            )
    colours = used if page.palette is None else _packed(page.palette[used])
    is_grey = colours == (colours & 255) * 0x010101
    is_colour = (is_rgb or page.palette is not None) and not is_grey.all()
    if is_colour:
        keep = ~is_grey if is_grey.any() or is_rgb else used != 0
    else:
        colours = colours & 255 if is_rgb or page.palette is not None else used
        keep = colours != (255 if 2 * white > page.shape[0] * page.shape[1] else 0)
    thick = keep & np.isin(used, solid)
    if 0 < 2 * thick.sum() < keep.sum():
        keep = thick
    return used[keep], [paint_name(paint, is_colour) for paint in colours[keep].tolist()]


def solid_values(values: np.ndarray) -> np.ndarray:
    """The values of pixels that equal their four neighbours."""
    inner = values[1:-1, 1:-1]
    sides = (values[:-2, 1:-1], values[2:, 1:-1], values[1:-1, :-2], values[1:-1, 2:])
    return inner[np.logical_and.reduce([side == inner for side in sides])]


def _packed(colours: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(colours.astype(np.int32), -1, 0)
    return red << 16 | green << 8 | blue
