"""scikit-image's texture functions, with its signatures and conventions, for NumPy and CuPy.

LBP codes differ only where a sample ties with the centre, or all but ties. With (P, R) of (8, 1),
(16, 2) and (24, 3), the ``default`` code differs at under 0.001%, 0.005% and 0.003% of the pixels
of 13 USC-SIPI scans, and at 0.066%, 0.013% and 0.012% of 20 Brodatz plates, which have few levels.
"""

from gputex.compat.glcm import graycomatrix, graycoprops
from gputex.compat.lbp import local_binary_pattern

__all__ = ["graycomatrix", "graycoprops", "local_binary_pattern"]
