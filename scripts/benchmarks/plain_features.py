"""Each feature, or some of its columns, in plain array operations on ``(n, H, W)`` uint8 stacks."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputex.backends.cells import pair_slices
from gputex.core.arrays import Array, namespace
from gputex.descriptors import IBSI
from gputex.descriptors.cooccurrence import DIRECTIONS
from gputex.patterns.circle import UNIT
from scripts.benchmarks import plain

LEVELS = 32
HARALICK_COLUMNS = [0, 3, 5]
"""ASM, contrast and entropy."""
IBSI_COLUMNS = [
    IBSI().columns.index(name)
    for name in (
        *("firstorder_mean", "glcm_asm", "glrlm_short_run_emphasis", "glszm_small_zone_emphasis"),
        *("gldzm_small_distance_emphasis", "ngtdm_coarseness", "ngldm_low_dependence_emphasis"),
    )
]


class Version(NamedTuple):
    spec: str
    compute: Callable[[Array], Array]
    columns: list[int] | slice = np.s_[:]
    """Which of gputex's columns it gives."""


def shares(labels: Array, bins: int) -> Array:
    return plain.histogram(labels, bins) / math.prod(labels.shape[-2:])


def binned(tiles: Array) -> Array:
    return tiles // (256 // LEVELS)


def tile_mean(values: Array) -> Array:
    return values.mean((1, 2), keepdims=True)


def joint_shares(first: list[Array], second: list[Array], is_bright: Array) -> Array:
    """Return the joint histogram of two rings of 8 truth values and a centre."""
    return shares(
        (plain.uniform_ones(first) * 10 + plain.uniform_ones(second)) * 2 + is_bright, 200
    )


def clbp(tiles: Array) -> Array:
    gaps = plain.differences(tiles, 8, 1)
    size = sum(tile_mean(abs(gap)) for gap in gaps) / 8
    is_bright = plain.shifted(tiles, 1) >= tile_mean(tiles)
    return joint_shares([gap >= 0 for gap in gaps], [abs(gap) >= size for gap in gaps], is_bright)


def mrelbp(tiles: Array) -> Array:
    """Return the histogram at radius 2, where one 3×3 median serves both rings and the centre."""
    medians = plain.median(tiles, 3)
    ring, centre = plain.circle(medians, 8, 2), plain.shifted(medians, 2)
    mean, inner = sum(point.astype(np.int64) for point in ring) / 8, UNIT * centre.astype(np.int32)
    is_bright = centre >= tile_mean(medians)
    return joint_shares([p >= mean for p in ring], [p >= inner for p in ring], is_bright)


def ulbpf(tiles: Array) -> Array:
    """Return the power at frequency 0 of each length of arc."""
    xp, gaps = namespace(tiles), plain.differences(tiles, 8, 1)
    codes = sum((gap >= 0).view(np.uint8) << k for k, gap in enumerate(gaps))
    arcs = [
        [sum(1 << (start + k) % 8 for k in range(length)) for start in range(8)]
        for length in range(1, 8)
    ]
    return xp.sqrt(shares(codes, 256)[:, xp.asarray(arcs)]).sum(-1) ** 2 / 8


def black_white_symmetry(tiles: Array) -> Array:
    spectrum = shares(plain.ternary(tiles, "ts", 0), 6561)
    return 100 * (1 - abs(spectrum[:, :3280] - spectrum[:, 3281:]).sum(1, keepdims=True))


def cdtm(tiles: Array) -> Array:
    ring, centre, matrices = plain.neighbours(tiles), plain.shifted(tiles, 1), []
    for turn in range(0, 8, 2):
        turned = ring[turn:] + ring[:turn]
        cross, diagonal = (plain.ternary_codes(turned[k::2], centre, 0) for k in (1, 0))
        matrices.append(plain.histogram(81 * cross + diagonal, 81**2).reshape(-1, 81, 81))
    return plain.matrix_features(namespace(tiles).stack(matrices, axis=1))


def firstorder(tiles: Array) -> Array:
    """Return the mean, the variance and the entropy of the levels."""
    xp, histogram = namespace(tiles), shares(binned(tiles), LEVELS)
    entropy = -(histogram * xp.log2(xp.maximum(histogram, 1e-300))).sum(1)
    return xp.stack([tiles.mean((1, 2)), tiles.var((1, 2)), entropy], axis=1)


def emphases(sizes: Array) -> Array:
    """Return the small and the large emphasis of the sizes other than 0 in each tile."""
    xp, squares, is_set = namespace(sizes), sizes.astype(float) ** 2, sizes > 0
    terms = is_set / xp.maximum(squares, 1), squares
    return xp.stack([term.sum((1, 2)) / is_set.sum((1, 2)) for term in terms], axis=1)


def glrlm(tiles: Array) -> Array:
    """Each pass lengthens the runs by a pixel, until none grows."""
    xp, levels, found = namespace(tiles), binned(tiles), []
    for offset in DIRECTIONS:
        here, there = pair_slices(levels.shape[-2:], offset)
        goes_on, lengths = levels[here] == levels[there], xp.ones(levels.shape, np.int32)
        while ((grown := 1 + goes_on * lengths[there]) != lengths[here]).any():
            lengths[here] = grown
        lengths[there] = lengths[there] * ~goes_on  # only a run's first pixel counts
        found.append(emphases(lengths))
    return sum(found) / len(found)


def zones(tiles: Array) -> Array:
    """Return, for each pixel, the least flat index in its zone. Neighbours pass theirs on."""
    xp, levels = namespace(tiles), binned(tiles)
    least = xp.arange(levels.size, dtype=np.int32).reshape(levels.shape)
    while True:
        before = least.copy()
        for offset in DIRECTIONS:
            for here, there in itertools.permutations(pair_slices(levels.shape[-2:], offset)):
                lower = xp.minimum(least[here], least[there])
                least[here] = xp.where(levels[here] == levels[there], lower, least[here])
        least = least.ravel()[least]
        if (least == before).all():
            return least


def glszm(zone_of: Array) -> Array:
    areas = namespace(zone_of).zeros(zone_of.size, np.int32)
    np.add.at(areas, zone_of.ravel(), 1)
    return emphases(areas.reshape(zone_of.shape))


def gldzm(zone_of: Array) -> Array:
    xp, (_, height, width) = namespace(zone_of), zone_of.shape
    y, x = xp.arange(height, dtype=np.int32)[:, None], xp.arange(width, dtype=np.int32)
    depths = xp.minimum(xp.minimum(y + 1, height - y), xp.minimum(x + 1, width - x))
    least = xp.full(zone_of.size, height, np.int32)
    np.minimum.at(least, zone_of.ravel(), xp.tile(depths.ravel(), len(zone_of)))
    return emphases((least * (zone_of.ravel() == xp.arange(zone_of.size))).reshape(zone_of.shape))


def padded_neighbours(levels: Array) -> list[Array]:
    """Return the 8 neighbours of every pixel, with 0 for those outside the tile."""
    return plain.neighbours(namespace(levels).pad(levels, ((0, 0), (1, 1), (1, 1))))


def ngldm(tiles: Array) -> Array:
    levels = binned(tiles) + 1
    equal = sum((each == levels).view(np.uint8) for each in padded_neighbours(levels))
    return emphases(equal + 1)


def coarseness(tiles: Array) -> Array:
    xp, levels = namespace(tiles), binned(tiles).astype(np.int32) + 1
    ring = padded_neighbours(levels)
    gaps = abs(levels - sum(ring) / sum((each > 0).view(np.uint8) for each in ring))
    share_of_own_level = shares(levels, LEVELS + 1)[xp.arange(len(tiles))[:, None, None], levels]
    total = (share_of_own_level * gaps).sum((1, 2))
    return xp.where(total > 0, 1 / total, 1e6)[:, None]


def ibsi(tiles: Array) -> Array:
    """Return the columns that ``IBSI_COLUMNS`` names."""
    zone_of = zones(tiles)
    families = [firstorder(tiles), plain.haralick(binned(tiles), LEVELS), glrlm(tiles)]
    families += [glszm(zone_of), gldzm(zone_of), coarseness(tiles), ngldm(tiles)]
    return namespace(tiles).stack([family[:, 0] for family in families], axis=1)


def haralick_of(spec: str, labelling: Callable[[Array], Array], levels: int) -> Version:
    return Version(spec, lambda tiles: plain.haralick(labelling(tiles), levels), HARALICK_COLUMNS)


_VERSIONS = [
    Version("lbp", lambda tiles: shares(plain.binary(tiles, "lbp"), 256)),
    Version("ulbp", lambda tiles: shares(plain.ulbp(tiles), 59)),
    Version("riu2", lambda tiles: shares(plain.binary(tiles, "riu2"), 10)),
    Version("oltp", lambda tiles: shares(plain.oltp(tiles), 25)),
    Version("ltp:threshold=5", lambda tiles: shares(plain.ternary(tiles, "ltp", 4), 46)),
    Version("ts", lambda tiles: shares(plain.ternary(tiles, "ts", 0), 6561)),
    Version("gray", lambda tiles: shares(tiles, 256)),
    Version("clbp:points=8:radius=1", clbp),
    Version("mrelbp:radius=2", mrelbp),
    Version("lbpv", lambda tiles: plain.lbpv(tiles, 8, 1)),
    Version("ulbpf", ulbpf, np.s_[:35:5]),
    Version("spectrum", black_white_symmetry, [0]),
    Version("cdtm", cdtm, HARALICK_COLUMNS),
    haralick_of("ulbpm", plain.ulbp, 59),
    haralick_of("oltpm", plain.oltp, 25),
    haralick_of(f"glcm:levels={LEVELS}", binned, LEVELS),
    Version(f"firstorder:levels={LEVELS}", firstorder, [0, 1, 35]),
    Version(f"glrlm:levels={LEVELS}", glrlm, [0, 1]),
    Version(f"ngldm:levels={LEVELS}", ngldm, [0, 1]),
    Version(f"ngtdm:levels={LEVELS}", coarseness, [0]),
    Version(f"glszm:levels={LEVELS}", lambda tiles: glszm(zones(tiles)), [0, 1]),
    Version(f"gldzm:levels={LEVELS}", lambda tiles: gldzm(zones(tiles)), [0, 1]),
    Version(f"ibsi:levels={LEVELS}", ibsi, IBSI_COLUMNS),
]
VERSIONS = {version.spec.partition(":")[0]: version for version in _VERSIONS}
"""By the feature's name."""
