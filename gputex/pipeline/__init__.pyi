from .api import collect as collect, extract as extract, extract_to as extract_to
from .report import Report as Report
from .inspection import inspect as inspect
