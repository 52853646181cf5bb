"""The error that doit shows without a traceback while it loads dodo.py."""

from doit.exceptions import InvalidDodoFile

__all__ = ["InvalidDodoFile"]
