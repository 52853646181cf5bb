"""The version of each task and of the dataset. They follow from the source and the locks alone.

Harbor knows a task by its name, so a name has one line of versions over all locks of a dodo.py.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

from ..base.names import to_text
from ..base.problems import Problem, refused
from ..base.reading import MAX_DATA, lookup
from ..base.toml_edit import with_values
from ..model.changes import Diff, Difference
from ..model.containers import agent_container
from ..model.entries import Entry, empty_folders, hashed
from ..model.parts import SETTINGS, VERSION, Sight, Viewer, part_of_path
from ..model.plan import Plan
from ..model.summary import Summary
from ..source.reader import Reader, Reads
from .effects import (
    DECLARED,
    FIRST_LOCK,
    difference_of,
    effect_of,
    effect_of_versions,
    items_of,
    parts_of,
    worth_naming,
)
from .lock_file import Lock, Released, Version, higher, read_lock, version_of, write_lock

_FIRST = (1, 0, 0)
MERGED = "the lock was merged from two releases, so this third content gets a version of its own"


def lock_of(reader: Reader) -> Lock:
    return reader.once("lock", partial(read_lock, reader.options.lock))


def version_facts(reader: Reader, declared: Collection[str]) -> dict[str, str]:
    """What `add_version` reads. `declared` has the ids whose change the author calls a reuse."""
    own = lock_of(reader)
    facts = {f"task:{id}": line for id, line in own.lines.items()}
    facts |= {f"name:{name}": version for name, version in own.highest.items()}
    facts |= {f"reuse:{id}": DECLARED for id in declared}
    for lock in map(read_lock, reader.options.other_locks):
        for line in lock.lines.values():
            if name := Released.of(line).name:
                facts[f"elsewhere:{name}"] = facts.get(f"elsewhere:{name}", "") + f"{line}\n"
        for name, version in lock.highest.items():
            facts[f"name:{name}"] = higher(facts.get(f"name:{name}", version), version)
    return facts


def add_version(plan: Plan, reads: Reads) -> None:
    """The last pass, since the version depends on all that is published."""
    if not reads.options.lock:
        return
    plan.entries = hashed(plan.entries)
    sight, toml = Sight.of(plan.entries, plan.config), plan.entries["task.toml"]
    parts = parts_of(items_of(plan.entries, plan.config, plan.bases))
    new = Released(to_text(reads.task.id), None, plan.name, sight.separate, parts, {})
    plan.problems += _empty_folders(plan, sight)
    old = None
    if line := reads.fact(f"task:{reads.task.id}"):
        old = Released.of(line)
        new = new._replace(was=old.was if old.name == new.name else old.versions_by_name)
        plan.effect = _effect(old, new, sight, reads)
        plan.problems += _stale_image(plan, old, new)
    if plan.name:
        new = new._replace(version=_text(max(_least_versions(plan, reads, old, new, sight))))
        text = with_values(toml.read(MAX_DATA).decode(), {VERSION: new.version})
        plan.version, plan.before_version = new.version, toml
        plan.entries["task.toml"] = Entry(toml.mode, toml.origin, text.encode(), toml.size)
    else:
        message = "the task has no [task].name, so it has no version, and Harbor always reruns it"
        plan.problems.append(Problem("unversioned-task", toml.origin, message))
    plan.lock_line = new.line


def _empty_folders(plan: Plan, sight: Sight) -> Iterator[Problem]:
    """A trial sees one, but no version can follow it, since a clone would compute another."""
    for path in empty_folders(plan.entries):
        entry = plan.entries[path]
        if "/" in path and sight.viewer(part_of_path(path, entry.mode)) >= Viewer.VERIFIER:
            message = "git and the lock keep no empty folder, so its loss would change no version"
            yield Problem("empty-folder", entry.origin, message)


def _stale_image(plan: Plan, old: Released, new: Released) -> Iterator[Problem]:
    """The lock shows that docker_image is the same only if all the task's settings are."""
    changed = _changed(old, new)
    agent = agent_container(plan.entries, plan.config)
    if not agent.dockerfile or agent.compose or agent.folder in plan.recipes:
        return
    if agent.image and "environment/" in changed and SETTINGS not in changed:
        file, line = plan.where(*agent.table, "docker_image")
        message = "environment/ has changed and docker_image has not, so Harbor plays the old image"
        yield Problem("stale-image", file, message, line)


def _least_versions(
    plan: Plan, reads: Reads, old: Released | None, new: Released, sight: Sight
) -> Iterator[Version]:
    """The task's version is none lower than any of these."""
    yield _given(lookup(plan.config, *VERSION), *plan.where(*VERSION))
    if old and old.version and old.name != new.name:
        yield _bumped(old.version, "rerun")
    if not (highest := reads.fact(f"name:{new.name}")):
        return
    lines = [old, *map(Released.of, reads.fact(f"elsewhere:{new.name}").splitlines())]
    latest = [
        line
        for line in lines
        if line and line.parts and line.name == new.name and line.version == highest
    ]
    for line in latest:
        yield _bumped(highest, _effect(line, new, sight, reads))
    if not latest:  # It was removed, or another id has had the name.
        yield _bumped(highest, "rerun")


def _effect(old: Released, new: Released, sight: Sight, reads: Reads) -> str:
    return effect_of(
        _changed(old, new),
        sight,
        was_separate=old.separate,
        same_task=bool(old.parts and new.name and old.name == new.name),
        declared=bool(reads.fact(f"reuse:{reads.task.id}")),
    )


class Release:
    """What releasing the dataset as it is now would change."""

    def __init__(
        self, lock: Lock, tasks: Mapping[str, Summary], root: str, given: tuple[Any, str, int]
    ) -> None:
        """`root` is a digest of the root's files; `given` the source's version and its place."""
        self._before, lines = lock, dict(lock.lines)
        changes = []
        for id in sorted(lines.keys() | tasks.keys()):
            if id in tasks and tasks[id].lock_line == lines.get(id):
                continue
            old = Released.of(lines[id]) if id in lines else None
            if id in tasks:
                lines[id] = tasks[id].lock_line
                changes.append(_difference(id, old, tasks[id]))
            elif old and old.parts:
                lines[id] = old._replace(parts={}).line
                changes.append(Difference(id, "removed", old.version, None, []))

        effects = {"", *(change.effect for change in changes)}
        if lock.root != root:
            effects.add("reuse")
        note = "" if lock.version else FIRST_LOCK
        if lock.is_merged:
            effects.add("rerun")
            note = MERGED
        least = [_bumped(lock.version, effect) for effect in effects if lock.version]
        self.version = _text(max([_given(*given), *least]))
        self.diff = Diff(changes, lock.version, self.version, note)
        self._after = lock._replace(lines=lines, version=self.version, root=root)

    def record(self, path: str) -> None:
        before, after = self._before, self._after
        if read_lock(path) != before:
            raise refused("changed-while-read", path, "the lock changed during the build")
        if after == before:
            return
        seals = {id: seal for id, seal in before.seals.items() if id}
        if before.version:
            changed = [change.task for change in self.diff.tasks] or [""]
            seals |= dict.fromkeys(changed, after.seal)
        write_lock(path, after._replace(seals=seals))


def is_misleading(one: Summary, other: Summary) -> bool:
    """Whether two datasets' tasks of one name give one version to two contents, now or later."""
    if one.lock_line and other.lock_line:
        return Released.of(one.lock_line).parts != Released.of(other.lock_line).parts
    computed, written = (one, other) if one.lock_line else (other, one)
    version = version_of(written.version)
    is_taken = version is not None and _FIRST <= version <= (version_of(computed.version) or ())
    return is_taken and one.hub_digest != other.hub_digest


def _difference(id: str, old: Released | None, task: Summary) -> Difference:
    new = Released.of(task.lock_line)
    if old is None or not old.parts:
        return Difference(id, "added", None, new.version, [])
    changed, effect = worth_naming(_changed(old, new)), task.effect
    if old.version and new.version and new.version != _text(_bumped(old.version, effect)):
        # The source or another lock has set the version, and that is what Harbor goes by.
        effect = effect_of_versions(old.version, new.version)
        changed.append("task.toml (version)")
    return difference_of(id, effect, old.version, new.version, changed)


def _changed(old: Released, new: Released) -> set[str]:
    return {part for part, _ in old.parts.items() ^ new.parts.items()}


def _bumped(text: str, effect: str) -> Version:
    """A task that is added or removed counts as a rerun."""
    major, minor, patch = version_of(text) or _FIRST
    if not effect:
        return major, minor, patch
    if effect in ("reuse", DECLARED):
        return major, minor, patch + 1
    return (major, minor + 1, 0) if effect == "regrade" else (major + 1, 0, 0)


def _given(value: Any, path: str, line: int) -> Version:
    """The least version that the source allows."""
    if value is None:
        return _FIRST
    if not (version := version_of(value)):
        message = f"with a lock, the version {value!r} must be three numbers"
        raise refused("bad-version", path, message, line)
    return max(version, _FIRST)


def _text(version: Version) -> str:
    return ".".join(map(str, version))
