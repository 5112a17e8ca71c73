"""Joining the files of a listing that are the channels of one image."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

from gputex.files.find import Found
from gputex.files.read import open_image
from gputex.files.stems import channel_under, served_stem
from gputex.pipeline.workers.pool import Pool
from gputex.pipeline.workers.worker import Worker

Split = Callable[[Found], tuple[Hashable, str] | None]
"""Gives what the files of one image have in common, and a file's channel."""
Columns = Callable[[Found], Mapping[str, str]]
"""Gives what the names, the manifest and the metadata say of a file."""


def joined(images: Iterable[Found], split: Split, columns: Columns | None) -> Iterator[Found]:
    """Yield one image for each set of files that differ only in their channel.

    ``columns`` is given if they become one row, which can have only one label and group.
    """
    groups: dict[Hashable, list[tuple[str, Found]]] = defaultdict(list)
    for image in images:
        key, channel = split(image) or (image, "")
        groups[key, image.mask and image.mask.path].append((channel, image))
    for group in groups.values():
        (channel, first), members = group[0], [each for _, each in group]
        if not channel:
            yield first
            continue
        files = sorted((c, each.name, each.path) for c, each in group)
        if columns:
            first = _named_with_roles(members, columns)
        if len({c.casefold() for c, *_ in files}) < len(files):
            first = first._replace(problem="has two files for one channel; keep one.")
        series = tuple(paths for each in members for paths in each.series)
        yield first._replace(channels=tuple(files), series=series)


def _named_with_roles(files: list[Found], columns: Columns) -> Found:
    """Return the first file that has the most columns, with a problem if another disagrees."""
    rows = list(map(columns, files))
    fullest = files[rows.index(max(rows, key=len))]
    for role in ("label", "group"):
        if len({row[role] for row in rows if role in row}) > 1:
            return fullest._replace(problem=f"has channels whose files differ in their {role}.")
    return fullest


def joined_by_mask(
    images: Iterable[Found], columns: Columns, pool: Pool, are_listed: bool
) -> Iterator[Found]:
    """Join the grey files that share a mask, as ``a_dapi`` and ``a_gfp`` share ``a_mask``.

    If the masks ``are_listed`` in a manifest, a plain ``mask`` joins only its own folder's files.
    """

    def split(image: Found) -> tuple[None, str] | None:
        if image.mask is None:
            return None
        is_apart = are_listed and posixpath.dirname(image.mask.name) != posixpath.dirname(
            image.name
        )
        if is_apart and served_stem(image.mask.name) == "":
            return None
        channel = channel_under(image.mask.name, image.name)
        return (None, channel) if channel else None

    images = list(images)
    sharing = list(filter(split, images))
    uses = Counter(image.mask for image in sharing)
    first = next((image for image in sharing if uses[image.mask] > 1), None)
    are_channels = first and pool.one(_is_one_channel, first.path) is True
    yield from joined(images, split, columns) if are_channels else images


def _is_one_channel(path: str, _: Worker) -> bool:
    with open_image(path) as image:
        return image[0].kind != "bands"
