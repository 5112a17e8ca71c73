"""A stand-in for CuPy with two cards, so that the CUDA backend runs unchanged on a CPU."""

import sys
import threading
from collections import deque
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import scipy.ndimage

from gputex.backends.cuda import card, probe
from gputex.pipeline.workers import processes
from tests.emulator import arrays, kernels


class CompileException(Exception):
    pass


class CUDAError(RuntimeError):
    pass


class Device:
    compute_capability = "75"

    def __init__(self, index):
        self.index = index

    def __enter__(self):
        self.outer, arrays.state.device = arrays.current_device(), self.index
        return self

    def __exit__(self, *error):
        arrays.state.device = self.outer


def empty(shape, dtype=float):
    """New memory holds junk, so that a cell that a kernel leaves unwritten shows."""
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[-arrays.HUGE // 16 :] = 0xC3
    return arrays.wrap(array)


def asarray(value, dtype=None, order="K"):
    if not isinstance(value, arrays.ndarray):
        host = np.asarray(value, dtype)
        arrays.uploads.append(host.nbytes)
        return arrays.wrap(np.array(host, host.dtype.newbyteorder("="), order=order))
    if value._device != arrays.current_device():
        # CuPy gathers a strided array on its own card, and then copies without waiting for that.
        is_ready = value.flags.c_contiguous and value._device not in arrays.busy_cards()
        assert is_ready, "a copy between cards may start before its source is written"
        value = asarray(value.get())
    return arrays.wrap(np.asarray(value.unwrap(), dtype, order))


def broadcast_to(array, shape):
    return array._view(np.broadcast_to(array._array, shape))


def nanmean(array, axis):
    """Like CuPy's, and unlike NumPy's, it gives no warning where all are NaN."""
    return np.nansum(array, axis) / (~np.isnan(array)).sum(axis)


def function(name):
    if name.startswith("_"):
        raise AttributeError(name)
    model = getattr(arrays.real, name) if arrays.real else None
    value = nanmean if name == "nanmean" else getattr(np, name)
    return (
        arrays.on_device(value, model) if callable(value) and not isinstance(value, type) else value
    )


def lazy_cupyx():
    """As CuPy leaves it: not loaded, and so not safe for a pool's thread to touch first."""
    module = ModuleType("cupyx")

    def load(name):
        if name != "empty_pinned" or threading.current_thread().name.startswith("gputex-"):
            raise AttributeError(f"module 'cupyx' has no attribute {name!r}")
        module.empty_pinned = np.empty
        return np.empty

    module.__getattr__ = load
    return module


def ndimage():
    """What the filters use of ``cupyx.scipy.ndimage``."""
    module = ModuleType("cupyx.scipy.ndimage")
    module.convolve1d = arrays.on_device(scipy.ndimage.convolve1d)
    return module


def from_dlpack(tensor):
    return tensor.__dlpack__()


cupy = ModuleType("cupy")
vars(cupy).update(
    __getattr__=function,
    __version__="0+emulated",
    ndarray=arrays.ndarray,
    RawModule=kernels.RawModule,
    empty=empty,
    asarray=asarray,
    broadcast_to=broadcast_to,
    from_dlpack=from_dlpack,
    lib=SimpleNamespace(
        stride_tricks=SimpleNamespace(as_strided=arrays.on_device(np.lib.stride_tricks.as_strided))
    ),
    cuda=SimpleNamespace(
        Device=Device,
        Stream=arrays.Stream,
        Event=arrays.Event,
        get_elapsed_time=arrays.get_elapsed_time,
        get_current_stream=arrays.get_current_stream,
        memory=SimpleNamespace(OutOfMemoryError=arrays.OutOfMemoryError),
        compiler=SimpleNamespace(CompileException=CompileException),
        driver=SimpleNamespace(CUDADriverError=CUDAError),
        nvrtc=SimpleNamespace(getVersion=lambda: (13, 0), NVRTCError=CUDAError),
        runtime=SimpleNamespace(
            CUDARuntimeError=CUDAError,
            getDevice=arrays.current_device,
            deviceGetAttribute=lambda attribute, index: 0,
            memGetInfo=lambda: (2**33, 2**33),
            getDeviceCount=lambda: 2,
            getDeviceProperties=lambda index: {
                "name": b"Emulator",
                "totalGlobalMem": 2**30,
                "l2CacheSize": 2**22,
                "sharedMemPerBlockOptin": kernels.SHARED_BYTES,
                "multiProcessorCount": 2,
            },
        ),
    ),
)
_cards = {}
_INSTALL = "from tests.emulator import installed; kept = installed(); kept.__enter__(); "


@contextmanager
def installed():
    """While this lasts, ``import cupy`` gives the emulator, in new worker processes too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", cupy)
        patch.setitem(sys.modules, "cupyx", lazy_cupyx())
        patch.setitem(sys.modules, "cupyx.scipy.ndimage", ndimage())
        patch.setattr(probe, "driver_version", lambda: 13000)
        patch.setattr(probe, "_started", probe.Started())
        patch.setattr(card, "_cards", _cards)
        patch.setattr(processes, "_PROGRAM", _INSTALL + processes._PROGRAM)
        patch.setattr(arrays, "memory", {"largest": np.inf, "refusals": 0, "peak": 0})
        patch.setattr(arrays, "uploads", deque(maxlen=10_000))
        yield cupy
