"""Zones on the CPU where connected-components-3d is missing, so that a card's can be checked."""

import sys
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec

import numpy as np


def connected_components(
    keys: np.ndarray, connectivity: int, return_N: bool
) -> tuple[np.ndarray, int]:
    """Return the zones of equal keys other than 0, and their number, as cc3d's function does."""
    from skimage.measure import label

    assert return_N and connectivity == 3**keys.ndim - 1, "only the CPU backend's call is supported"
    return label(keys, connectivity=keys.ndim, return_num=True)


@cache
def substitute_if_missing() -> bool:
    """Let scikit-image stand in for a missing cc3d in this process, and return whether it does."""
    if find_spec("cc3d") or not find_spec("skimage"):
        return False
    module = sys.modules["cc3d"] = module_from_spec(ModuleSpec("cc3d", None))
    vars(module)["connected_components"] = connected_components
    return True
