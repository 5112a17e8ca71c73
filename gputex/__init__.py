"""Exact, fast texture features on CUDA and NumPy.

Names load on first use, so importing gputex, or asking the command for help, costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

_EXPORTS = {
    "errors": "DeviceError",
    "patterns": "LBP ULBP RIU2 OLTP LTP TS Gray CLBP MRELBP",
    "texture.counts": "encode histogram cooccurrence haralick",
    "texture.vectors": "ULBPM OLTPM GLCM CDTM Spectrum ULBPF features feature_names",
    "texture.distances": "g_statistic",
    "texture.regions": "region_features",
    "texture.maps": "feature_map",
    "pipeline": "extract",
    "learning.neighbors": "NearestNeighbors",
    "learning.estimators": "TextureFeatures TextureClassifier",
    "learning.model": "load_model",
    "learning.training": "train",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
_MODULES = ("augment", "compat", "synthetic")

if TYPE_CHECKING:  # the same names, for type checkers and editors; a test keeps the two in step
    from gputex import augment as augment, compat as compat, synthetic as synthetic
    from gputex.errors import DeviceError as DeviceError
    from gputex.learning.estimators import (
        TextureClassifier as TextureClassifier,
        TextureFeatures as TextureFeatures,
    )
    from gputex.learning.model import load_model as load_model
    from gputex.learning.neighbors import NearestNeighbors as NearestNeighbors
    from gputex.learning.training import train as train
    from gputex.patterns import (
        CLBP as CLBP,
        LBP as LBP,
        LTP as LTP,
        MRELBP as MRELBP,
        OLTP as OLTP,
        RIU2 as RIU2,
        TS as TS,
        ULBP as ULBP,
        Gray as Gray,
    )
    from gputex.pipeline import extract as extract
    from gputex.texture.counts import (
        cooccurrence as cooccurrence,
        encode as encode,
        haralick as haralick,
        histogram as histogram,
    )
    from gputex.texture.distances import g_statistic as g_statistic
    from gputex.texture.maps import feature_map as feature_map
    from gputex.texture.regions import region_features as region_features
    from gputex.texture.vectors import (
        CDTM as CDTM,
        GLCM as GLCM,
        OLTPM as OLTPM,
        ULBPF as ULBPF,
        ULBPM as ULBPM,
        Spectrum as Spectrum,
        feature_names as feature_names,
        features as features,
    )
else:
    __all__ = [*_HOMES, *_MODULES]

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return import_module(f"gputex.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'gputex' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"gputex.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
