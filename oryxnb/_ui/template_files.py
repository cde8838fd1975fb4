"""Finds templates, style sheets and scripts by name. Each feature keeps its own in a `templates` folder."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader

LOADER = FileSystemLoader(sorted(Path(__file__).parents[1].glob("*/templates")))


def source_of(name: str) -> str:
    """The text of one of those files, such as "viewer.css"."""
    return LOADER.get_source(Environment(), name)[0]
