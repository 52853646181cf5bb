"""The covered paths of a task's folder are those that a publish reads."""

import os

from ..base.listing import Listing, walk
from ..base.problems import os_errors
from ..model.layout import ROOT_FILES, ROOT_FOLDERS, is_leftover, rendered_name

_NEEDED = ROOT_FOLDERS | {"instruction.md", "task_data.json", "task.toml"}
_OTHER_ROWS = {f"tasks.{suffix}" for suffix in ("csv", "tsv", "json", "jsonl", "parquet", "xlsx")}


def meant_name(name: str) -> str | None:
    """Return the name that `name` nearly is, as with `Instruction.md` and `tasks.csv`."""
    lower = name.lower()
    if lower in _OTHER_ROWS and name != "tasks.jsonl":
        return "tasks.jsonl"
    return lower if lower != name and (rendered_name(lower) or lower) in _NEEDED else None


def covered(folder: str, kind: str = "task", bytecode: bool = False) -> Listing:
    """List the covered paths of a task, template or layer, and the top names of `meant_name`.

    With `bytecode`, a .pyc file outside __pycache__ is listed too, so that it can be reported.
    """

    def wanted(path: str, entry: os.DirEntry[str]) -> bool:
        if "/" in path:
            return not is_leftover(entry.name) or (bytecode and _is_bytecode(entry))
        if path in ROOT_FOLDERS:
            return not entry.is_file(follow_symlinks=False)
        if meant_name(path):
            return True
        if entry.is_dir(follow_symlinks=False):
            return False
        if kind == "template" and path == "README.md":
            return False
        return path in ROOT_FILES or (kind != "task" and rendered_name(path) in ROOT_FILES)

    with os_errors("unreadable", folder):
        return walk(folder, wanted, lambda path: not meant_name(path))


def whole(path: str) -> Listing:
    """List a file or a folder. Of the leftovers, only .pyc files are listed, to be reported."""
    with os_errors("unreadable", path):
        return walk(path, lambda _, entry: not is_leftover(entry.name) or _is_bytecode(entry))


def _is_bytecode(entry: os.DirEntry[str]) -> bool:
    return entry.name.endswith(".pyc") and entry.is_file(follow_symlinks=False)
