"""The manifests of a repo's other datasets may list the tasks that this one omits."""

import os
from collections.abc import Iterator
from contextlib import suppress

from ..base.names import inside
from ..base.problems import collecting
from ..base.reading import lookup
from ..model.layout import MARKER
from ..source.discover import Source
from .manifest import Manifest

_DEPTH = 3
_NOT_SEARCHED = {MARKER, "task.toml", "pyvenv.cfg"}
"""A folder with one of these is an output, a task or a virtual environment."""


def listed_elsewhere(source: Source, own: Manifest, base: str) -> set[str]:
    """Return the tasks that manifests near the source or `own` list. `base` holds dodo.py."""
    tops = set()
    for folder in (source.root, os.path.dirname(os.path.realpath(own.path))):
        above = os.path.dirname(folder)
        tops.add(above if base and inside(above, os.path.realpath(base)) else folder)
    tasks = {task.folder for task in (*source.tasks.values(), *source.unselected)}
    names: set[str] = set()
    for path in {path for top in tops for path in _toml_files(top, tasks, 0)}:
        with collecting([]):  # Most TOML files are not manifests.
            other = Manifest.read(path)
            if lookup(other.data, "dataset", "name") != lookup(own.data, "dataset", "name"):
                names.update(name for _, name, _ in other.entries("tasks", "name"))
    return names


def _toml_files(folder: str, tasks: set[str], depth: int) -> Iterator[str]:
    entries: list[os.DirEntry[str]] = []
    with suppress(OSError), os.scandir(folder) as found:
        entries = list(found)
    if depth and any(entry.name in _NOT_SEARCHED for entry in entries):
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "node_modules" or entry.path in tasks:
            continue
        if entry.name.endswith(".toml"):
            yield entry.path
        elif depth < _DEPTH and entry.is_dir(follow_symlinks=False):
            yield from _toml_files(entry.path, tasks, depth + 1)
