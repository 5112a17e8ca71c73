"""Features: one interface, and a file for each family."""

from gputex.descriptors.cellprofiler import CellProfiler
from gputex.descriptors.cooccurrence import GLCM, OLTPM, ULBPM
from gputex.descriptors.feature import Feature, Invariance, OfLabels
from gputex.descriptors.firstorder import FirstOrder
from gputex.descriptors.fourier import ULBPF
from gputex.descriptors.ibsi import IBSI
from gputex.descriptors.sets import (
    DEFAULT_FEATURES,
    OF_RESPONSES,
    Features,
    FeatureSet,
    parse_features,
)
from gputex.descriptors.shape import Shape
from gputex.descriptors.sizes import GLDZM, GLRLM, GLSZM, NGLDM
from gputex.descriptors.spectrum import CDTM, Spectrum
from gputex.descriptors.tones import NGTDM
from gputex.descriptors.variance import LBPV

__all__ = ["CDTM", "DEFAULT_FEATURES", "GLCM", "OLTPM", "ULBPF", "ULBPM", "Feature", "FeatureSet"]
__all__ += ["Features", "Invariance", "OfLabels", "Shape", "Spectrum", "parse_features"]
__all__ += ["GLDZM", "GLRLM", "GLSZM", "IBSI", "LBPV", "NGLDM", "NGTDM", "FirstOrder"]
__all__ += ["OF_RESPONSES", "CellProfiler"]
