"""The CUDA backend. Importing it does not import CuPy.

Each file in ``kernels/`` starts with its method, and ``plans/`` plans the launches. Every kernel
that reduces a matrix does so through ``sums.cuh``.

``labels``, ``histogram``
    Label images, and labels and counts in one read. On 8-bit tiles with a 3×3 or grey pattern, a
    thread walks down a strip 16 pixels wide and compares four pixels in each word.
``haralick``
    Labels, matrices and sums in shared memory, for 3×3 or grey patterns and tiles under 65,536
    pixels. ``cooccurrence`` and ``matrix_sums`` do all other matrices.
``erode``
    The neighbourhoods that are unmasked, free of NaN and in one object.
``tile_stats``, ``median``
    A tile's range and means, and MRELBP's filters, each once for a call.
``variances``, ``fractions``
    LBPV's weighted histogram, and counts as shares.
``sliding``, ``boxes``
    Maps of pairs, and of histograms.
``extents``, ``quantise``, ``neighbours``, ``distances``, ``zones``, ``family_sums``, ``statistics``
    The IBSI families.
``formulas``
    Generated from the NumPy formulas by ``fusion.py``, so those are written once.

Objects share each launch, from a table of boxes, in a few groups if their sizes differ widely. A
large tile or volume is spread over the whole card. Up to eight threads, each with its own stream,
move a host stack through pinned buffers of 32 MiB. A batch of tiles, objects or windows that finds
the card full is halved until it fits.
"""

from gputex.backends.cuda.backend import CudaBackend

__all__ = ["CudaBackend"]
