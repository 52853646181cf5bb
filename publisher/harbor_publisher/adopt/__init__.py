"""The work of `doit harbor-init`, which sets up a repo."""

from .steps import adopt

__all__ = ["adopt"]
