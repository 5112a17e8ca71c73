"""The NumPy backend.

It works on pieces of about 256 KiB, seen as one flat line so that each neighbour is a contiguous
slice. It counts with the compiled loops of SciPy's sparse matrices, as ``loops.py`` explains.
Zones come from connected-components-3d.
"""

from gputex.backends.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]
