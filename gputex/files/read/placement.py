"""Masks that say where they lie: OME-Zarr labels by their coordinates, GeoTIFFs on the ground."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gputex.files.read import views
from gputex.files.read.errors import ImageError
from gputex.files.read.image import Image
from gputex.files.read.ngff import Ruler
from gputex.files.read.page import Page

_SLACK = 1e-3  # of a pixel: headers round their numbers


class _Fit(NamedTuple):
    """Where labels lie along one axis, in pixels of the image."""

    edge: float
    step: float
    length: int

    def under(self, pixel: int) -> int | None:
        """Return the number of the label under a pixel's centre, if there is one."""
        number = math.floor((pixel + 0.5 - self.edge) / self.step)
        return number if 0 <= number < self.length else None


def placed_by_coordinates(image: Image, masks: Image) -> Image:
    """Return masks with the image's pages and size, if their own coordinates say where they lie.

    Masks that lie elsewhere than the image, or cannot be placed on it, are refused.
    """
    if image.place.tags and masks.place.tags:
        _check_ground(image, masks)
    own = masks.frame or {}
    if all(own[axis][:2] == (1, 0) for axis in own if axis in "ZYX"):  # writers' default
        return masks
    lengths, own_lengths = _lengths(image), _lengths(masks)
    if not image.frame or "P" in lengths | own_lengths:
        is_moved = any(abs(own[axis].start) >= own[axis].step for axis in "YX")
        if is_moved and any(lengths[axis] != own_lengths[axis] for axis in "YX"):
            raise ImageError(masks.path, "has a translation, but the image has no coordinates.")
        return masks
    if extra := own_lengths.keys() - lengths.keys():
        raise ImageError(masks.path, f"has the axis {min(extra).lower()}, which the image lacks.")
    fits, is_aligned = {}, True
    for axis, length in lengths.items():
        fit = _fit(image.frame[axis], length, own.get(axis, Ruler()), own_lengths.get(axis, 1))
        slack = max(fit.step, 1)  # writers round the size of a lower level
        is_inside = -slack < fit.edge < fit.edge + fit.length * fit.step < length + slack
        if not is_inside or (axis == "T" and fit.step < 1):
            reason = f"does not lie on the image along {axis.lower()}, by its scale and translation"
            raise ImageError(masks.path, f"{reason}; check them, if it belongs to the image.")
        fits[axis] = fit
        is_aligned &= fit == (0, 1, length) or (axis in "TZ" and fit == (0, length, 1))
    if is_aligned:
        return masks

    def make(index: int) -> Page:
        onto, number = image.page(index), 0
        place = {"T": onto.t or 0, "Z": onto.z or 0}
        under = {axis: fits[axis].under(place[axis]) for axis in image.page_axes}
        if None in under.values():
            return _background(onto)
        for axis, length in masks.page_axes.items():
            number = number * length + (under[axis] or 0)
        base = _coarsest(masks, number, fits, onto)
        return views.Stretched(base, onto, (fits["Y"].edge, fits["X"].edge))

    return Image(len(image), make, image.page_axes, path=masks.path, reading=masks.reading)


def _lengths(image: Image) -> dict[str, int]:
    return image.page_axes | dict(zip("YX", image.page(0, 0).shape, strict=True))


def _fit(image: Ruler, length: int, own: Ruler, own_length: int) -> _Fit:
    """Return where labels lie along an axis. Writers often copy only some of an image's numbers."""
    if not own.start and own_length == 1:  # in NGFF, they are then the same all along it
        return _Fit(0, length, 1)
    unit = own.unit / image.unit if own.unit and image.unit else 1
    step = round(own.step * unit / (image.step or math.nan), 6)
    if not own.start and own_length == length and 1 in (step, own.step, image.step):
        return _Fit(0, 1, length)
    offset = (own.start * unit - image.start) / (image.step or math.nan)
    # A translation is the place of the first pixel's centre. Some writers give its corner's, which
    # shows in that only then do the labels' edges lie on the image's.
    edge = offset - (step - 1) / 2
    if abs(offset) < _SLACK or (_is_whole(offset) and not _is_whole(edge)):
        edge = offset
    return _Fit(round(edge, 3), step, own_length)


def _is_whole(number: float) -> bool:
    return abs((number + 0.5) % 1 - 0.5) < _SLACK


def _coarsest(masks: Image, number: int, fits: dict[str, _Fit], onto: Page) -> Page:
    """Return the lowest level of the labels that is as fine as a page, in the image's scale."""
    levels = [masks.page(number, level) for level in range(1 + len(masks.lower_levels))]
    levels = [
        replace(each, scale=(each.scale[0] * fits["Y"].step, each.scale[1] * fits["X"].step))
        for each in levels
        if each.slices == 1
    ]
    fine = [each for each in levels if max(np.divide(each.scale, onto.scale)) <= 1 + _SLACK]
    return (fine or levels[:1])[-1]


def _background(onto: Page) -> Page:
    def zeros(rows: slice, columns: slice) -> np.ndarray:
        return np.zeros((rows.stop - rows.start, columns.stop - columns.start, 1), np.uint8)

    return Page(onto.shape, [zeros], np.dtype(np.uint8), block=(1, 1))


def _check_ground(image: Image, masks: Image) -> None:
    """Refuse a GeoTIFF mask whose corners are a pixel or more from the image's."""
    (corners, pixel), (own, own_pixel) = (
        each.place.corners(each.page(0, 0).shape) for each in (image, masks)
    )
    if np.abs(own - corners).max() >= 0.999 * max(pixel, own_pixel):
        raise ImageError(
            masks.path,
            "covers other ground than the image; put it on the image's grid, as with rio warp "
            "--like IMAGE.",
        )
