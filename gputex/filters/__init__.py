"""Filters, whose responses are measured in place of the pixels. Each has a file."""

from gputex.filters.bank import KINDS, Bank, Filters, parse_filters
from gputex.filters.base import UNFILTERED, Filter
from gputex.filters.field import Box, grown, relative, whole
from gputex.filters.lengths import Spacing, checked_spacing

__all__ = ["KINDS", "UNFILTERED", "Bank", "Box", "Filter", "Filters", "Spacing"]
__all__ += ["checked_spacing", "grown", "parse_filters", "relative", "whole"]
