"""Choosing a device, where results end up, streaming, and running out of memory."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputex
from gputex import compat
from gputex.backends import gpu_problem, select
from gputex.backends.cuda import backend, card, probe, transfer
from gputex.backends.cuda.plans import families as family_plan
from gputex.descriptors import parse_features
from gputex.texture.stack import Stack
from tests import samples
from tests.emulator import arrays, kernels
from tests.samples import assert_close

TILES = samples.tiles((23, 20, 24))


def test_device_arrays_stay_on_the_device(cupy):
    tiles, mask = cupy.asarray(TILES), samples.mask((20, 24))
    regions = cupy.asarray(np.arange(480).reshape(20, 24) // 160)
    for call in [
        lambda t, **o: gputex.encode(t[::2, :, 1:], "oltp", border="reflect", **o),
        lambda t, **o: gputex.features(t, "oltp,ulbpm,cdtm,spectrum,ulbpf", mask=mask, **o),
        lambda t, **o: gputex.cooccurrence(t[:3], "riu2", channel_axis=0, **o),
        lambda t, **o: gputex.histogram(t[:0], "riu2", **o),
        lambda t, **o: gputex.feature_map(t[0], window=5, **o),
        lambda t, **o: gputex.region_features(t[0], regions, **o).values,
        lambda t, **o: gputex.g_statistic(t[0], TILES[1], **o),
    ]:
        for device in ("auto", "cpu"):
            result = call(tiles, device=device)
            assert isinstance(result, cupy.ndarray)
            assert_close(result.get(), call(TILES, device="cpu"))


def test_large_tiles_are_summed_up_in_patches(cupy):
    stack, mask = samples.tiles((2, 260, 256), "float32"), samples.mask((260, 256))
    for spec, kept in [("gray:range=tile", None), ("gray:range=tile,clbp:radius=1", mask)]:
        found = gputex.features(cupy.asarray(stack), spec, mask=kept).get()
        assert_close(found, gputex.features(stack, spec, mask=kept, device="cpu"))


def test_marginals_keep_small_fractions(cupy):
    matrix = np.array([[1, 0], [1e-20, 0]])[:, :, None, None]
    variance = compat.graycoprops(cupy.asarray(matrix), "variance").get()
    assert variance[0, 0] == pytest.approx(1e-20, abs=0)


@pytest.mark.parametrize("buffer_bytes", [100, 2000])
def test_host_stacks_stream_through_small_buffers(buffer_bytes, cupy, monkeypatch):
    monkeypatch.setattr(transfer, "DIRECT_BYTES", 0)
    monkeypatch.setattr(transfer, "BUFFER_BYTES", buffer_bytes)
    monkeypatch.setattr(backend, "BUFFER_BYTES", buffer_bytes)
    mask = samples.mask(TILES.shape)
    for tiles, kept in [(TILES, None), (TILES.astype(">u2")[:, ::-1], mask), (TILES[0], mask[0])]:
        expected = gputex.encode(tiles, "oltp", mask=kept, device="cpu")
        assert_array_equal(gputex.encode(tiles, "oltp", mask=kept, device="cuda"), expected)


def test_calls_from_several_threads_on_their_own_streams(cupy):
    def work(seed):
        tiles = samples.tiles((5, 30, 30), seed=seed)
        with cupy.cuda.Stream(non_blocking=True):
            found = gputex.features(cupy.asarray(tiles)).get()
        assert_close(found, gputex.features(tiles, device="cpu"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


def test_batches_shrink_when_the_card_is_full(emulator):
    expected = gputex.features(TILES, "riu2", device="cuda")
    arrays.memory["largest"] = 3 * TILES[0].nbytes
    assert_array_equal(gputex.features(TILES, "riu2", device="cuda"), expected)
    arrays.memory["largest"] = 100
    with pytest.raises(MemoryError, match=r"too little free memory.*auto or cpu"):
        gputex.features(TILES, "riu2", device="cuda")


@pytest.mark.parametrize("refusals", [1, 2])
def test_batches_are_whole_again_after_the_card_was_full(refusals, emulator, monkeypatch):
    def launches():
        batches.clear()
        assert_array_equal(gputex.histogram(stack, "riu2", device="cuda", threads=8), expected)
        return len(batches)

    stack, batches, launch = np.tile(TILES[:16], (20, 1, 1)), [], card.Card.launch
    expected = gputex.histogram(stack, "riu2", device="cpu")
    monkeypatch.setattr(backend, "BUFFER_BYTES", stack[:16].nbytes)
    monkeypatch.setattr(card.Card, "launch", lambda *args: batches.append(launch(*args)))
    assert launches() == 20
    arrays.memory["refusals"] = refusals
    assert 20 <= launches() <= 19 + 2**refusals


def test_a_tile_that_other_lanes_crowd_out_is_tried_alone(emulator, monkeypatch):
    expected = gputex.histogram(TILES, "riu2", device="cuda")
    monkeypatch.setattr(backend, "BUFFER_BYTES", TILES[0].nbytes)
    arrays.memory["refusals"] = 3
    assert_array_equal(gputex.histogram(TILES, "riu2", device="cuda"), expected)


def test_lanes_are_not_the_first_to_touch_cupyx(emulator, monkeypatch):
    monkeypatch.setattr(card, "_cards", {})
    monkeypatch.setattr(transfer, "DIRECT_BYTES", 0)
    monkeypatch.setattr(backend, "BUFFER_BYTES", 2000)
    found = gputex.features(TILES, device="cuda", threads=8)
    assert_close(found, gputex.features(TILES, device="cpu"))


@pytest.mark.parametrize("shape", [(20, 24), (1, 1, 20, 24), (24,)])
def test_what_is_broadcast_is_uploaded_once(shape, emulator):
    tiles, mask = TILES[:20].reshape(4, 5, 20, 24), samples.mask(shape).astype(np.uint8)
    on_card, expected = emulator.asarray(tiles), gputex.features(tiles, mask=mask, device="cpu")
    gputex.features(on_card, mask=mask)  # the tables are uploaded now
    arrays.uploads.clear()
    assert_close(gputex.features(on_card, mask=mask).get(), expected)
    gputex.features(
        np.broadcast_to(TILES[0], (9, 20, 24)), mask=mask[(0,) * (mask.ndim - 2)], device="cuda"
    )
    assert list(arrays.uploads) == [mask.nbytes, TILES[0].nbytes, mask.nbytes]


def test_a_second_card(emulator):
    mask = samples.mask(TILES.shape)
    expected = gputex.features(TILES[::2], mask=mask[::2], device="cpu")
    assert_close(gputex.features(TILES[::2], mask=mask[::2], device="cuda:1"), expected)
    with emulator.cuda.Device(1):
        tiles, mask = emulator.asarray(TILES), emulator.asarray(mask)
    for device in ("auto", "cuda", "cuda:0"):
        result = gputex.features(tiles[::2], mask=mask[::2], device=device)
        assert result.__dlpack_device__() == (2, 1)
        assert_close(result.get(), expected)
    with pytest.raises(gputex.DeviceError, match="no cuda:2; choose from cuda:0 to cuda:1"):
        select("cuda:2")


def test_a_strided_array_is_gathered_on_its_own_card(emulator):
    grid = np.stack([TILES] * 3)
    with emulator.cuda.Device(1):
        held = emulator.asarray(grid)
    for call in (
        lambda tiles, device: gputex.histogram(tiles[::2, ::2], "ulbp", device=device),
        lambda tiles, device: gputex.g_statistic(tiles[::2, ::2, 0], TILES[0], device=device),
    ):
        assert_close(call(held, "cuda:0").get(), call(grid, "cpu"))


def test_a_volume_too_large_is_refused_before_a_kernel_indexes_it(emulator, monkeypatch):
    monkeypatch.setattr(family_plan, "MOST_VOXELS", TILES.size - 1)
    with arrays.recorded() as steps, pytest.raises(MemoryError, match="auto or cpu"):
        gputex.features(TILES, "glszm:range=tile", ndim=3, device="cuda")
    assert "extents<u8>" not in steps


def test_auto_decides_from_the_job_alone(emulator):
    def chosen(tiles, spec, threads=1):
        stack = Stack(np.broadcast_to(np.uint8(0), (tiles, 64, 64)))
        chosen = parse_features(spec)
        return stack.run(lambda backend: backend.name, "auto", threads, chosen.cost, chosen.kernels)

    # 2,000 tiles of clbp take a core about a second, and its first compile takes three.
    jobs = [(2000, "clbp"), (50_000, "clbp"), (50_000, "clbp", 16), (10**6, "oltp"), (64, "oltp")]
    for _ in range(20):
        assert [chosen(*job) for job in jobs] == ["cpu", "cuda:0", "cpu", "cuda:0", "cpu"]


def test_compiling_is_announced_once_and_loading_never(emulator, monkeypatch, caplog, tmp_path):
    def caching(code, name):
        (tmp_path / "cache" / name).mkdir(parents=True, exist_ok=True)
        return build(code, name)

    build = kernels.build
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(kernels, "build", caching)
    for _process in range(2):
        card._say_compiling.cache_clear()
        monkeypatch.setattr(card, "_cards", {})
        gputex.features(TILES, "oltp,ulbpm", device="cuda")
    assert [record.message[:21] for record in caplog.records] == ["Compiling GPU kernels"]


def raises(error):
    def function(*args):
        raise error

    return function


@pytest.mark.parametrize(
    ("break_it", "message"),
    [
        (lambda cupy, patch: patch.setattr(probe, "driver_version", lambda: 0), "no NVIDIA driver"),
        (lambda cupy, patch: patch.setattr(probe, "driver_version", lambda: 11080), "too old"),
        (
            lambda cupy, patch: patch.setitem(sys.modules, "cupy", None),
            "not installed.*cupy-cuda13x",
        ),
        (
            lambda cupy, patch: patch.setattr(cupy.cuda.Device, "compute_capability", "61"),
            "sm_75 or later",
        ),
        (
            lambda cupy, patch: patch.setattr(
                cupy.cuda.runtime, "getDeviceCount", raises(RuntimeError("none"))
            ),
            "finds no card",
        ),
        (
            lambda cupy, patch: patch.setattr(
                cupy.cuda.nvrtc, "getVersion", raises(OSError("libnvrtc"))
            ),
            r"libnvrtc.*\[ctk\]",
        ),
    ],
)
def test_cuda_says_what_is_missing_and_auto_falls_back(break_it, message, emulator, monkeypatch):
    break_it(emulator, monkeypatch)
    with pytest.raises(gputex.DeviceError, match=message):
        gputex.features(TILES, device="cuda")
    assert select("auto", work=1e12).name == "cpu"


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_working_threads_and_no_cuda(emulator):
    stack = np.zeros((600, 64, 64), np.uint8)
    expected = gputex.histogram(stack, "riu2", device="cpu", threads=2)
    assert gpu_problem() is None
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert "spawn" in pool.apply(gpu_problem)
        found = pool.apply_async(gputex.histogram, (stack, "riu2"), {"threads": 2}).get(60)
    assert_array_equal(found, expected)
