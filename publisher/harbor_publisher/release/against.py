"""`doit diff against=` compares two sets of tasks by file and key, and needs no lock."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ..base.problems import Problem, collecting, raise_any
from ..base.reading import MAX_DATA, decode, lookup, parse_toml, read_bytes
from ..model.changes import Diff, Difference
from ..model.entries import Entries, copies, require_plain
from ..model.layout import MANIFEST, ROOT_FILES, ROOT_FOLDERS
from ..model.parts import VERSION, Visibility
from ..model.plan import Plan
from ..options import Options
from ..source.covered import covered
from ..source.discover import discover
from .effects import (
    EFFECTS,
    Items,
    difference_of,
    effect_of,
    effect_of_versions,
    items_of,
    names_to_show,
    parts_of,
)
from .lock_file import Lock, LockedTask

_PUBLISHED = (ROOT_FILES | ROOT_FOLDERS) - {"task_data.json", "wrong"}
_NEWLY_VERSIONED = (
    "a task that had no version gets one, so its hub digest changes, and Harbor reruns it"
)
_MOST_READ = 1_000
"""With more changed tasks, it would take too long to read each only to name its files."""
_HARBOR_WILL = {"reuse": "keep", "regrade": "regrade", "rerun": "rerun"}


class Snapshot(NamedTuple):
    """A snapshot holds all that is compared of one task."""

    name: str
    version: str | None
    items: Items
    visibility: Visibility

    @classmethod
    def of(cls, entries: Entries, config: dict[str, Any], bases: Mapping[str, str]) -> "Snapshot":
        name, version = lookup(config, "task", "name") or "", lookup(config, *VERSION)
        items, visibility = items_of(entries, config, bases), Visibility.of(entries, config)
        return cls(str(name), None if version is None else str(version), items, visibility)


class Side(NamedTuple):
    """The dataset is compared with these tasks, from a folder or a revision."""

    tasks: dict[str, Snapshot | None]
    """A task that does not build has no snapshot."""
    version: str | None
    files: Mapping[str, object] | None = None
    """The dataset's own files, by name. Only a revision shows which it publishes."""
    folders: tuple[str, ...] = ()
    """The source and the layers that a revision was read from."""
    trials: Mapping[str, str] = {}
    """Digest of the trials of each task of a revision."""


def read_side(folder: str) -> Side:
    """Read any folder of Harbor tasks."""
    source = discover(Options(folder, ""))
    problems = list(source.problems)
    tasks: dict[str, Snapshot | None] = {}
    for id, task in source.tasks.items():
        with collecting(problems):
            tasks[id] = read_snapshot(task.folder)
    raise_any(problems)
    manifest = _toml(f"{folder}/{MANIFEST}") if os.path.isfile(f"{folder}/{MANIFEST}") else {}
    version = lookup(manifest, "dataset", "version")
    return Side(tasks, None if version is None else str(version))


def snapshot_of(plan: Plan) -> Snapshot:
    snapshot = Snapshot.of(plan.entries, plan.config, plan.bases)
    return with_next_version(snapshot, plan.lock_line)


def with_next_version(snapshot: Snapshot, lock_line: str) -> Snapshot:
    """Give a task the version that a release would. A draft's files do not have it."""
    return (
        snapshot._replace(version=LockedTask.from_line(lock_line).version)
        if lock_line
        else snapshot
    )


def read_snapshot(folder: str) -> Snapshot:
    found = covered(folder).items()
    listing = {path: status for path, status in found if path.partition("/")[0] in _PUBLISHED}
    require_plain(entries := copies(folder, listing))
    return Snapshot.of(entries, _toml(f"{folder}/task.toml"), {})


def compare(
    theirs: Side, ours: Mapping[str, Snapshot], declared: Collection[str]
) -> Iterator[Difference]:
    """Yield each task that differs. `declared` has the ids whose change is declared a reuse."""
    for id in sorted({*ours, *theirs.tasks}):
        old = theirs.tasks.get(id)
        if id not in ours:
            yield Difference(id, "removed", old.version if old else None, None, [])
        elif id not in theirs.tasks:
            yield Difference(id, "added", None, ours[id].version, [])
        elif old is None:
            yield Difference(id, "rerun", None, None, ["it did not build before"])
        elif difference := _compare(id, old, ours[id], id in declared):
            yield difference


def with_files(diff: Diff, lock: Lock, output: str, built: Callable[[str], str]) -> Diff:
    """Name the files that changed in a folder, which the lock cannot tell.

    They are known if the output still has that folder as it was released.
    """

    def named(task: Difference) -> Difference:
        files: dict[str, set[str]] = {}
        if any(part.endswith("/") for part in task.changed):
            with collecting([]):
                old = read_snapshot(f"{output}/{task.task}").items
                new = read_snapshot(built(task.task)).items
                released = dict(parts_of(old).items() & lock.tasks[task.task].parts.items())
                for (part, name), _ in old.items() ^ new.items():
                    if part.endswith("/") and part in released:
                        files.setdefault(part, set()).add(name)
        names = [name for part in task.changed for name in sorted(files.get(part, [part]))]
        return task._replace(files=names)

    return diff if len(diff.tasks) > _MOST_READ else diff._replace(tasks=[*map(named, diff.tasks)])


def changed_files(theirs: Side, ours: Mapping[str, object]) -> list[str]:
    """Name the dataset's own files that differ, such as its manifest or its metric."""
    if theirs.files is None:
        return []
    return sorted(
        name for name in {*theirs.files, *ours} if theirs.files.get(name) != ours.get(name)
    )


def note_of(differences: list[Difference]) -> str:
    is_first = any(not one.old and one.new and one.effect in EFFECTS for one in differences)
    return _NEWLY_VERSIONED if is_first else ""


def misleading_versions(
    theirs: Side, ours: Mapping[str, Snapshot], declared: Collection[str]
) -> Iterator[Problem]:
    """Find tasks whose versions make Harbor do something other than their change needs."""
    by_name = {task.name: task for task in theirs.tasks.values() if task and task.name}
    for id, new in sorted(ours.items()):
        old = by_name.get(new.name)
        if old and new.version and not old.version:
            continue  # No version could save the results of a draft, as the diff's note says.
        difference = old and _compare(id, old, new, id in declared)
        if old and difference and (message := _why_misleading(difference.effect, old, new)):
            yield Problem("misleading-version", "", message, task=id)


def _why_misleading(effect: str, old: Snapshot, new: Snapshot) -> str:
    action = "rerun"
    if old.version and new.version:
        action = effect_of_versions(old.version, new.version)
    if action == "abort":
        return "a version is not three numbers, so `harbor run --diff` aborts the whole job"
    if old.version and old.version == new.version:
        return "two contents have one version, so `harbor run --diff` aborts the whole job"
    if action == "regrade" and not new.visibility.separate:
        action = "rerun"
    if action == effect:
        return ""
    return (
        f"the change is a {effect}, but by the versions"
        f" `harbor run --diff` will {_HARBOR_WILL[action]} the old results"
    )


def _compare(id: str, old: Snapshot, new: Snapshot, declared: bool) -> Difference | None:
    changed = {item for item, _ in old.items.items() ^ new.items.items()}
    names = names_to_show(name for _, name in changed)
    if not changed and old.version == new.version:
        return None
    effect = effect_of(
        {part for part, _ in changed},
        new.visibility,
        was_separate=old.visibility.separate,
        same_task=bool(new.name and old.name == new.name),
        declared=declared,
    )
    return difference_of(id, effect, old.version, new.version, names or ["task.toml: task.version"])


def _toml(path: str) -> dict[str, Any]:
    return parse_toml(decode(read_bytes(path, MAX_DATA), path), path)
