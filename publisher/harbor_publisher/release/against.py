"""A diff with any folder of Harbor tasks. It needs no lock, and names each file and key."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from ..base.problems import Problem, collecting, raise_any
from ..base.reading import MAX_DATA, decode, lookup, parse_toml, read_bytes
from ..model.changes import Diff, Difference
from ..model.entries import copies, require_plain
from ..model.layout import MANIFEST, ROOT_FILES, ROOT_FOLDERS
from ..options import Options
from ..source.covered import covered
from ..source.discover import discover
from .effects import VERSION, Items, can_regrade, effect_of, items_of, worth_naming

_PUBLISHED = (ROOT_FILES | ROOT_FOLDERS) - {"task_data.json", "wrong"}


def diff_against(
    other: str, ids: Iterable[str], folder: Callable[[str], str], version: str | None
) -> Diff:
    """`folder` gives each of our built tasks, and `version` is our dataset's."""
    theirs = discover(Options(other, ""))
    problems: list[Problem] = list(theirs.problems)
    ours, found = set(ids), []
    for id in sorted(ours | theirs.tasks.keys()):
        with collecting(problems):
            if id not in theirs.tasks:
                found.append(Difference(id, "added", None, _version(_config(folder(id))), []))
            elif id not in ours:
                found.append(
                    Difference(id, "removed", _version(_config(theirs.tasks[id].folder)), None, [])
                )
            elif difference := _compare(id, theirs.tasks[id].folder, folder(id)):
                found.append(difference)
    raise_any(problems)
    manifest = _toml(f"{other}/{MANIFEST}") if os.path.isfile(f"{other}/{MANIFEST}") else {}
    old = lookup(manifest, "dataset", "version")
    return Diff(found, old and str(old), version)


def _compare(id: str, old_folder: str, new_folder: str) -> Difference | None:
    old, new = _config(old_folder), _config(new_folder)
    changed = {
        item for item, _ in _items(old_folder, old).items() ^ _items(new_folder, new).items()
    }
    names, versions = worth_naming(name for _, name in changed), (_version(old), _version(new))
    if not changed and all(versions) and versions[0] != versions[1]:
        names = ["task.toml: task.version"]
    effect = effect_of((part for part, _ in changed), can_regrade(old) and can_regrade(new))
    return Difference(id, effect, *versions, names) if names else None


def _items(folder: str, config: dict[str, Any]) -> Items:
    listing = {
        p: status for p, status in covered(folder).items() if p.partition("/")[0] in _PUBLISHED
    }
    require_plain(entries := copies(folder, listing))
    return items_of(entries, config)


def _config(folder: str) -> dict[str, Any]:
    return _toml(f"{folder}/task.toml")


def _toml(path: str) -> dict[str, Any]:
    return parse_toml(decode(read_bytes(path, MAX_DATA), path), path)


def _version(config: dict[str, Any]) -> str | None:
    version = lookup(config, *VERSION)
    return None if version is None else str(version)
