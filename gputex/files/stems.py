"""What the names of images and masks have in common."""

import posixpath
import re

# What annotation and segmentation tools add to an image's name.
_SUFFIX = re.compile(r"(?:(.+?)[-_. ])??(?:cp_masks|masks?|labels?|seg)", re.IGNORECASE)
_REGIONS_SUFFIX = re.compile(r"(?<=.)[-_. ](?:rtstruct|rtss|annotations?)$", re.IGNORECASE)
_MAY_HAVE_SUFFIX = re.compile("mask|label|seg")
# A channel or a modality, such as _dapi or -t1. A number would be part of the image's identity.
_LAST_WORD = re.compile(r"[-_. ]+[^\W\d_][^\W_]*$")


def stem_of(name: str) -> str:
    """A file's name without its folder and its extension, such as ``.ome.tif`` or ``.nii.gz``."""
    stem = posixpath.splitext(posixpath.basename(name))[0]
    return stem[:-4] if (stem.lower().endswith(".ome") or name[-7:].lower() == ".nii.gz") else stem


def served_stem(name: str) -> str | None:
    """The stem of the image that a file is the mask of, if its name says that it is one.

    That of a plain ``mask.png`` is empty.
    """
    if not _MAY_HAVE_SUFFIX.search(name.lower()):  # several times quicker, and true of most names
        return None
    match = _SUFFIX.fullmatch(stem_of(name))
    return match and (stem_of(f"{match[1]}.png") if match[1] else "")


def stems_served_by_regions(name: str) -> set[str]:
    """The stems of the images that a file of regions may be for, which needs no suffix."""
    stem, served = stem_of(name), served_stem(name)
    return {stem, _REGIONS_SUFFIX.sub("", stem) if served is None else served}


def without_last_word(stem: str) -> str:
    """Return ``E34`` for ``E34_dapi``. A stem that ends in a number stays as it is."""
    return _LAST_WORD.sub("", stem)


def channel_under(mask: str, image: str) -> str | None:
    """Return what an image's name adds to that of a mask which it may share, such as ``dapi``."""
    start, stem = served_stem(mask), stem_of(image)
    start = stem_of(mask) if start is None else start
    if not start:
        return stem
    return stem[len(start) :].lstrip("-_. ") if start == without_last_word(stem) != stem else None
