from . import augment as augment, compat as compat, synthetic as synthetic
from .compat.cytominer import to_cytominer as to_cytominer
from .core.errors import DeviceError as DeviceError
from .descriptors import (
    CDTM as CDTM,
    GLCM as GLCM,
    GLDZM as GLDZM,
    GLRLM as GLRLM,
    GLSZM as GLSZM,
    IBSI as IBSI,
    LBPV as LBPV,
    NGLDM as NGLDM,
    NGTDM as NGTDM,
    OLTPM as OLTPM,
    ULBPF as ULBPF,
    ULBPM as ULBPM,
    CellProfiler as CellProfiler,
    FirstOrder as FirstOrder,
    Shape as Shape,
    Spectrum as Spectrum,
)
from .learning.classify.neighbors import NearestNeighbors as NearestNeighbors
from .learning.classify.transformer import TextureFeatures as TextureFeatures
from .learning.estimator import TextureClassifier as TextureClassifier
from .learning.model import load_model as load_model
from .learning.training import train as train
from .patterns import (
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
from .pipeline import extract as extract
from .texture.counts import (
    cooccurrence as cooccurrence,
    encode as encode,
    haralick as haralick,
    histogram as histogram,
)
from .texture.distances import g_statistic as g_statistic
from .texture.maps import feature_map as feature_map
from .texture.ranges import gray_range as gray_range
from .texture.regions import region_features as region_features
from .texture.responses import filter_names as filter_names, filtered as filtered
from .texture.vectors import feature_names as feature_names, features as features

__version__: str
