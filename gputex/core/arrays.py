"""Helpers for code that runs on NumPy and CuPy arrays alike."""

import sys
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""

_DLPACK_CUDA = (2, 13)  # device memory, managed memory


def is_cupy(array: object) -> bool:
    """Whether this is a CuPy array. CuPy is never imported here."""
    return "cupy" in sys.modules and isinstance(array, getattr(sys.modules["cupy"], "ndarray", ()))


def on_gpu(array: object) -> bool:
    """Whether this is a CuPy array, or another library's CUDA tensor."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return False
    return is_cupy(array) or array.__dlpack_device__()[0] in _DLPACK_CUDA  # that asks the driver


def namespace(array: Array) -> Any:
    """The module, ``numpy`` or ``cupy``, whose functions take this array."""
    return np if type(array) is np.ndarray or not on_gpu(array) else sys.modules["cupy"]


def to_host(array: Array) -> np.ndarray:
    """A NumPy or CuPy array in host memory. For what users pass, see ``tensors.as_host_array``."""
    if type(array) is np.ndarray:
        return array
    return array.get() if is_cupy(array) else np.asarray(array)


def wait_for(*arrays: Array, but_on: int | None = None) -> None:
    """Wait for this thread's current stream on each card, but one, that holds one of the arrays."""
    if "cupy" not in sys.modules:
        return
    for array in arrays:
        if is_cupy(array) and array.device.id != but_on:
            cuda = sys.modules["cupy"].cuda
            with cuda.Device(array.device.id):
                cuda.get_current_stream().synchronize()


def unbroadcast(array: Array) -> Array:
    """The view that has length 1 along each axis on which the array only repeats itself."""
    if all(array.strides):
        return array
    return array[tuple(slice(None if step else 1) for step in array.strides)]


def join(parts: list[Array]) -> Array:
    """The arrays side by side on their last axis."""
    return parts[0] if len(parts) == 1 else namespace(parts[0]).concatenate(parts, axis=-1)
