"""Blocks of any number of axes, against SciPy and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import gputex
from gputex.backends import select, tile_stats
from gputex.backends.block import Block
from gputex.backends.cpu import counting
from gputex.core.slices import read_mirrored


@pytest.mark.parametrize("seed", range(20))
def test_pieces_cover_the_labels_once_and_read_their_own_neighbourhoods(seed):
    rng = np.random.default_rng(seed)
    reach = int(rng.integers(3))
    shape = (
        rng.integers(1, 4),
        *(2 * reach + rng.integers(1, 90 if seed % 2 else 20, 3 - seed % 2)),
    )
    block = Block(rng.integers(0, 256, shape, np.uint8), rng.random(shape) > 0.01)
    inner = (slice(None), *[slice(reach, side - reach) for side in shape[1:]])
    counted = ndimage.minimum_filter(block.mask, 2 * reach + 1, axes=range(1, len(shape)))[inner]
    visits = np.zeros(block.shape(reach), int)
    for piece in block.pieces(reach, int(2 ** rng.uniform(7, 14))):
        visits[piece] += 1
        pixels, valid = block.read(reach, piece)
        assert_array_equal(valid, counted[piece])
        assert pixels.shape[1:] == tuple(side + 2 * reach for side in valid.shape[1:])
    assert (visits == 1).all()
    margins = [(0, 0)] + [(reach, reach)] * (len(shape) - 1)
    assert_array_equal(
        block.bordered(reach, "reflect").pixels, np.pad(block.pixels, margins, "reflect")
    )


def test_the_grey_levels_of_volumes_are_counted(monkeypatch):
    monkeypatch.setattr(counting, "PIECE_BYTES", 300)
    volumes = np.random.default_rng(0).integers(3, 200, (2, 7, 9, 11), np.uint8)
    cpu, block = select("cpu").counting, Block(volumes)
    expected = [np.bincount(volume.ravel(), minlength=256) for volume in volumes]
    assert_array_equal(cpu.histogram(block, gputex.Gray().rule(volumes.dtype)), expected)
    assert_array_equal(
        tile_stats.extent(cpu, block), [volumes.min((1, 2, 3)), volumes.max((1, 2, 3))]
    )


def test_every_mirrored_window_is_that_of_the_padded_line():
    for length in range(1, 7):
        line = np.arange(length)
        padded = np.pad(line, 9, "reflect")
        for start in range(-9, length):
            for stop in range(max(start, 0) + 1, length + 10):
                [found] = read_mirrored(
                    lambda s, line=line: [line[s]], [slice(start, stop)], [length]
                )
                assert_array_equal(found, padded[start + 9 : stop + 9])
