"""Joining the files of a listing that are the channels of one image."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from gputex.files.find import Found
from gputex.files.read import open_image
from gputex.files.stems import channel_under
from gputex.pipeline.workers.pool import Pool
from gputex.pipeline.workers.worker import Worker

Split = Callable[[Found], tuple[Hashable, str] | None]
"""Gives what the files of one image have in common, and a file's channel."""


def joined(images: Iterable[Found], split: Split) -> Iterator[Found]:
    """Yield one image for each set of files that differ only in their channel."""
    groups: dict[Hashable, list[tuple[str, Found]]] = defaultdict(list)
    for image in images:
        key, channel = split(image) or (image, "")
        groups[key, image.mask and image.mask.path].append((channel, image))
    for (channel, first), *others in groups.values():
        files = sorted((c, each.name, each.path) for c, each in [(channel, first), *others])
        if len({c.casefold() for c, *_ in files}) < len(files):
            first = first._replace(problem="has two files for one channel; keep one.")
        series = (*first.series, *(paths for _, each in others for paths in each.series))
        yield first._replace(channels=tuple(files), series=series) if channel else first


def joined_by_mask(images: Iterable[Found], pool: Pool) -> Iterator[Found]:
    """Join the grey files that share a mask, as ``a_dapi`` and ``a_gfp`` share ``a_mask``."""

    def split(image: Found) -> tuple[None, str] | None:
        channel = image.mask and channel_under(image.mask.name, image.name)
        return (None, channel) if channel else None

    images = list(images)
    sharing = list(filter(split, images))
    uses = Counter(image.mask for image in sharing)
    first = next((image for image in sharing if uses[image.mask] > 1), None)
    are_channels = first and pool.one(_is_one_channel, first.path) is True
    yield from joined(images, split) if are_channels else images


def _is_one_channel(path: str, _: Worker) -> bool:
    with open_image(path) as image:
        return image[0].kind != "bands"
