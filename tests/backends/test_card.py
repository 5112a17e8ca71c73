"""What only a real card can show."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputex
from gputex.backends import gpu_problem
from tests import needs, samples
from tests.samples import assert_close

pytestmark = pytest.mark.skipif(gpu_problem() is not None, reason="needs a GPU")
TILES = samples.tiles((8, 64, 64))


@pytest.fixture
def real():
    import cupy

    yield cupy
    cupy.get_default_memory_pool().set_limit(0)
    cupy.get_default_memory_pool().free_all_blocks()


def require_free(cupy, gibibytes):
    if cupy.cuda.runtime.memGetInfo()[0] < gibibytes * 2**30:
        pytest.skip(f"needs {gibibytes} GiB of free GPU memory")


@pytest.mark.huge
def test_a_million_tiles_and_more_than_2_to_the_31_pixels(real):
    require_free(real, 12)
    stack = real.tile(real.asarray(TILES), (2**17 + 1, 1, 1))
    for function, spec in [
        (gputex.encode, "oltp"),
        (gputex.histogram, "ulbp"),
        (gputex.features, "ulbpm"),
    ]:
        found, expected = function(stack, spec), function(TILES, spec, device="cpu")
        for start in (0, 2**19, 2**20):
            assert_close(found[start : start + 8].get(), expected)
        del found


@pytest.mark.huge
def test_one_image_with_counts_past_32_bits(real):
    require_free(real, 12)
    side = 66_000
    image = real.zeros((side, side), np.uint8)
    assert gputex.histogram(image, "riu2").get()[8] == (side - 2) ** 2
    assert gputex.cooccurrence(image, "gray", offsets=[(0, 1)]).get()[0, 0, 0] == 2 * side * (
        side - 1
    )
    image[-64:, -64:] = real.asarray(TILES[0])
    assert_array_equal(
        gputex.encode(image, "oltp")[-62:, -62:].get(), gputex.encode(TILES[0], "oltp")
    )


@pytest.mark.huge
def test_a_host_stack_larger_than_a_small_memory_pool(real):
    stack = np.tile(TILES, (2**13, 1, 1))
    real.get_default_memory_pool().free_all_blocks()
    real.get_default_memory_pool().set_limit(
        real.get_default_memory_pool().used_bytes() + stack.nbytes // 4
    )
    found = gputex.features(stack, device="cuda").reshape(-1, 8, 38)
    assert_close(found, np.broadcast_to(gputex.features(TILES, device="cpu"), found.shape))


@pytest.mark.huge
def test_the_first_call_of_a_process_may_use_many_lanes():
    job = "gputex.features(numpy.zeros((2**15, 64, 64), 'u1'), 'lbp', device='cuda', threads=8)"
    subprocess.run([sys.executable, "-c", f"import gputex, numpy; {job}"], check=True)


def test_more_than_16_neighbours_are_sorted(real):
    needs.sorting(real)
    queries, known = np.random.default_rng(0).uniform(1, 50, (2, 40, 6))
    found, expected = (
        gputex.NearestNeighbors(20, device=device).fit(known, np.arange(40)).kneighbors(queries)
        for device in ("cuda", "cpu")
    )
    assert_close(found[0], expected[0])
    assert_array_equal(found[1], expected[1])


def test_pytorch_tensors_in_and_out():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    with torch.cuda.stream(torch.cuda.Stream()):
        tiles = torch.from_numpy(TILES).cuda().float().requires_grad_()
        found = gputex.features(tiles, mask=torch.ones(64, 64, dtype=torch.bool, device="cuda"))
        assert isinstance(found, torch.Tensor)
        assert found.is_cuda
        assert_close(found.cpu().numpy(), gputex.features(TILES, device="cpu"))
