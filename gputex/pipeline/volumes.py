"""An open image as volumes, one for each time, and their objects as boxes of voxels."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from gputex.files.read import Channel, Image, ImageError, Page, Pixels
from gputex.files.read.errors import ChoiceError
from gputex.files.read.grid import Turn
from gputex.files.read.labels import box_at, check_grid
from gputex.pipeline import resampling
from gputex.pipeline.outliers import without_outliers
from gputex.pipeline.resampling import Axis
from gputex.pipeline.volume_objects import Box, VolumeObjects, objects_in

_LONGEST_SIDE = 1 << 16  # more new voxels than this along an axis mean a mistake in the unit
_PLAIN_STACK = "if it is a stack of slices, pass `axes='ZYX'`"


class MaskedImage(Protocol):
    """An open image with its mask."""

    image: Image
    masks: Image | None

    def page(self, index: int) -> Page: ...
    def mask(self, index: int) -> Page | None: ...
    def mask_number(self, index: int) -> int: ...


class Place(NamedTuple):
    """Where an object is, or the whole of a volume that has no mask."""

    number: int
    """The object's; 0 for the whole."""
    box: Box
    """The stored voxels that it needs."""
    axes: list[Axis]
    """The voxels that it gets."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.positions) for axis in self.axes)


class Region(NamedTuple):
    """The voxels of a place. Those outside its object have no data."""

    number: int
    channels: list[Pixels]
    extents: list[np.ndarray]
    """For each channel: how many voxels count, and their centroid among the stored voxels."""
    known: list[np.ndarray | None]
    """For each channel: which voxels hold data, in the object or not. None is all."""


class Volumes:
    """Opening refuses an image that is no volume, or that cannot be resampled as asked."""

    def __init__(self, source: MaskedImage) -> None:
        self.source, self.image = source, source.image
        self.reading, self.first = self.image.reading, source.page(0)
        self.pages = _pages(self.image)
        """``(volumes, slices)``: their numbers in the image."""
        check_grid(self.image)
        self.shape = (self.pages.shape[1], *self.first.shape)
        self.turn = self.image.grid.turn_towards() if self.image.grid else Turn()
        self._axes = self._new_axes()
        self._objects: tuple[list[int], VolumeObjects, list[Place]] | None = None
        self._whole: dict[tuple[int, Channel], bool] = {}

    def __len__(self) -> int:
        return len(self.pages)

    def page(self, volume: int) -> Page:
        """The first slice of one."""
        return self.source.page(int(self.pages[volume, 0]))

    @cached_property
    def whole(self) -> Place:
        return Place(0, box_at((0, 0, 0), self.shape), self._axes)

    def places(self, volume: int) -> list[Place]:
        """Return a volume's objects in ascending order, or all of it if there is no mask."""
        return [self.whole] if self.source.masks is None else self._labelled(volume)[1]

    def some_places(self, volume: int, numbers: Iterable[int]) -> list[Place]:
        every = self.places(volume)
        return [every[number] for number in numbers]

    def widened(self, place: Place, margins: Sequence[int]) -> Place:
        """Return a place with so many more voxels on each side, along the axes of its region."""
        if not any(margins):
            return place
        axes = []
        for every, own, k in zip(self._axes, place.axes, np.argsort(self.turn.order), strict=True):
            first = int(every.positions.searchsorted(own.positions[0]))
            some = slice(max(0, first - margins[k]), first + len(own.positions) + margins[k])
            axes.append(every.part(some))
        return place._replace(box=tuple(axis.span for axis in axes), axes=axes)

    def need(self, places: Sequence[Place], chosen: Sequence[Channel]) -> int:
        """About how many bytes these take once they are read.

        Too many voxels at once are refused.
        """
        limit, stored = self.reading.max_pixels, _sizes(_joint_box(places))
        shapes = [place.shape for place in places]
        if math.prod(largest := max([stored, *shapes], key=math.prod)) > limit:
            fix = "measure a part with `masks=`" if largest == stored else "use a larger `spacing=`"
            raise ImageError(
                self.image.path,
                f"needs {'×'.join(map(str, largest[::-1]))} voxels at once, past the limit of "
                f"{limit:,}; {fix}, or raise `max_pixels=`.",
            )
        each = sum(self.first.type_of(channel).itemsize + 1 for channel in chosen)
        return each * (math.prod(stored) + voxels_in(places))

    def regions(
        self, volume: int, places: Sequence[Place], chosen: Sequence[Channel]
    ) -> Iterator[Region]:
        """Yield each place's voxels: resampled, kept, in the patient's axes if known."""
        joint = _joint_box(places)
        stored = self._read(volume, joint, chosen)
        objects = self._labelled(volume)[0] if self.source.masks else None
        for number, box, axes in places:
            part = box_at([a.start - b.start for a, b in zip(box, joint, strict=True)], _sizes(box))
            found = [pixels.at(part) for pixels in stored]
            inside = None if objects is None else objects.inside(number, box)
            if self.reading.spacing:
                inside = None if inside is None else resampling.resample_mask(inside, axes)
                found = [
                    resampling.resample(pixels, axes, self._is_whole(volume, channel))
                    for pixels, channel in zip(found, chosen, strict=True)
                ]
            known = [self._known(pixels) for pixels in found]
            found = [self._counted(pixels.within(inside)) for pixels in found]
            extents = [self._extent(pixels, axes) for pixels in found] if number else []
            yield Region(number, [pixels.changed(self.turn.of) for pixels in found], extents, known)

    def _known(self, pixels: Pixels) -> np.ndarray | None:
        valid = pixels.without_nan().valid
        return None if valid is None or valid.all() else self.turn.of(valid)

    def _counted(self, pixels: Pixels) -> Pixels:
        """Return an object's voxels without those that ``keep`` and then ``outliers`` drop."""
        kept = pixels.keeping(self.reading.keep)
        return without_outliers(kept.at(None), self.reading.outliers).at(0)

    def _new_axes(self) -> list[Axis]:
        image, axes = self.image, [Axis(np.arange(length)) for length in self.shape]
        sides = zip(self.turn.order, self.reading.voxel_sides, strict=True)
        if not (wanted := {axis: new for axis, new in sides if new}):
            return axes
        sizes = (image.slice_step or 0, *(image.pixel_size_of(0) or (0, 0)))
        if not all(0 < sizes[axis] < math.inf for axis in wanted):
            reason = "does not say how large its voxels are; leave out `spacing=`."
            raise ChoiceError(image.path, reason)
        if image.grid and image.grid.is_sheared:
            raise ImageError(image.path, "has tilted slices; resample it upright first.")
        # Formats differ in the digits that they keep, and must give the same voxels.
        spacing = [float(str(np.float32(size / 1e3))) for size in sizes]
        longest = max(self.shape[axis] * spacing[axis] / new for axis, new in wanted.items())
        if not 1 < longest <= _LONGEST_SIDE:
            voxel = "×".join(f"{old:.4g}" for old in spacing[::-1] if old)
            fix = "larger" if longest > 1 else "smaller"
            raise ChoiceError(image.path, f"has voxels of {voxel} mm; give a {fix} `spacing=`.")
        is_cubic = self.reading.interpolation == "cubic"
        for axis, new in wanted.items():
            axes[axis] = Axis.of(self.shape[axis], spacing[axis], new, is_cubic)
        return axes

    def _labelled(self, volume: int) -> tuple[VolumeObjects, list[Place]]:
        """The last mask stays, since all times may share it."""
        source, pages = self.source, self.pages[volume].tolist()
        numbers = list(map(source.mask_number, pages))
        if self._objects is None or self._objects[0] != numbers:
            found, places = objects_in(source.mask, pages), []
            for number, corner, size in found.boxes:
                axes = list(map(Axis.near, self._axes, corner, size))
                places.append(Place(number, tuple(axis.span for axis in axes), axes))
            self._objects = numbers, found, places
        return self._objects[1:]

    def _read(self, volume: int, box: Box, chosen: Sequence[Channel]) -> list[Pixels]:
        first, shape = self.first, _sizes(box)
        values = [np.empty(shape, first.type_of(channel)) for channel in chosen]
        valid: dict[int, np.ndarray] = defaultdict(lambda: np.ones(shape, bool))
        for z, index in enumerate(self.pages[volume, box[0]].tolist()):
            page = self.source.page(index)
            if (page.shape, page.dtype) != (first.shape, first.dtype):
                raise ImageError(page.path, "has pages of several sizes or types, so is no volume.")
            for k, pixels in enumerate(page.read_channels(chosen, box[1], box[2])):
                values[k][z] = pixels.values
                if pixels.valid is not None:
                    valid[k][z] = pixels.valid
        return [Pixels(each, valid.get(k)) for k, each in enumerate(values)]

    def _is_whole(self, volume: int, channel: Channel) -> bool:
        """Whether all its values are whole numbers. Converters often store those as floats."""
        if self.first.type_of(channel).kind != "f":
            return True
        if self.reading.normalize:
            return False
        if (volume, channel) not in self._whole:
            slices = (self.image[k].read(channel).counted() for k in self.pages[volume].tolist())
            self._whole[volume, channel] = all((each == np.rint(each)).all() for each in slices)
        return self._whole[volume, channel]

    def _extent(self, pixels: Pixels, axes: Sequence[Axis]) -> np.ndarray:
        counted = pixels.without_nan().mask()
        plane = counted.sum(0)
        profiles = counted.sum((1, 2)), plane.sum(1), plane.sum(0)
        sums = [(n * axis.positions).sum() for n, axis in zip(profiles, axes, strict=True)]
        return np.array([count := plane.sum(), *np.divide(sums, count or np.nan)])


def in_groups(places: Sequence[Place], most: int) -> list[range]:
    """The numbers of places that have about so many voxels together. There is at least one."""
    groups, first, total = [], 0, 0
    for index, place in enumerate(places):
        if index > first and total + voxels_in([place]) > most:
            groups.append(range(first, index))
            first, total = index, 0
        total += voxels_in([place])
    return [*groups, range(first, len(places))]


def _pages(image: Image) -> np.ndarray:
    """Slices run along Z, or else along an axis that has no name. Each other page is a time."""
    axes = image.page_axes or {"P": len(image)}
    if math.prod(axes.values()) != len(image) or (
        image.convention and not image.page_axes and len(image) > 1
    ):
        raise ImageError(image.path, "holds several series, or part of one; save one on its own.")
    depth = next((axis for axis in "ZP" if axes.get(axis, 1) > 1), None)
    if depth is None:
        what = "a time series of 2-D images" if len(image) > 1 else "one slice"
        fix = _PLAIN_STACK if len(image) * image[0].channels > 1 else "leave out `volume=True`"
        if image.convention == "medical" and len(image) == 1:
            fix = "for a DICOM series, give its folder"
        raise ChoiceError(image.path, f"is {what}, not a volume; {fix}.")
    numbers = np.arange(len(image)).reshape(*axes.values())
    return np.moveaxis(numbers, [*axes].index(depth), -1).reshape(-1, axes[depth])


def voxels_in(places: Sequence[Place]) -> int:
    return sum(math.prod(place.shape) for place in places)


def _sizes(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def _joint_box(places: Sequence[Place]) -> Box:
    if not places:
        return box_at((0, 0, 0), (0, 0, 0))
    return tuple(
        slice(min(side.start for side in sides), max(side.stop for side in sides))
        for sides in zip(*(place.box for place in places), strict=True)
    )
