"""Which paths of a task folder a publish reads, and the one walker that lists them."""

import os
import re

from ..base.listing import Listing, walk
from ..base.problems import os_errors

ROOT_FILES = frozenset(
    {"task.toml", "instruction.md", "README.md", "trajectory.json", ".gitignore", "task_data.json"}
)
ROOT_FOLDERS = frozenset({"environment", "tests", "solution", "steps"})
_NEEDED = ROOT_FOLDERS | {"instruction.md", "task_data.json", "task.toml"}
_OTHER_ROWS = {f"tasks.{suffix}" for suffix in ("csv", "tsv", "json", "jsonl", "parquet", "xlsx")}
_TEMPLATE_NAME = re.compile(r"(.+?)\.template(\..*)?", re.DOTALL)


def is_leftover(name: str) -> bool:
    """Whether a cache or an editor made this file or folder."""
    return name in ("__pycache__", ".DS_Store") or name.endswith((".pyc", ".swp", ".swo", "~"))


def rendered_name(name: str) -> str | None:
    """What a template file of this name becomes; None for any other file."""
    found = _TEMPLATE_NAME.fullmatch(name)
    return found[1] + (found[2] or "") if found else None


def meant_name(name: str) -> str | None:
    """The root name that `name` just misses, as `Instruction.md` and `tasks.csv` do."""
    lower = name.lower()
    if lower in _OTHER_ROWS and name != "tasks.jsonl":
        return "tasks.jsonl"
    return lower if lower != name and (rendered_name(lower) or lower) in _NEEDED else None


def covered(folder: str, template: bool = False) -> Listing:
    """The covered paths of a task or a template, and the root names that `meant_name` knows."""

    def wanted(path: str, entry: os.DirEntry[str]) -> bool:
        if "/" in path:
            return not is_leftover(entry.name)
        if path in ROOT_FOLDERS:
            return not entry.is_file(follow_symlinks=False)
        if meant_name(path):
            return True
        if entry.is_dir(follow_symlinks=False):
            return False
        if template:
            return path != "README.md" and (rendered_name(path) or path) in ROOT_FILES
        return path in ROOT_FILES

    with os_errors("unreadable", folder):
        return walk(folder, wanted, lambda path: not meant_name(path))
