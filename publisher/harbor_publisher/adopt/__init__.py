"""What `doit harbor-init` finds, writes and proves."""

from .steps import adopt

__all__ = ["adopt"]
