"""Sphinx's settings for the site. Its source is the repository, and its front page the README."""

from pathlib import Path
from typing import Any

import jinja2

import gputex
from gputex.cli import cli
from gputex.filters import KINDS
from gputex.patterns.spec import Spec

project, release = "gputex", gputex.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx_click"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
myst_heading_anchors = 3
default_role = "code"
smartquotes = False  # or --flag would get a dash
autodoc_typehints = "none"  # the docstrings give the types
autodoc_default_options = {
    "exclude-members": "set_fit_request, set_score_request"
}  # scikit-learn's
numpydoc_show_class_members = False
html_theme, html_title = "furo", "gputex"
html_show_copyright = html_copy_source = False

_SECTIONS = {
    "Manual": "folders files cells slides maps volumes filters classification augmentation "
    "features migrating gpu performance experiments",
    "Reference": "reference/commands reference/python reference/features reference/reading",
    "Project": "architecture contributing ../CHANGELOG",
}


def _names() -> dict[str, Any]:
    """Return what the pages of the reference list, so that a new name needs no edit there."""
    public = {name: getattr(gputex, name) for name in gputex.__all__}
    specs = [name for name, each in public.items() if each in Spec.registry.values()]
    return {
        "commands": sorted(cli.commands),
        "specs": {public[name].name: name for name in specs},
        "filters": KINDS,
        "classes": [n for n, each in public.items() if isinstance(each, type) and n not in specs],
        "functions": [n for n, each in public.items() if callable(each) and n.islower()],
    }


def _fill_in(_app: Any, page: str, source: list[str]) -> None:
    if page.startswith("docs/reference/"):
        source[0] = jinja2.Template(source[0]).render(_names())
    elif page == root_doc:
        for caption, pages in _SECTIONS.items():
            entries = "\n".join(f"docs/{each}" for each in pages.split())
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def _add_index(app: Any, _error: Exception | None) -> None:
    forward = f'<meta http-equiv="refresh" content="0; url={root_doc}.html">\n'
    Path(app.outdir, "index.html").write_text(forward, "utf-8")


def setup(app: Any) -> None:
    app.connect("source-read", _fill_in)
    app.connect("build-finished", _add_index)
