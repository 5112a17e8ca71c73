"""Descriptions of the parameters that many public names share, so that each stands once."""

import inspect
import re
from typing import TypeVar

Documented = TypeVar("Documented")

_SHARED = inspect.cleandoc("""
    tiles : array_like, shape (..., H, W)
        Bool, integers of up to 32 bits, or floats, from NumPy, CuPy, PyTorch, Dask or xarray; or
        Pillow images. The result is where they were. A DataArray's no-data does not count, and its
        result has its coordinates and CRS.
    pattern : str or Pattern
        How to label pixels, such as ``"oltp"`` or ``RIU2(points=24, radius=3)``.
    features : str, Pattern, Feature or a sequence of these
        What to compute, such as ``"oltp,glcm:levels=32"``. ``gputex list`` shows them all.
    mask : array_like, optional
        Nonzero where a pixel counts, in the shape of the pixels or of one tile. NaN never counts.
    border : {"valid", "reflect"}
        Label only the pixels whose neighbourhood lies in the tile, or mirror the tile about its
        edge pixels and label all.
    channel_axis : int or str, optional
        The axis of channels, which in a DataArray may be named.
        Three are colour, and become grey. Five or more are taken one by
        one, and get an axis of their own in the result. The last of two or four is dropped as
        alpha if the array is 8-bit with its channels last or, except in Dask, if it is opaque: all
        1, 255 or 65535. Otherwise they are refused: drop alpha, or pass bands as a stack.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where to compute. ``"auto"`` takes the card that the data is on, or one for a long job.
    threads : int, optional
        How many CPU threads to use; by default one for each core.
    offsets : sequence of (int, int)
        The ``(dy, dx)`` from a pixel to its partner; by default 0°, 45°, 90° and 135°.
    symmetric : bool
        Whether each pair counts both ways.
    points : int, optional
        How many points, from 4 to 32, to sample on a circle; 8 if only `radius` is given.
    radius : float, optional
        The circle's radius in pixels; 1 if only `points` is given.
    sigma : float
        A neighbour is low or high if it differs from the centre c by more than
        ``sigma * abs(c - zero)``.
    zero : float, optional
        The value that means no signal, such as -1024 in Hounsfield units. If it is left out, the
        array functions take 0. So do the commands and estimators, unless the pixels go negative:
        then they take the data set's 0.1th percentile.
    levels : int
        The number of equal bins, from 2 to 1,024.
    low : float, optional
        Where the first bin starts. 8-bit pixels need no ends: they use those of their type.
    high : float, optional
        Where the last bin ends. Pixels outside the two ends are clipped.
    range : {"tile"}, optional
        Take any end that is not given from each tile's own values.
    width : float, optional
        The width of a bin, in place of `levels`. Without `low`, a tile's first bin starts at its
        least value, rounded down to a multiple of the width. Without `high`, nothing is clipped.
    of : str or Pattern, optional
        Count this pattern's labels in place of grey levels. In text, its options follow it, as in
        ``of=riu2:points=16``. In a volume, the result is the mean over the three planes.
    merge : bool
        Add up the directions' matrices, in place of averaging their features.
    ndim : {2, 3}
        With 3, the tiles are volumes, of shape ``(..., D, H, W)``.
    keep : (float, float), optional
        Count only the values in this closed range. ``gldzm`` still measures its distances in the
        whole mask.
    filter : str or a sequence of str
        Filters, such as ``"none,log:sigma=1+2,wavelet:name=coif1"``, where ``none`` is the pixels
        as they are. Each choice of the values joined by ``+`` gives a response. ``gputex list``
        shows them all. A filter reads the pixels round a mask too, and `keep` judges the
        unfiltered values.
    spacing : float or a sequence of float, optional
        The millimetres between pixels, as ``(z, y, x)`` or ``(y, x)``. The lengths of filters and
        of ``shape`` are then millimetres, and else pixels. Nothing is resampled.
    average : bool
        Give the mean of the four directions, or else each apart.
    full : bool
        Give all 27 Haralick features in place of the default 13.
    only : sequence of str, optional
        Give just these Haralick features, as in ``only=contrast+idm``. Only this gives
        ``maximal_correlation``, which is slow.
    distances : sequence of int
        The distances between the pixels of a pair, as in ``distances=1+2+4``.
    tile : int, optional
        The side of square tiles. Partial tiles at the right and bottom are left out.
    stride : int, optional
        The step between tiles; by default their side.
    workers : int, optional
        How many processes decode; by default one for each core that `memory` allows.
    memory : int or str, optional
        The most for decoding, such as ``"8GB"``; by default a quarter of what is available.
    progress : bool
        Whether to show a bar.
    seed : int
        The seed of every random choice.
    overwrite : bool
        Replace the output even if it is not an earlier, unedited result of the same kind.
    """)
_ENTRIES = {entry.partition(" ")[0]: entry for entry in re.split(r"\n(?=\w)", _SHARED)}
_ENTRIES["ibsi"] = (
    '.. [1] A. Zwanenburg et al., "Image biomarker standardisation initiative", arXiv:1612.07003.'
)


def shared_parameters(target: Documented) -> Documented:
    """Fill in each line of the docstring such as ``{mask, device}``."""

    def entries(line: re.Match[str]) -> str:
        return "\n".join(_ENTRIES[name] for name in line[1].split(", "))

    if target.__doc__:
        text = inspect.cleandoc(target.__doc__)
        target.__doc__ = re.sub(r"^\{([\w, ]+)\}$", entries, text, flags=re.MULTILINE)
    return target
