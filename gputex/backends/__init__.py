"""The NumPy and CUDA backends, and the choice between them."""

from gputex.backends.base import Backend
from gputex.backends.choice import gpu_count, gpu_problem, select
from gputex.backends.counting import Counting

__all__ = ["Backend", "Counting", "gpu_count", "gpu_problem", "select"]
