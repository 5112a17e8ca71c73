"""The masks that lie among the images of class folders, when no option asks for masks."""

import os
from collections import defaultdict
from dataclasses import replace

from gputex.core.some import Some
from gputex.files.find import Found, find_images
from gputex.files.paths import PathLike
from gputex.files.stems import served_stem, stem_of, without_last_word
from gputex.pipeline.listing import Listing, list_images
from gputex.pipeline.options import Options
from gputex.pipeline.workers.pool import Pool


def list_without_masks(folder: PathLike, options: Options, pool: Pool) -> Listing:
    """Return the listing of a folder, in which each mask beside its image is passed over."""
    masks = _masks_beside_images(folder)
    listing = list_images(folder, options, pool, known_masks={mask.path for mask in masks})
    if not masks:
        return listing
    warning = (
        "What is named like the mask of an image beside it was passed over: "
        f"{Some(mask.name for mask in masks).of('file')}. To use masks, give `masks=` their "
        "folder; if these are images, list all the images in a `manifest=`."
    )
    return replace(listing, warnings=(warning, *listing.warnings))


def _masks_beside_images(folder: PathLike) -> list[Found]:
    """Return the files that ``masks=`` would pair with an image in their own folder."""
    like_masks: dict[str, list[Found]] = defaultdict(list)
    image_stems: dict[str, set[str]] = defaultdict(set)
    for file in find_images([folder]):
        home = os.path.dirname(file.path)  # noqa: PTH120
        if served_stem(file.name) is not None:
            like_masks[home].append(file)
            continue
        stem = stem_of(file.name)
        image_stems[home] |= {stem, without_last_word(stem), ""}  # a plain "mask" serves any
        if file.is_dicom:  # a series may be named by its folder
            above, name = os.path.split(home)
            image_stems[above].add(name)
    masks = []
    for home, files in like_masks.items():
        served = {served_stem(file.name) for file in files}
        # A file that has a mask of its own is an image.
        owners = {stem_of(file.name) for file in files} & served
        stems = image_stems[home] | owners
        masks += [
            file
            for file in files
            if served_stem(file.name) in stems and stem_of(file.name) not in owners
        ]
    return masks
