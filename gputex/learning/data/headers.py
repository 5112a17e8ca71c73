"""A first look at each training image, in a worker: its shapes, its type and its signature."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from gputex.files.read import Channel, ImageError, Reading
from gputex.files.read.grid import Turn
from gputex.learning.common.signatures import Signature, signature_of
from gputex.pipeline.inputs import Input
from gputex.pipeline.source import Source, open_source
from gputex.pipeline.workers.pool import Failed, Pool
from gputex.pipeline.workers.worker import Worker

_SIGNED_SIDE = 1024
_BYTES_PER_PIXEL = 16


class ImageHeader(NamedTuple):
    shapes: list[tuple[int, ...]]
    """The height and width of each page, or the sides of each volume."""
    scales: list[tuple[float, float]]
    dtype: np.dtype
    is_colour: bool
    signature: Signature | None
    series: str


def read_headers(
    pool: Pool, images: Sequence[Input], reading: Reading, channel: Channel
) -> Iterable[ImageHeader | Failed]:
    """Return the header of each image in turn, with the signature of one of its channels."""
    return pool.each(partial(_header, reading, channel), images, 256) if images else ()


def _header(reading: Reading, channel: Channel, given: Input, worker: Worker) -> ImageHeader:
    source = open_source(given.without_mask(), reading, worker)
    image, signature = source.image, None
    with suppress(ImageError):  # the rows may not need these pixels; if they do, they tell why
        signature = _signature(source, channel, worker)
    if reading.volume:
        count = len(volumes := source.volumes)
        sides = [volumes.whole.shape] * count
        return ImageHeader(sides, [(1, 1)] * count, image[0].dtype, False, signature, image.series)
    shapes, scales = zip(*((page.shape, page.scale) for page in image), strict=True)
    return ImageHeader(
        list(shapes), list(scales), image[0].dtype, image[0].is_colour, signature, image.series
    )


def _signature(source: Source, channel: Channel, worker: Worker) -> Signature | None:
    """Return the signature of the middle of the middle page, in a scan's patient axes."""
    image = source.image
    turn = source.volumes.turn if image.reading.volume else Turn()
    pages_axis = turn.order.index(0)
    page = image[(len(image) - 1) // 2 if pages_axis in turn.flipped else len(image) // 2]
    margins = [max(0, side - _SIGNED_SIDE) // 2 for side in page.shape]
    worker.reserve(source.decoder_bytes() + _BYTES_PER_PIXEL * _SIGNED_SIDE**2)
    pixels = page.read(channel, *(slice(start, start + _SIGNED_SIDE) for start in margins))
    turned = pixels.changed(lambda plane: turn.of(plane[None]).squeeze(pages_axis))
    return signature_of(turned, tuple(np.take((len(image), *page.shape), turn.order).tolist()))
