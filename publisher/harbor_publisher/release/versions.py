"""The version of each task and of the dataset. They follow from the source and the lock alone."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from ..base.names import to_text
from ..base.problems import Problem, refused
from ..base.reading import MAX_DATA, lookup
from ..base.toml_edit import with_values
from ..model.changes import Diff, Difference
from ..model.entries import Entry, hashed, sha256_of
from ..model.plan import Plan
from ..model.summary import Summary
from ..source.reader import Reads
from .effects import EFFECTS, VERSION, can_regrade, effect_of, items_of, parts_of, worth_naming
from .lock_file import Released, Version, dataset_line, read_lock, version_of, write_lock

_FIRST = (1, 0, 0)


def add_version(plan: Plan, reads: Reads) -> None:
    """The last pass, since the version depends on all that is published."""
    if not reads.options.lock:
        return
    plan.entries = hashed(plan.entries)
    line = reads.fact(f"task:{reads.task.id}")
    old = Released.of(line) if line else None
    parts = parts_of(items_of(plan.entries, plan.config))
    was = {} if old is None else old.was if old.name == plan.name else old.versions_by_name
    new = Released(to_text(reads.task.id), None, plan.name, can_regrade(plan.config), parts, was)
    toml = plan.entries["task.toml"]
    if plan.name:
        candidates = [_given(lookup(plan.config, *VERSION), *plan.where(*VERSION))]
        if old and old.version:
            candidates.append(_bumped(old.version, _effect(old, new)))
        # Harbor knows a task by its name, which another id may have had.
        if not (old and old.parts and old.name == plan.name):
            used = reads.fact(f"name:{plan.name}")
            candidates += [_bumped(used, "rerun")] if used else []
        new = new._replace(version=_text(max(candidates)))
        text = with_values(toml.read(MAX_DATA).decode(), {VERSION: new.version})
        plan.before_version = toml
        plan.entries["task.toml"] = Entry(toml.mode, toml.origin, text.encode(), toml.size)
    else:
        message = "the task has no [task].name, so it has no version, and Harbor always reruns it"
        plan.problems.append(Problem("unversioned-task", toml.origin, message))
    plan.lock_line = new.line


def unversioned(plan: Plan) -> tuple[int, str]:
    """The mode and digest of task.toml without a version, which decides nothing in a trial."""
    toml = plan.before_version or plan.entries["task.toml"]
    if lookup(plan.config, *VERSION) is None:
        return toml.mode, sha256_of(toml)
    text = with_values(toml.read(MAX_DATA).decode(), {VERSION: None})
    return toml.mode, hashlib.sha256(text.encode()).hexdigest()


class Release:
    """What releasing the dataset as it is now would change."""

    def __init__(
        self,
        lock: Mapping[str, str],
        built: Mapping[str, Summary],
        root: str,
        given: tuple[Any, str, int],
    ) -> None:
        """`root` is a digest of the root's files; `given` the source's version and its place."""
        self._lock, self._root = lock, root
        self._lines = {key[5:]: line for key, line in lock.items() if key.startswith("task:")}
        changes = list(self._advance(built))
        last = json.loads(lock.get("dataset", "{}"))
        candidates = [_given(*given)]
        if last:
            effects = {change.effect for change in changes} | (
                {"reuse"} if last["root"] != root else set()
            )
            candidates += [_bumped(last["dataset"], effect) for effect in (None, *effects)]
        self.version = _text(max(candidates))
        self.diff = Diff(changes, last.get("dataset"), self.version)

    def record(self, path: str) -> None:
        if read_lock(path) != self._lock:
            raise refused("changed-while-read", path, "the lock changed during the build")
        dataset = dataset_line(self.version, self._root)
        if self.diff.tasks or dataset != self._lock.get("dataset"):
            write_lock(path, (self._lines[id] for id in sorted(self._lines, key=to_text)), dataset)

    def _advance(self, built: Mapping[str, Summary]) -> Iterator[Difference]:
        for id in sorted(self._lines.keys() | built.keys()):
            line = self._lines.get(id)
            if id in built and built[id].lock_line == line:
                continue
            old = Released.of(line) if line else None
            if id in built:
                self._lines[id] = built[id].lock_line
                yield _difference(id, old, Released.of(built[id].lock_line))
            elif old and old.parts:
                self._lines[id] = old._replace(parts={}).line
                yield Difference(id, "removed", old.version, None, [])


def _difference(id: str, old: Released | None, new: Released) -> Difference:
    if old is None or not old.parts:
        return Difference(id, "added", None, new.version, [])
    changed, effect = worth_naming(_changed(old, new)), _effect(old, new) or "reuse"
    if (
        old.version
        and new.version
        and new.version != _text(_bumped(old.version, _effect(old, new)))
    ):
        # The source has asked for a higher version, and that is what Harbor goes by.
        pairs = zip(EFFECTS, old.version.split("."), new.version.split("."), strict=True)
        effect = next((name for name, one, other in pairs if one != other), effect)
        changed.append("task.toml (version)")
    return Difference(id, effect, old.version, new.version, changed)


def _changed(old: Released, new: Released) -> set[str]:
    return {part for part, _ in old.parts.items() ^ new.parts.items()}


def _effect(old: Released, new: Released) -> str | None:
    changed = _changed(old, new)
    return effect_of(changed, old.separate and new.separate) if changed else None


def _bumped(text: str, effect: str | None) -> Version:
    version = version_of(text) or _FIRST
    if effect is None:
        return version
    at = EFFECTS.index(effect) if effect in EFFECTS else 0
    return (*version[:at], version[at] + 1, 0, 0)[:3]


def _given(value: Any, path: str, line: int) -> Version:
    """The least version that the source allows."""
    if value is None:
        return _FIRST
    if not (version := version_of(value)):
        raise refused(
            "bad-version", path, f"with a lock, the version {value!r} must be three numbers", line
        )
    return max(version, _FIRST)


def _text(version: Version) -> str:
    return ".".join(map(str, version))
