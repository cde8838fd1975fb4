"""Finds templates, style sheets and scripts by name. Each feature has a `templates` folder for them."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader

LOADER = FileSystemLoader(sorted(Path(__file__).parents[1].glob("*/templates")))


def source_of(name: str) -> str:
    """Return the text of a template, style sheet or script, such as "viewer.css"."""
    return LOADER.get_source(Environment(), name)[0]
