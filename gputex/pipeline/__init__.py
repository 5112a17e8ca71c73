"""From folders of images to tables of features."""

from gputex.pipeline.api import collect, extract, extract_to
from gputex.pipeline.report import Report

__all__ = ["Report", "collect", "extract", "extract_to"]
