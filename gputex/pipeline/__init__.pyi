from .api import collect as collect, extract as extract, extract_to as extract_to
from .inspection import inspect as inspect
from .report import Report as Report
