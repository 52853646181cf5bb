"""This package sets up a repo for `doit harbor-init`."""

from .steps import adopt

__all__ = ["adopt"]
