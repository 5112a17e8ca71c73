"""The NumPy and CUDA backends, and the choice between them."""

from gputex.backends.base import Backend
from gputex.backends.choice import backend_of, gpu_count, gpu_problem, run_on, select, settled
from gputex.backends.counting import Counting

__all__ = [
    "Backend",
    "Counting",
    "backend_of",
    "gpu_count",
    "gpu_problem",
    "run_on",
    "select",
    "settled",
]
