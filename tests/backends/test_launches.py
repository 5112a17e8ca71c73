"""How many steps a warm call takes on a card. Each step of the emulator is about one launch."""

import numpy as np
import pytest

import gputex
from gputex.learning.classify.recipe import RECIPE
from scripts.benchmarks import launches
from tests import samples
from tests.emulator import arrays

TILES = samples.tiles((3, 32, 32))


def steps_of(call):
    call()
    arrays.uploads.clear()
    with arrays.recorded() as steps:
        call()
    return [step for step in steps if step not in arrays.NO_LAUNCH]


@pytest.mark.parametrize(
    ("function", "spec", "expected"),
    [
        (gputex.encode, "oltp", ["labels<PackedTernary<u8>>"]),
        (gputex.histogram, "ulbp", ["histogram<PackedBinary>"]),
        (gputex.features, "ulbpm", ["haralick<PackedBinary>", "formulas"]),
        (gputex.features, "cdtm", ["histogram<PackedTernary<u16>>", "matrix_sums", "formulas"]),
    ],
)
def test_the_main_jobs_take_few_launches(function, spec, expected, emulator):
    tiles = emulator.asarray(TILES)
    assert steps_of(lambda: function(tiles, spec)) == expected
    assert not arrays.uploads


@pytest.mark.parametrize("name", launches.JOBS)
def test_each_job_keeps_to_its_launches(name, emulator):
    job = launches.JOBS[name]
    steps = steps_of(job.prepare(emulator, 64))
    assert len(steps) - steps.count("wait") <= job.most
    assert steps.count("wait") == ("ibsi" in name)


@pytest.mark.parametrize("spec", ["oltp,ulbpm", "clbp"])
def test_objects_take_the_same_steps_however_many_they_are(spec, emulator):
    def steps(regions):
        image = emulator.asarray(samples.tiles(regions.shape))
        return steps_of(lambda: gputex.region_features(image, regions, spec))

    edges = np.arange(8).repeat(np.arange(5, 13))
    assert steps(1 + 8 * edges[:, None] + edges) == steps(np.ones((9, 9), int))


def test_the_default_recipe_shares_its_extent_means_and_medians(emulator):
    tiles = emulator.asarray(TILES)
    steps = steps_of(lambda: gputex.features(tiles, RECIPE))
    assert steps.count("median<u8>") == 2  # 3×3 and 5×5
    assert steps.count("tile_stats<u8>") == 2 + RECIPE.count("clbp")  # each has its own magnitudes
    assert not arrays.uploads


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_tiles_on_the_card_never_wait_for_it(dtype, emulator):
    tiles, mask = emulator.asarray(TILES.astype(dtype)), samples.mask((32, 32))
    spec = "glcm:range=tile,clbp:radius=1,mrelbp:radius=2,ulbpf,cdtm,lbpv,spectrum"
    assert "wait" not in steps_of(lambda: gputex.features(tiles, spec, mask=mask))
