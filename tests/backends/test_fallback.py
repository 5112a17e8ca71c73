"""A card that is full, too small or unable to compile; and work that is queued on its streams."""

import numpy as np
import pytest

import gputex
from gputex.backends import choice, settled
from gputex.backends.cuda import card
from gputex.backends.cuda.plans import families
from tests import samples
from tests.emulator import arrays, kernels
from tests.samples import assert_close

TILES = samples.tiles((23, 20, 24))
IMAGE = samples.tiles((60, 64))
CELLS = 1 + np.arange(60)[:, None] // 10 * 8 + np.arange(64) // 8
CALLS = {
    "encode": lambda **o: gputex.encode(TILES, "oltp", **o),
    "histogram": lambda **o: gputex.histogram(TILES, "ulbp", **o),
    "cooccurrence": lambda **o: gputex.cooccurrence(TILES, "riu2", **o),
    "haralick": lambda **o: gputex.haralick(TILES, "ulbp", **o),
    "features": lambda **o: gputex.features(TILES, **o),
    "feature_map": lambda **o: gputex.feature_map(IMAGE, window=5, **o),
    "region_features": lambda **o: gputex.region_features(IMAGE, CELLS, **o).values,
    "g_statistic": lambda **o: gputex.g_statistic(TILES[0], TILES[1], **o),
}


@pytest.fixture
def eager(emulator, monkeypatch):
    """With this, ``auto`` takes the card for a job of any size."""
    monkeypatch.setattr(choice, "pays", lambda *_: True)
    choice._say_once.cache_clear()
    assert settled("auto") == "cuda:0 or cpu"


@pytest.mark.parametrize("name", CALLS)
def test_auto_leaves_a_full_card_and_says_so(name, eager, caplog):
    expected = CALLS[name](device="cpu")
    arrays.memory["largest"] = 8
    assert_close(CALLS[name](), expected)
    assert_close(CALLS[name](device=settled("auto")), expected)
    assert {text.partition(" (")[0] for text in caplog.messages} == {
        "Using the CPU, since cuda:0 cannot do this job"
    }
    with pytest.raises(MemoryError, match="use the device auto or cpu"):
        CALLS[name](device="cuda")


def test_auto_leaves_a_card_that_is_full_from_the_start(emulator, caplog):
    choice._say_once.cache_clear()
    arrays.memory["largest"] = 0
    assert choice.select("auto", work=1e15).name == "cpu"
    assert "Using the CPU, since cuda:0 cannot run a kernel" in caplog.text


def test_auto_leaves_a_card_whose_kernels_do_not_compile(eager, emulator, monkeypatch, caplog):
    def fail(code, name):
        attempts.append(name)
        raise emulator.cuda.compiler.CompileException("error: unresolved\nmore of the log")

    attempts = []
    monkeypatch.setattr(card, "_cards", {})
    monkeypatch.setattr(kernels, "build", fail)
    for _ in range(2):
        assert_close(CALLS["histogram"](), CALLS["histogram"](device="cpu"))
    assert caplog.messages == [
        "Using the CPU, since cuda:0 cannot do this job (error: unresolved)."
    ]
    assert len(attempts) == 1
    with pytest.raises(gputex.DeviceError, match="unresolved"):
        CALLS["histogram"](device="cuda")


def test_auto_measures_a_volume_too_large_for_a_card(eager, emulator, monkeypatch, caplog):
    monkeypatch.setattr(families, "MOST_VOXELS", TILES.size - 1)
    expected = gputex.features(TILES, "glrlm:levels=8", ndim=3, device="cpu")
    assert_close(gputex.features(TILES, "glrlm:levels=8", ndim=3), expected)
    assert_close(gputex.features(emulator.asarray(TILES), "glrlm:levels=8", ndim=3).get(), expected)
    assert "Using the CPU" in caplog.text


def test_an_array_on_too_old_a_card_is_measured_on_the_cpu(emulator, monkeypatch):
    monkeypatch.setattr(emulator.cuda.Device, "compute_capability", "61")
    found = gputex.features(emulator.asarray(TILES), mask=emulator.ones((20, 24)))
    assert_close(found.get(), gputex.features(TILES, device="cpu"))


@pytest.mark.parametrize(
    "call",
    [
        lambda **o: gputex.feature_map(IMAGE, "oltp", window=5, **o),
        lambda **o: gputex.feature_map(IMAGE, "glcm:levels=4", window=5, **o),
        lambda **o: gputex.region_features(IMAGE, CELLS, "ulbpm", **o).values,
        lambda **o: gputex.region_features(IMAGE, CELLS, "cdtm", **o).values,
    ],
)
def test_maps_and_objects_shrink_their_batches(call, emulator):
    call(device="cuda")  # the tables are uploaded now
    arrays.memory["peak"] = 0
    expected = call(device="cuda")
    arrays.memory["largest"] = arrays.memory["peak"] // 3
    assert_close(call(device="cuda"), expected)


@pytest.mark.parametrize("device", ["cpu", "cuda", "cuda:1"])
def test_other_threads_wait_for_the_callers_stream(device, emulator, monkeypatch):
    def queued(host):
        """Return an array that holds junk until the current stream has run."""
        array = emulator.empty(host.shape, host.dtype)
        array.set(host)
        return array

    monkeypatch.setattr("gputex.backends.cpu.counting.CpuCounting.batch_bytes", 2**11)
    monkeypatch.setattr("gputex.backends.cuda.backend.BUFFER_BYTES", 2**11)
    monkeypatch.setattr("gputex.texture.map_job.PIECE_VALUES", {"cpu": 2**14, "cuda": 2**14})
    stack = np.tile(TILES, (4, 1, 1))
    mask = samples.mask(stack.shape)
    for call in (
        lambda put, **o: gputex.histogram(put(stack), "ulbp", **o),
        lambda put, **o: gputex.histogram(stack, "ulbp", mask=put(mask), **o),
        lambda put, **o: gputex.feature_map(put(IMAGE), "riu2", window=5, **o),
        lambda put, **o: gputex.feature_map(IMAGE, "riu2", window=5, mask=put(IMAGE > 9), **o),
    ):
        with emulator.cuda.Stream(non_blocking=True):
            found = call(queued, device=device, threads=2)
            found = found if isinstance(found, np.ndarray) else found.get()
        assert_close(found, call(np.asarray, device="cpu"))
