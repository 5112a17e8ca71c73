"""The two papers' experiments, and the same sweeps on any folder of classes."""

from gputex.experiments.folder_sweeps import robustness
from gputex.experiments.oltp import reproduce_oltp
from gputex.experiments.results import Results
from gputex.experiments.ulbpm import reproduce_ulbpm

__all__ = ["Results", "reproduce_oltp", "reproduce_ulbpm", "robustness"]
