"""How units of unlike sizes are batched and shared out for the families' kernels."""

import numpy as np
import pytest

import gputex
from gputex.backends.cuda.plans import families as plan
from gputex.backends.cuda.plans.launch import Limits

REQUESTS = tuple(part.request for part in gputex.IBSI().parts)
CARD = Limits(shared_bytes=2**16, processors=132)
BUDGET = 5 * 2**30


def own_bytes(sides, levels):
    """Return the size of the counts of a unit that is alone."""
    bounds = plan.Bounds(levels, int(np.prod(sides)), int(max(sides)), int(min(sides)))
    return plan.lay_out(REQUESTS, len(sides), bounds)[0].nbytes


@pytest.mark.parametrize(
    ("usual", "odd", "odd_levels"),
    [
        pytest.param((24, 24), (4096, 4096), 16, id="voxels"),
        pytest.param((24, 24), (1, 100_000), 16, id="longest side"),
        pytest.param((1, 1, 900), (200, 200, 200), 16, id="thickness"),
        pytest.param((24, 24), (24, 24), 1000, id="levels"),
    ],
)
def test_one_odd_unit_does_not_size_the_matrices_of_the_rest(usual, odd, odd_levels):
    sides, levels = np.tile(usual, (16_385, 1)), np.full(16_385, 16)
    sides[5000], levels[5000] = odd, odd_levels
    batches = plan.batches(REQUESTS, sides, levels, BUDGET)
    assert len(batches) == 2
    taken = sum(len(batch.units) * batch.layout.nbytes for batch in batches)
    assert taken == 16_384 * own_bytes(usual, 16) + own_bytes(odd, odd_levels)


def test_cells_of_ordinary_variety_are_one_batch():
    random = np.random.default_rng(0)
    sides, levels = random.integers(12, 31, (16_384, 2)), random.integers(8, 12, 16_384)
    assert len(plan.batches(REQUESTS, sides, levels, BUDGET)) == 1


@pytest.mark.parametrize("ndim", [2, 3])
def test_any_mix_of_units_fits_its_batches_with_little_waste(ndim):
    random = np.random.default_rng(ndim)
    sides = (2 ** random.uniform(0, 18 / ndim, (5000, ndim))).astype(int)
    levels = (2 ** random.uniform(0, 8, 5000)).astype(int)
    batches = plan.batches(REQUESTS, sides, levels, BUDGET)
    assert sorted(np.concatenate([batch.units for batch in batches])) == list(range(5000))
    assert len(batches) <= 12
    for units, layout, sizes in batches:
        assert layout.levels >= levels[units].max()
        assert sizes["distances"].columns >= (sides[units].min(1).max() + 1) // 2
        voxels = sides[units].prod(1).max()
        for matrix, greatest in ((sizes["runs"], sides[units].max()), (sizes["zones"], voxels)):
            assert matrix.columns >= greatest or matrix.capacity >= voxels // (matrix.columns + 1)
    needed = sum(map(own_bytes, sides, levels.tolist()))
    assert sum(len(units) * layout.nbytes for units, layout, _ in batches) < 5 * needed


def test_matrices_too_large_to_index_are_refused():
    requests = (REQUESTS[2]._replace(distances=tuple(range(1, 200))),)
    with pytest.raises(MemoryError, match=r"^a GPU takes up to 8 GB of matrices for one region$"):
        plan.batches(requests, np.array([[9, 9, 9]]), np.array([1024]), BUDGET)


def test_only_large_units_are_shared_among_blocks():
    shares = plan.shares(np.array([500, 64**3, 700]), CARD)
    units, parts = shares.table[:, 0], shares.table[:, 1]
    assert shares.shared_units == 1
    assert CARD.processors / 2 < shares.sharing_blocks <= 3 * CARD.processors
    assert units.tolist() == [1] * shares.sharing_blocks + [0, 2]
    assert parts.tolist() == [*range(shares.sharing_blocks), 0, 0]
    assert len(list(plan.shares(np.full(4000, 64**3), CARD).launches(2))) == 1
