"""Device arrays for the emulator: NumPy inside, but as strict as CuPy.

They do not mix with host arrays or with another card's, turn into host arrays only by ``get``, and
have only the functions, methods and keywords that the installed CuPy has.
"""

import inspect
import threading
import time
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import numpy as np

try:
    import cupy as real
except ImportError:
    real = None

HUGE = 2**27
"""Arrays larger than this are left untouched where possible, so that they take no real memory."""
NO_LAUNCH = {"as_strided", "ascontiguousarray", "astype", "zeros"}
"""Steps that take no kernel, unless an array must be converted."""
state = threading.local()
memory = {"largest": np.inf, "refusals": 0, "peak": 0}
"""The largest array that can be allocated, in bytes; how many to refuse whatever their size; and
the largest that was allocated."""
uploads = []
"""The bytes of each copy from the host."""


class OutOfMemoryError(MemoryError):
    pass


def busy_cards():
    """Those for which this thread has queued work since it last waited for their stream."""
    return vars(state).setdefault("busy", set())


def note(step):
    get_current_stream().finish_copies()  # the step follows them in its stream
    if step != "wait":
        busy_cards().add(current_device())
    if hasattr(state, "steps"):
        state.steps.append(step)


@contextmanager
def recorded():
    """The names of this thread's launches and array operations, and "wait" where it would wait."""
    state.steps = []
    try:
        yield state.steps
    finally:
        del state.steps


def current_device():
    return getattr(state, "device", 0)


class Stream:
    """Copies from the host stay in flight until the stream is waited for or takes a step."""

    def __init__(self, non_blocking=False):
        self.device, self.in_flight = current_device(), []

    def __enter__(self):
        assert self.device == current_device()
        self.outer, state.stream = get_current_stream(), self
        return self

    def __exit__(self, *error):
        state.stream = self.outer

    def synchronize(self):
        busy_cards().discard(current_device())
        self.finish_copies()

    def finish_copies(self):
        while self.in_flight:
            target, source = self.in_flight.pop(0)
            target[...] = source


class Event:
    def record(self):
        self.time, self.stream, self.waited = time.perf_counter(), get_current_stream(), False

    def synchronize(self):
        self.stream.synchronize()
        self.waited = True


def get_elapsed_time(start_event, end_event):
    assert end_event.waited, "the event is not ready"
    return 1000 * (end_event.time - start_event.time)


def get_current_stream():
    if not hasattr(state, "stream"):
        state.stream = Stream()
    return state.stream


def wrap(value):
    if isinstance(value, tuple | list):
        return tuple(map(wrap, value))
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.base is None and (value.nbytes > memory["largest"] or memory["refusals"]):
        memory["refusals"] = max(0, memory["refusals"] - 1)
        raise OutOfMemoryError(f"{value.nbytes} bytes")
    if value.base is None:
        memory["peak"] = max(memory["peak"], value.nbytes)
    return ndarray(np.asarray(value))


def unwrap(value, host_allowed=False):
    if isinstance(value, ndarray):
        return value.unwrap()
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if type(value) in (tuple, list):
        return type(value)(unwrap(each, host_allowed) for each in value)
    return value


@cache
def _signature(function):
    try:
        return inspect.signature(function) if inspect.isfunction(function) else None
    except ValueError:
        return None


def on_device(function, model=None):
    """NumPy's function for device arrays, taking no more than CuPy's ``model`` of it does."""

    def call(*args, **options):
        if signature := _signature(model):
            signature.bind(*args, **options)
        elif unknown := options.keys() & {"where", "initial", "mode"}:
            raise TypeError(f"CuPy has no keyword {unknown}")
        note(function.__name__)
        with np.errstate(all="ignore"):
            return wrap(function(*unwrap(args), **{k: unwrap(v) for k, v in options.items()}))

    return call  # with no reduceat: CuPy's is a difference of running sums, so not exact


def _indices(where):
    where = unwrap(where if isinstance(where, tuple) else (where,), host_allowed=True)
    if any(isinstance(each, np.ndarray) and each.dtype == bool for each in where):
        note("wait")  # CuPy fetches the number of set places
    return where


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, array):
        assert array.dtype.isnative and array.dtype.kind in "buifc"
        self._array, self._device = array, current_device()

    def unwrap(self):
        assert self._device == current_device(), "the array is on another card than the current one"
        return self._array

    @property
    def device(self):
        return SimpleNamespace(id=self._device)

    def __dlpack__(self):
        return self

    def __dlpack_device__(self):
        return 2, self._device

    def __array__(self, *args, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        return on_device(getattr(ufunc, method))(*args, **options)

    def __getattr__(self, name):
        if name.startswith("_") or (real and not hasattr(real.ndarray, name)):
            raise AttributeError(name)
        value = getattr(self._array, name)
        if name in ("reshape", "transpose", "swapaxes", "view"):
            return lambda *args: self._view(value(*args))
        if callable(value):
            return on_device(getattr(self.unwrap(), name))
        return self._view(value) if name == "T" else value

    def _view(self, array):
        """A view needs no kernel, so it may be taken while another card is current."""
        if array.size and not np.may_share_memory(array, self._array):
            self.unwrap()
        view = wrap(array)
        view._device = self._device
        return view

    def __getitem__(self, where):
        where = _indices(where)
        return self._view(self._array[where if any(w is ... for w in where) else (*where, ...)])

    def __setitem__(self, where, value):
        self.unwrap()[_indices(where)] = unwrap(value)

    def fill(self, value):
        note(
            "fill" if value or not self.flags.c_contiguous else "zeros"
        )  # CuPy sets zeros as memory
        self.unwrap().fill(value)

    def get(self, out=None):
        note("wait")
        if out is None:
            return np.array(self._array, order="C")
        assert (out.shape, out.dtype, out.flags.c_contiguous) == (self.shape, self.dtype, True)
        out[...] = self._array
        return out

    def set(self, source):
        assert (source.shape, source.dtype, self.flags.c_contiguous) == (
            self.shape,
            self.dtype,
            True,
        )
        uploads.append(source.nbytes)
        get_current_stream().in_flight.append((self.unwrap(), source))

    def __len__(self):
        return len(self._array)

    def __iter__(self):
        return (self[k] for k in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return f"device {self.dtype}{list(self.shape)}"
