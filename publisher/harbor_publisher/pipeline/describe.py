"""`doit info` shows where each of a task's files comes from."""

import os
from stat import S_ISREG
from typing import Any

from ..base.diagnostics import count
from ..base.problems import collecting
from ..plan.task import plan_task
from ..source.discover import TaskSource
from ..source.reader import Reader, Reads

_MOST_FILES = 8
"""A folder with more files than this from one place is one line."""


def describe(reader: Reader, task: TaskSource) -> dict[str, Any]:
    """List the origin of each file. A broken task shows what was read of it."""
    reads = Reads(reader, task)
    found: dict[str, Any] = {}
    with collecting([]):
        plan = plan_task(reads)
        origins = {
            path: os.path.relpath(entry.origin) if entry.origin else "generated"
            for path, entry in plan.entries.items()
            if S_ISREG(entry.mode)
        }
        origins["task.toml"] = ", ".join(os.path.relpath(path) for path, _ in plan.config_files)
        found["files"] = _grouped(origins)
    if not found:
        found["files"] = list(
            _grouped({path: path for path in map(os.path.relpath, reads.files())})
        )
    if task.row:
        found["row"] = f"{os.path.relpath(task.place[0])}:{task.place[1]}"
    return found | {"output": os.path.relpath(f"{reader.options.output}/{task.id}")}


def _grouped(origins: dict[str, str]) -> dict[str, str]:
    """Many files that one folder of the source gives become one line, at their common folder."""
    groups: dict[tuple[str, str], list[str]] = {}
    for path, origin in origins.items():
        groups.setdefault(_tops(path, origin), []).append(path)
    lines: dict[str, str] = {}
    for paths in groups.values():
        if len(paths) <= _MOST_FILES:
            lines |= {path: origins[path] for path in paths}
        else:
            origin = os.path.commonpath([origins[path] for path in paths])
            label = f"{os.path.commonpath(paths)}/ ({count(len(paths), 'file')})"
            lines[label] = f"{lines[label]}; as many from {origin}" if label in lines else origin
    return lines


def _tops(path: str, origin: str) -> tuple[str, str]:
    """Return the outermost folders, in the task and the source, below which both paths agree."""
    ours, theirs = path.split("/"), origin.split("/")
    while len(ours) > 1 and len(theirs) > 1 and ours[-1] == theirs[-1]:
        del ours[-1], theirs[-1]
    return "/".join(ours), "/".join(theirs)
