"""The names of the regions in a run's masks, and which of them each image is measured in."""

import zlib
from collections.abc import Sequence

from gputex.core.packed import PackedList
from gputex.core.some import Some
from gputex.files.annotations import Annotations
from gputex.files.paths import printable
from gputex.files.read import formats
from gputex.files.read.errors import UnusableError
from gputex.files.read.regions import region_names
from gputex.files.read.regions.names import KINDS, RegionNames, in_place_of, parse_names
from gputex.pipeline.inputs import Input
from gputex.pipeline.workers.pool import Failed, Pool
from gputex.pipeline.workers.worker import Worker


def with_regions(
    images: Sequence[Input], roi: tuple[str, ...], annotations: Annotations, pool: Pool
) -> tuple[Sequence[Input], list[str]]:
    """Tell the annotations the regions' names, and return the images with their choice of them.

    Also return warnings. A name that no mask has is refused, and an image whose mask has none of
    the names gets that as its problem.
    """
    masks = dict.fromkeys(image.mask for image in images if image.mask)
    paths = list(filter(formats.region_format, masks))
    if not (paths or roi or annotations.needs_regions):
        return images, []
    with pool:
        files = dict(zip(paths, pool.each(_names_in, paths, 8), strict=True))
    if not any(image.is_unreachable for image in images):  # whose rows are kept, with their names
        _check_choice(images, files, roi, annotations.needs_regions)
    lacking = {name: Some() for name in roi}
    chosen: dict[str, RegionNames] = {}

    def settled(image: Input) -> Input:
        if image.problem or not (image.mask and image.mask_name):
            return image
        names, its_mask = files.get(image.mask), f"its mask {printable(image.mask)}"
        if isinstance(names, Failed):
            return image._replace(problem=f"{its_mask} {names.reason}")
        if names is None:
            problem = f"{its_mask} has no named regions for `roi=`; only {KINDS} do."
            return image._replace(problem=problem) if roi else image
        listed = annotations.listed_regions(image.name, image.mask_name)
        wanted = roi or tuple(name for cell in listed for name in _in_cell(cell, names))
        try:
            own = names.chosen(wanted)
        except UnusableError as error:
            return image._replace(problem=f"{its_mask} {error}")
        chosen[image.mask_name] = own.joined(chosen.get(image.mask_name, own))
        for name in wanted:
            if not names.spellings(name):
                lacking.setdefault(name, Some()).add(image.name)
        mark = f"+{zlib.crc32(repr(wanted).encode()):x}" if listed else ""
        return image._replace(roi=wanted, stamp=image.stamp + mark)

    settled_images = PackedList(map(settled, images))
    annotations.name_regions(chosen)
    return settled_images, [
        f"There is no region {name} for {some.of('image')}."
        for name, some in lacking.items()
        if some
    ]


def _names_in(path: str, _: Worker) -> RegionNames:
    return RegionNames.of(region_names(path) or {})


def _in_cell(cell: str, names: RegionNames) -> Sequence[str]:
    """Return the names in a manifest's cell: one, which may hold commas, or several."""
    return [cell] if names.spellings(cell) else parse_names(cell)


def _check_choice(
    images: Sequence[Input],
    files: dict[str, RegionNames | Failed],
    roi: Sequence[str],
    needs_regions: bool,
) -> None:
    """Refuse options that ask for regions, if no mask has those."""
    known = [names for names in files.values() if not isinstance(names, Failed)]
    if known:
        if unknown := [name for name in roi if not any(each.spellings(name) for each in known)]:
            every = (name for each in known for name in each.names)
            raise ValueError(f"no mask has a region named {in_place_of(unknown, every)}")
    elif roi or needs_regions:
        for path, failure in files.items():
            assert isinstance(failure, Failed)
            raise ValueError(f"{printable(path)} {failure.reason}")
        if any(image.mask for image in images):
            raise ValueError(f"the masks have no named regions, and so no roi; only {KINDS} do.")
