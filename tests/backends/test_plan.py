"""Launch plans for shapes too large to emulate."""

from itertools import product

import numpy as np
import pytest

from gputex.backends.cells import layout
from gputex.backends.cuda.backend import MOST_TILES
from gputex.backends.cuda.plans import labels, pairs, windows
from gputex.backends.cuda.plans.launch import THREADS, Limits
from gputex.backends.sums import KERNEL_SUMS
from gputex.descriptors import formulas
from gputex.descriptors.cooccurrence import DIRECTIONS

EVERY_SUM = pairs.sum_bits(KERNEL_SUMS)
CARDS = [Limits(64 * 1024, 40), Limits(163 * 1024, 108), Limits(227 * 1024, 132)]
SHAPES = [(MOST_TILES, 3, 3), (10**6, 64, 64), (1, 60_000, 60_001), (1, 3, 10**9), (1, 10**9, 3)]
SHAPES += [
    tuple(int(n) + 2 for n in 2 ** np.random.default_rng(k).uniform(0, 12, 3)) for k in range(200)
]


def check(launch, limits):
    assert 0 < launch.blocks < 2**31
    assert 0 < launch.threads[0] * launch.threads[1] <= THREADS
    assert launch.shared_bytes <= limits.shared_bytes


@pytest.mark.parametrize("limits", CARDS)
@pytest.mark.parametrize(
    ("size", "packed"), [(25, 7088), (256, 256), (6561, 13648), (59, 0), (65536, 0)]
)
def test_plans_fit_the_card_and_cover_the_labels(size, packed, limits):
    for shape in SHAPES:
        job = labels.Labelling(shape, 1, size, packed)
        for cut, launch, *_ in (
            labels.labels(job, 1 + (size > 256), limits),
            labels.histogram(job, limits),
        ):
            check(launch, limits)
            down, across = (
                -(-job.labels[0] // cut.patch_rows),
                -(-job.labels[1] // cut.patch_columns),
            )
            assert (
                0
                <= launch.blocks * launch.threads[1] - shape[0] * down * across
                < launch.threads[1]
            )
            assert across == 1 or not packed or cut.patch_columns % labels.STRIP == 0
        if size <= 256:
            check(pairs.cooccurrence(shape, 4, layout(size, False), limits)[1], limits)
            if fused := pairs.haralick(job, DIRECTIONS, EVERY_SUM, limits):
                check(fused[1], limits)


def test_an_objects_patches_cover_its_box_once():
    sizes = np.array([[1, 1], [32, 33], [100, 7]])
    corners, covered = np.array([[0, 0], [5, 9], [1, 60]]), np.zeros((3, 110, 110), int)
    table = labels.patch_table(np.uint64([4, 7, 9]), corners, sizes, sizes.prod(1))
    for unit, _, _, top, left, bottom, right in table:
        covered[unit, top:bottom, left:right] += 1
    assert (covered.max(), covered.sum((1, 2)).tolist()) == (1, sizes.prod(1).tolist())
    assert table[:, 1].tolist() == [4, 7, 7, 9, 9, 9, 9]


def test_a_map_of_256_levels_has_blocks_for_every_processor():
    slide = windows.Slide(2062, 256, 15, 15, 1, 1, 2048, 2048, 4, 0)
    for work in windows.passes(KERNEL_SUMS, layout(256, True), 210, CARDS[-1]):
        assert windows.sliding(slide, work, CARDS[-1])[1].blocks > 2 * CARDS[-1].processors


@pytest.mark.parametrize("limits", CARDS)
@pytest.mark.parametrize("wanted", [KERNEL_SUMS, ["d2"], ["c_squares"], ["s_logs"], ["x_logs"]])
def test_every_pass_of_a_map_is_a_listed_variant_that_fits(wanted, limits):
    for levels, side in product([2, 25, 32, 59, 256], [3, 12, 16, 17, 200, 1024]):
        slide = windows.Slide(2047 + side, levels, side, side, 1, 1, 2048, 2048, 4, 0)
        for work in windows.passes(wanted, layout(levels, True), side * (side - 1), limits):
            assert work.variant in windows.VARIANTS["sliding"]
            check(windows.sliding(slide, work, limits)[1], limits)


def test_a_map_of_32_levels_is_one_pass_on_a_large_card():
    wanted = formulas.steps(formulas.DEFAULT, True).sums
    assert len(windows.passes(wanted, layout(32, True), 210, CARDS[-1])) == 1


@pytest.mark.parametrize("limits", CARDS)
def test_small_tiles_share_blocks_and_are_fused_even_at_256_levels(limits):
    job = labels.Labelling((1000, 64, 64), 0, 256, 256)
    assert labels.labels(job, 1, limits)[1].blocks < 1000
    assert pairs.haralick(job, DIRECTIONS, EVERY_SUM, limits) is not None
    assert pairs.haralick(job._replace(shape=(1, 512, 512)), DIRECTIONS, EVERY_SUM, limits) is None
