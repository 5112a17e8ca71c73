"""The environment of a GPU machine on which nothing can be installed, for a test's subprocess."""

import os
from pathlib import Path

from tests import needs

_SITECUSTOMIZE = f"""
from importlib.machinery import PathFinder

def find_spec(cls, name, path=None, target=None, find=PathFinder.find_spec):
    return None if name in {needs.PACKAGES} else find(name, path, target)

PathFinder.find_spec = classmethod(find_spec)
"""


def environment(folder):
    """Return variables under which Python finds none of ``needs.PACKAGES`` and no public data."""
    hook = folder / "bare"
    hook.mkdir()
    (hook / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    kept = {k: v for k, v in os.environ.items() if k != "CI" and not k.startswith("GPUTEX_")}
    path = os.pathsep.join([str(hook), str(Path(__file__).parents[1])])
    return kept | {"PYTHONPATH": path, "PYTEST_ADDOPTS": "-p no:zarr"}  # zarr has a pytest plugin
