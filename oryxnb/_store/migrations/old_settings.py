"""A result's settings as an earlier release stored them, in a saved result or in a run's rows."""

from typing import Any

# The settings that format 1 of a saved result lacks, with their defaults.
_ADDED = {
    "preference": None,
    "beside": (),
    "listed_preferences": (),
    "cluster": None,
    "shared_column": None,
    "unchanged": (),
}


def upgrade_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings with every entry that the current release writes."""
    facts = dict(settings["facts"])
    # Before rows were checked, `untracked` held warnings, which are now notes.
    if facts.get("untracked") and not facts.get("unchecked"):
        warnings = [f"Not tracked: {gap}" for gap in facts["untracked"]]
        facts |= {"untracked": (), "notes": [*facts.get("notes", ()), *warnings]}
    return _ADDED | settings | {"facts": facts}
