"""Giving each image of a listing its mask, and parting the slices that the names tell apart."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gputex.core.packed import PackedList
from gputex.files.annotations import Annotations
from gputex.files.find import Found
from gputex.files.masks import Mask, Masks
from gputex.files.paths import printable
from gputex.files.read.errors import UnusableError
from gputex.files.read.formats import MEDICAL_EXTENSIONS
from gputex.files.stems import stem_of

_CHANNEL_PLACE = re.compile(r"[-_. ]\0|\0[-_. ]?")


def with_masks(images: Iterable[Found], masks: Masks, annotations: Annotations) -> Iterator[Found]:
    """Return each image with its mask, or with the reason why it has none."""
    paired = PackedList(_with_mask(image, masks, annotations) for image in images)
    first_folder = {i.mask.path: _folder(i) for i in paired if i.mask and i.mask.is_loose}
    contested = {
        image.mask.path
        for image in (paired if first_folder else ())
        if image.mask and first_folder.get(image.mask.path, _folder(image)) != _folder(image)
    }

    def uncontested(image: Found) -> Found:
        if image.mask and image.mask.is_loose and image.mask.path in contested:
            problem = "has no mask of its own; lay out the masks in the same folders as the images."
            return image._replace(problem=image.problem or problem)
        return image

    return map(uncontested, paired)


def whole_or_in_slices(
    image: Found, label_folders: Sequence[Masks], annotations: Annotations, is_volume: bool
) -> list[Found]:
    """Return a series as one image, or as its slices if their masks or columns differ."""
    if not image.series:
        return [image]
    slices, difference = slices_of(image), None
    if any(_has_slice_masks(slices, masks) for masks in label_folders):
        difference = "masks of their own; stack those in one label volume"
    elif annotations.columns:
        mask = image.mask.name if image.mask else None
        own, rows = annotations.of(image.name, mask), [annotations.of(s.name, mask) for s in slices]
        if image.name == slices[0].name and not is_volume:
            own = {}  # its name is a slice's, and so may its row be
        if not all(row.items() <= own.items() for row in rows):
            image = image._replace(name=slices[0].name)  # its columns come from its files' names
            for column in annotations.columns:
                if len({row.get(column) for row in rows}) > 1:
                    difference = f"different values of {column}; give them all one"
    if difference is None:
        return [image]
    if not is_volume:
        return slices
    return [image._replace(problem=f"has slices with {difference}, or leave out `volume=True`.")]


def slices_of(image: Found) -> list[Found]:
    """Return the files of a series, each as an image of its own."""
    home = _home(image)
    alone = image._replace(series=(), fills_folder=False)
    return [
        alone._replace(path=path, name=posixpath.join(home, printable(Path(path).name)))
        for path in dict.fromkeys(image.series[0])
    ]


def _has_slice_masks(slices: list[Found], masks: Masks) -> bool:
    """Whether any slice has a mask. A scan that is named after the first is the whole series'."""
    for number, each in enumerate(slices):
        try:
            mask = masks.own(each.name, each.path)
        except UnusableError:  # it has several
            return True
        if mask and (number or not mask.path.lower().endswith(MEDICAL_EXTENSIONS)):
            return True
    return False


def _with_mask(image: Found, masks: Masks, annotations: Annotations) -> Found:
    try:
        return image._replace(mask=_mask_of(image, masks, annotations))
    except UnusableError as problem:
        return image._replace(mask=None, problem=image.problem or str(problem))


def _mask_of(image: Found, masks: Masks, annotations: Annotations) -> Mask:
    if image.channels and (split := annotations.split_channel(image.name)):
        shared = stem_of(f"{_CHANNEL_PLACE.sub('', split[0])}.png")
        return masks.find([(name, path) for _, name, path in image.channels], shared)
    if not image.series:
        return masks.find([(image.name, image.path)])
    home, path = _home(image), Path(image.path)
    file = posixpath.join(home, printable(path.name)), image.path
    folder = f"{home or printable(path.parent.name)}.dcm", str(path.parent)
    try:
        return masks.find([folder, file] if image.fills_folder else [file, folder])
    except UnusableError:
        if image.fills_folder and (mask := masks.only_one_in(str(path.parent))):
            return mask
        raise


def _home(series: Found) -> str:
    """Return the name of a series' folder. The series is named by that, or by its first file."""
    is_file = series.name.endswith(printable(Path(series.path).name))
    return posixpath.dirname(series.name) if is_file else series.name


def _folder(image: Found) -> str:
    return os.path.dirname(image.path)  # noqa: PTH120
