"""Other libraries' arrays and tensors: taking them in, and giving results back in kind."""

import sys
from typing import Any

import numpy as np

from gputex.backends import backend_of
from gputex.core.arrays import Array, is_cupy, on_gpu, to_host
from gputex.texture.labelled import is_labelled, unlabelled

_SIZES_DIFFER = "the tiles differ in size; pass one size at a time, or use TextureFeatures."


def as_array(value: Any) -> Array:
    """A NumPy array or, without a copy, a CuPy array for anything that is on a GPU.

    Floats that NumPy lacks, such as bfloat16, become float32, which holds each of their values.
    """
    if type(value) is np.ndarray and value.dtype.kind != "V":
        return value
    if is_cupy(value) and value.dtype.isbuiltin == 1:
        return value
    if is_picture(value):
        return np.asarray(of_pictures(value))
    if _is_torch(value):
        value = value.detach()  # a tensor that records gradients cannot be exported
        value = value.float() if _is_short_float(value) else value
        value = value if value.is_cuda else value.cpu()
    elif _is_short_float(value):
        with backend_of(value):
            value = value.astype(np.float32)
    if is_cupy(value):
        return value
    if on_gpu(value):
        with backend_of(value) as backend:
            return backend.xp.from_dlpack(value)
    try:
        return np.asarray(value)
    except ValueError:
        raise ValueError(_SIZES_DIFFER) from None


def with_gaps(value: Any) -> Any:
    """Return one masked array for what has gaps that ``as_array`` would lose, and else the value.

    That is a DataArray, a Dask array of masked chunks, or a list of these or of masked arrays.
    """
    if type(value) is np.ndarray:
        return value
    if isinstance(value, list | tuple):
        if not any(map(_may_have_gaps, value)):
            return value
        if len({np.shape(each) for each in value}) > 1:
            raise ValueError(_SIZES_DIFFER)
        return np.ma.stack(list(map(with_gaps, value)))
    value = unlabelled(value)
    return value.compute() if is_lazy(value) else value


def is_lazy(array: object) -> bool:
    """Whether this is a Dask array. Dask is never imported here."""
    return "dask.array" in sys.modules and isinstance(array, sys.modules["dask.array"].Array)


def has_masked_chunks(value: Any) -> bool:
    return is_lazy(value) and np.ma.isMaskedArray(value._meta)


def _may_have_gaps(value: Any) -> bool:
    return np.ma.isMaskedArray(value) or is_labelled(value) or has_masked_chunks(value)


def as_labels(value: Any) -> Array:
    """Return a mask or a label image as an array. What is NaN or masked in it becomes 0."""
    if is_picture(value):
        return of_pictures(value, as_labels=True)
    value = with_gaps(value)
    array = as_array(value.filled(0) if isinstance(value, np.ma.MaskedArray) else value)
    if array.dtype.kind not in "buif":
        raise ValueError(f"a mask or label image is an array of numbers, not {value!r:.60}.")
    if array.dtype.kind != "f":
        return array
    with backend_of(array) as backend:
        return backend.xp.where(backend.xp.isnan(array), 0, array)


def is_picture(value: Any) -> bool:
    """Whether this is a Pillow image, or a list of them."""
    if type(value) is np.ndarray or "PIL.Image" not in sys.modules:
        return False
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, getattr(sys.modules["PIL.Image"], "Image", ()))


def of_pictures(value: Any, as_labels: bool = False) -> np.ndarray:
    """Pillow images as their files are read: upright, grey, and masked where they have no data."""
    from gputex.files.read.pillow import opened_page

    if isinstance(value, list | tuple):
        if len({each.size for each in value}) > 1:
            raise ValueError(_SIZES_DIFFER)
        stack = np.stack if as_labels else np.ma.stack
        return stack([of_pictures(each, as_labels) for each in value])
    if as_labels:
        return opened_page(value).labels()
    values, valid, _ = opened_page(value).read()
    return values if valid is None else np.ma.array(values, mask=~valid)


def as_host_array(value: Any) -> Any:
    """A tensor as a NumPy array. Anything else, such as a list or a data frame, stays as it is."""
    if isinstance(value, list | tuple) and value and _is_tensor(value[0]):
        return [as_host_array(each) for each in value]
    return to_host(as_array(value)) if _is_tensor(value) else value


def like(result: Array, source: Any) -> Any:
    """The result where the source was, on the host or its card, and as a tensor for PyTorch's."""
    if type(source) is np.ndarray:
        return to_host(result)
    if not on_gpu(source):
        result = to_host(result)
        return sys.modules["torch"].from_numpy(result) if _is_torch(source) else result
    if is_cupy(source) and is_cupy(result) and result.device.id == source.device.id:
        return result
    with backend_of(source) as backend:
        result = backend.put(result)
        return sys.modules["torch"].from_dlpack(result) if _is_torch(source) else result


def _is_torch(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _is_tensor(value: Any) -> bool:
    return _is_torch(value) or on_gpu(value) or _is_short_float(value)


def _is_short_float(value: Any) -> bool:
    name = str(getattr(value, "dtype", ""))
    return "bfloat16" in name or "float8" in name
