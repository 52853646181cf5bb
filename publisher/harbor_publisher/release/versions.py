"""A task's version follows from the source and the locks alone.

Only a release gives a version. Any other run builds a task that has changed as a draft, which has
no version, so that Harbor never reuses a result of content that was not released.

Harbor knows a task by its name, so a name has one line of versions over all locks of a dodo.py.
"""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from ..base.problems import Problem
from ..base.reading import MAX_DATA, lookup
from ..base.toml_edit import with_values
from ..model.entries import Entry, empty_folders, hashed
from ..model.parts import VERSION, Viewer, Visibility, part_of_path
from ..model.plan import Plan
from ..source.reader import Reader, Reads
from .effects import effect_of, items_of, parts_of
from .lock_file import Lock, LockedTask, read_lock
from .numbers import Version, bumped, higher, least_version, text_of
from .stale_image import track_image

_RELEASING = "releasing"


def lock_of(reader: Reader) -> Lock:
    return reader.once("lock", partial(read_lock, reader.options.lock))


def version_facts(reader: Reader, declared: Collection[str], releasing: bool) -> dict[str, Any]:
    """Split the locks into facts, so that a task is built again only if its own lines change.

    `declared` has the ids whose change the author calls a reuse.
    """
    own = lock_of(reader)
    facts: dict[str, Any] = {f"task:{id}": task for id, task in own.tasks.items()}
    facts |= {f"name:{name}": version for name, version in own.highest.items()}
    for task in own.tasks.values():
        if task.name and task.version == own.highest[task.name]:
            facts[f"named:{task.name}"] = task
    facts |= {f"reuse:{id}": True for id in declared}
    facts[_RELEASING] = releasing
    for lock in map(read_lock, reader.options.other_locks):
        for task in lock.tasks.values():
            if task.name:
                facts.setdefault(f"elsewhere:{task.name}", []).append(task)
        for name, version in lock.highest.items():
            facts[f"name:{name}"] = higher(facts.get(f"name:{name}", version), version)
    return facts


def facts_after_release(task: LockedTask) -> dict[str, object]:
    """Return what recording the task in the lock changes in its facts.

    With these facts, a later run builds just what the release built. None marks a fact that no
    longer matters to the task.
    """
    id = task.task
    facts: dict[str, object] = {f"task:{id}": task, f"reuse:{id}": None, _RELEASING: None}
    facts[f"named:{task.name}"] = None
    return facts | ({f"name:{task.name}": task.version} if task.name else {})


def is_releasing(reader: Reader) -> bool:
    return bool(reader.facts.get(_RELEASING))


def highest_versions(reader: Reader) -> dict[str, str]:
    """Return the highest version of each task name, over all locks."""
    names = (fact for fact in reader.facts if fact.startswith("name:"))
    return {fact.removeprefix("name:"): reader.facts[fact] for fact in names}


def add_version(plan: Plan, reads: Reads) -> None:
    """Work out the task's version. This comes last, as it depends on all that is published."""
    if not reads.options.lock:
        return
    plan.entries = hashed(plan.entries)
    visibility = Visibility.of(plan.entries, plan.config)
    parts = parts_of(items_of(plan.entries, plan.config, plan.bases))
    new = LockedTask(reads.task.id, None, plan.name, visibility.separate, parts, {})
    plan.problems += _empty_folders(plan, visibility)
    old: LockedTask | None = reads.fact(f"task:{reads.task.id}", None)
    if old:
        new = new._replace(was=old.was if old.name == new.name else old.versions_by_name)
        plan.effect = _effect(old, new, visibility, reads)
    # A task whose folder was renamed has no line yet, but its image is as old as before.
    before = old or reads.fact(f"named:{new.name}", None)
    new = new._replace(image=track_image(plan, before, new))
    if plan.name:
        elsewhere: list[LockedTask] = reads.fact(f"elsewhere:{new.name}", [])
        released = [line for line in (old, *elsewhere) if line and line.name == new.name]
        least = _least_versions(plan, reads, old, released, new, visibility)
        new = new._replace(version=text_of(max(least)))
        version = next((line.version for line in released if line.parts == new.parts), None)
        # A task that is the same either way does not read the fact, and so is not built again.
        if version != new.version and reads.fact(_RELEASING, False):
            version = new.version
        _write_version(plan, version)
    else:
        message = "the task has no [task].name, so it has no version, and Harbor always reruns it"
        plan.problems.append(Problem("unversioned-task", plan.entries["task.toml"].origin, message))
    plan.lock_line = new.line


def _write_version(plan: Plan, version: str | None) -> None:
    """Put the version in task.toml. None takes out the one that the source has."""
    toml = plan.entries["task.toml"]
    text = with_values(toml.read(MAX_DATA).decode(), {VERSION: version}, toml.origin)
    plan.before_version = toml
    plan.entries["task.toml"] = Entry(toml.mode, toml.origin, text.encode(), toml.size)
    # Other tasks may share the parsed tables, so they are copied and not changed.
    task = {key: value for key, value in plan.config["task"].items() if key != "version"}
    plan.config = plan.config | {"task": task | {"version": version} if version else task}


def _empty_folders(plan: Plan, visibility: Visibility) -> Iterator[Problem]:
    """Warn of empty folders. A trial sees them, but a clone lacks them, so the lock cannot."""
    for path in empty_folders(plan.entries):
        entry = plan.entries[path]
        if "/" in path and visibility.viewer(part_of_path(path, entry.mode)) >= Viewer.VERIFIER:
            message = "git does not keep this empty folder, and no version would show its loss"
            yield Problem("empty-folder", entry.origin, message)


def _least_versions(
    plan: Plan,
    reads: Reads,
    old: LockedTask | None,
    released: list[LockedTask],
    new: LockedTask,
    visibility: Visibility,
) -> Iterator[Version]:
    """Yield lower bounds of the next version. `released` has each lock's line for the name."""
    yield least_version(lookup(plan.config, *VERSION), *plan.where(*VERSION))
    if old and old.version and old.name != new.name:
        yield bumped(old.version, "rerun")
    if not (highest := reads.fact(f"name:{new.name}", "")):
        return
    latest = [line for line in released if line.parts and line.version == highest]
    for line in latest:
        yield bumped(highest, _effect(line, new, visibility, reads))
    if not latest:  # It was removed, or another id has had the name.
        yield bumped(highest, "rerun")


def _effect(old: LockedTask, new: LockedTask, visibility: Visibility, reads: Reads) -> str:
    return effect_of(
        old.changed_parts(new),
        visibility,
        was_separate=old.separate,
        same_task=bool(old.parts and new.name and old.name == new.name),
        declared=reads.fact(f"reuse:{reads.task.id}", False),
    )
