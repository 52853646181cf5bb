"""Where doit finds the backend named "harbor": installed copies name this module."""

from .cache.database import Backend

__all__ = ["Backend"]
