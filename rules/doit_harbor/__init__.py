"""doit rules that publish NeMo Gym datasets as Harbor task folders, incrementally and atomically.

The names below are the public interface. Submodules are internal.
"""

from typing import Any

from .declare import Dataset, Trials
from .graph import harbor_rules
from .processes import cores
from .reporter import Reporter

__all__ = ["DOIT_CONFIG", "Dataset", "Trials", "harbor_rules"]

DOIT_CONFIG: dict[str, Any] = {
    "default_tasks": ["publish"],
    "continue": True,
    "num_process": cores(),
    "backend": "harbor",
    "reporter": Reporter,
}
