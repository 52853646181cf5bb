"""doit rules that publish NeMo Gym datasets as Harbor task folders, incrementally and atomically.

The names below are the public interface. Submodules are internal.
"""

from typing import Any

from .declare import Base, Dataset, Images, Shared, Trials
from .reporter import Reporter
from .tasks import harbor_rules

__all__ = ["DOIT_CONFIG", "Base", "Dataset", "Images", "Shared", "Trials", "harbor_rules"]

DOIT_CONFIG: dict[str, Any] = {
    "default_tasks": ["publish"],
    "continue": True,
    "backend": "harbor",
    "reporter": Reporter,
}
