"""What this installation has, and which devices it can use."""

import platform
from contextlib import suppress
from importlib import metadata

from gputex import __version__
from gputex.backends import gpu_problem, select
from gputex.backends.cuda import probe, source
from gputex.core.errors import DeviceError
from gputex.core.machine import available_memory, cpu_count

_LIBRARIES = ("numpy", "pillow", "imagecodecs", "tifffile", "pyarrow", "scikit-learn", "dask")
_CUPY_BUILDS = ("cupy", "cupy-cuda12x", "cupy-cuda13x")


def facts() -> dict[str, str]:
    """Versions and devices by name, for a person to read. A card that cannot be used says why."""
    found = {
        "gputex": __version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "libraries": ", ".join(_versions()),
        "kernels": str(source.folder()),
        "cpu": f"{cpu_count()} core{'s' * (cpu_count() > 1)}",
        "memory": f"{available_memory() / 1e9:.1f} GB available",
    }
    if driver := probe.driver_version():
        found["driver"] = f"CUDA {driver // 1000}.{driver % 1000 // 10}"
    if problem := probe.setup_problem():
        found["gpu"] = problem
    else:
        found |= {f"cuda:{index}": _card(index) for index in range(probe.card_count())}
    found["auto"] = "the CPU" if gpu_problem() else "the GPU for long jobs, and else the CPU"
    return found


def _versions() -> list[str]:
    installed = []
    for name in (*_LIBRARIES, *_CUPY_BUILDS):
        with suppress(metadata.PackageNotFoundError):
            installed.append(f"{name} {metadata.version(name)}")
    return installed


def _card(index: int) -> str:
    try:
        cuda = select(f"cuda:{index}").xp.cuda
    except DeviceError as problem:
        return str(problem)
    card = cuda.runtime.getDeviceProperties(index)
    return (
        f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB, "
        f"sm_{cuda.Device(index).compute_capability}"
    )
