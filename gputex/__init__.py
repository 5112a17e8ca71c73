"""Exact, fast texture features on CUDA and NumPy.

Start with `features` for arrays, `extract` for folders and `train` for class folders. Names load on
first use, so importing gputex costs nothing; ``__init__.pyi`` says where each one lives.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
