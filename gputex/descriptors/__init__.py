"""Features: one interface, and a file for each family."""

from gputex.descriptors.cooccurrence import GLCM, OLTPM, ULBPM
from gputex.descriptors.feature import Feature, Invariance, OfLabels
from gputex.descriptors.fourier import ULBPF
from gputex.descriptors.sets import DEFAULT_FEATURES, Features, FeatureSet, parse_features
from gputex.descriptors.spectrum import CDTM, Spectrum

__all__ = ["CDTM", "DEFAULT_FEATURES", "GLCM", "OLTPM", "ULBPF", "ULBPM", "Feature", "FeatureSet"]
__all__ += ["Features", "Invariance", "OfLabels", "Spectrum", "parse_features"]
