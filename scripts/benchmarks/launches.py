"""The jobs whose launches are bounded, and how a call's launches are counted on a card."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import gputex
from gputex.backends.cuda import card
from scripts.benchmarks import inputs
from scripts.benchmarks.rows import Call


class Job(NamedTuple):
    prepare: Callable[[Any, int], Call]
    """Takes CuPy and the side of an image, and gives the call."""
    most: int


def _tiles(spec: str, cupy: Any, side: int) -> Call:
    return partial(gputex.features, cupy.asarray(inputs.textures(side // 32, 32)), spec)


def _volumes(spec: str, cupy: Any, side: int) -> Call:
    volumes = inputs.textures(side // 8, 16).reshape(-1, 4, 16, 16).astype(np.int16)
    return partial(gputex.features, cupy.asarray(volumes), spec, ndim=3)


def _map(spec: str, cupy: Any, side: int) -> Call:
    return partial(gputex.feature_map, cupy.asarray(inputs.textures(1, side // 2)[0]), spec)


def _objects(spec: str, cupy: Any, side: int) -> Call:
    image = cupy.asarray(inputs.textures(1, side)[0])
    return partial(gputex.region_features, image, inputs.cells(side), spec)


JOBS = {
    "default features": Job(partial(_tiles, "oltp,ulbpm"), 4),
    "clbp": Job(partial(_tiles, "clbp"), 12),
    "mrelbp": Job(partial(_tiles, "mrelbp"), 16),
    "cdtm": Job(partial(_tiles, "cdtm"), 8),
    "ibsi, volumes": Job(partial(_volumes, "ibsi:width=25"), 12),
    "glcm, a piece of a map": Job(partial(_map, "glcm"), 12),
    "default features, objects": Job(partial(_objects, "oltp,ulbpm"), 20),
    "clbp, objects": Job(partial(_objects, "clbp"), 20),
    "ibsi, objects": Job(partial(_objects, "ibsi:width=25"), 12),
}


def count(call: Call) -> int:
    """The launches of our own kernels. CuPy offers no way to count its copies and comparisons."""
    with mock.patch.object(card, "_queue", wraps=card._queue) as queue:
        call()
    return queue.call_count
