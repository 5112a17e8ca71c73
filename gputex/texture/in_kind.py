"""Decorators by which the array functions answer a DataArray in kind, and tell type checkers so."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from gputex.texture.labelled import (
    Layout,
    aligned,
    channel_number,
    is_labelled,
    labelled,
    split_dimensions,
    unlabelled,
)
from gputex.texture.stack import check_ndim

Options = ParamSpec("Options")
Result = TypeVar("Result")
OnHost = TypeVar("OnHost", covariant=True)
LayoutOf = Callable[..., Layout]
"""Gives the layout of a result. It is passed all the function's arguments, by name."""


# Each library's arrays are known by an attribute, so that none has to be installed.


class _Labelled(Protocol):
    @property
    def coords(self) -> Any: ...


class _Lazy(Protocol):
    @property
    def numblocks(self) -> Any: ...


class _Tensor(Protocol):
    @property
    def is_cuda(self) -> Any: ...


class _OnCard(Protocol):
    @property
    def __cuda_array_interface__(self) -> Any: ...


Kind = TypeVar("Kind", bound=_Labelled | _Lazy | _Tensor | _OnCard)
"""An array of xarray, Dask, PyTorch or CuPy."""
EagerKind = TypeVar("EagerKind", bound=_Labelled | _Tensor | _OnCard)
TensorKind = TypeVar("TensorKind", bound=_Tensor | _OnCard)


class OfTiles(Protocol[Options, OnHost]):
    """A function whose result is of the kind of its tiles, or else a NumPy array."""

    __name__: str

    @overload
    def __call__(self, tiles: Kind, *args: Options.args, **kwargs: Options.kwargs) -> Kind: ...
    @overload
    def __call__(self, tiles: object, *args: Options.args, **kwargs: Options.kwargs) -> OnHost: ...


class OfImage(Protocol[Options, OnHost]):
    """A function whose result is of the kind of its image, or else a NumPy array."""

    __name__: str

    @overload
    def __call__(self, image: Kind, *args: Options.args, **kwargs: Options.kwargs) -> Kind: ...
    @overload
    def __call__(self, image: object, *args: Options.args, **kwargs: Options.kwargs) -> OnHost: ...


def tiles_in_kind(
    layout_of: LayoutOf,
) -> Callable[[Callable[Concatenate[Any, Options], Result]], OfTiles[Options, Result]]:
    """Make a function of ``(tiles, ..., mask=, channel_axis=)`` take and give DataArrays."""
    return functools.partial(_in_kind, layout_of)


def image_in_kind(
    layout_of: LayoutOf,
) -> Callable[[Callable[Concatenate[Any, Options], Result]], OfImage[Options, Result]]:
    """Make a function of ``(image, ..., mask=, channel_axis=)`` take and give DataArrays."""
    return functools.partial(_in_kind, layout_of)


def _in_kind(layout_of: LayoutOf, function: Callable[..., Any]) -> Any:
    signature = inspect.signature(function)
    first = next(iter(signature.parameters))

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        image = args[0] if args else kwargs.get(first)
        if not is_labelled(image):
            return function(*args, **kwargs)
        call = signature.bind(*args, **kwargs)
        given = call.arguments
        axis = channel_number(image, given.get("channel_axis"))
        front, tile = split_dimensions(image, axis, check_ndim(given.get("ndim", 2)))
        given[first], given["channel_axis"] = unlabelled(image), axis
        given["mask"] = aligned(given.get("mask"), image, front + tile)
        values = function(*call.args, **call.kwargs)
        call.apply_defaults()
        return labelled(values, image, front, tile, layout_of(**call.arguments))

    return wrapper
