"""The release, as YY.M.D."""

__version__ = "26.12.31"
