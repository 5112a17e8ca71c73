"""The kernels of the IBSI families."""

import pytest

import gputex
from tests import samples
from tests.backends.edges.compare import compare


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_families(dtype, cupy):
    for shape in [(1, 1, 1, 1), (3, 1, 7, 1), (2, 5, 9, 33), (1, 2, 3, 700)]:
        stack, mask = samples.tiles(shape, dtype), samples.mask(shape, holes=0.1)
        stack[:, :, : shape[2] // 2] = stack.flat[0]  # long runs and large zones, which are listed
        spec = "ibsi:width=" + ("9" if dtype == "uint8" else "2000")
        compare(cupy, gputex.features, stack[:, None], spec, 1, ndim=3, mask=mask[:, None])
        compare(cupy, gputex.features, stack[:, :1], f"{spec}:merge=true", keep=(0, 200))
