"""The lock file records the last release, as one JSON object a line.

The first line has the format and the last one the dataset, so a file that is cut short is noticed.
Each line that a later release changes gets a checksum of that whole release, in the field "seal".
If git merges two releases, no checksum fits the result, which shows that it was never released.
A lock with a checksum has format 2, and one with the field "image" has format 3.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..base.locks import Damaged, lock_text, parse_lines, write_lock_file
from ..base.problems import refused
from ..model import keys
from .numbers import higher, version_of

FORMAT = 3
_DROPPED_PART = "what docker-compose.yaml reaches"
"""Locks of doit-harbor 0.2 may have it. It only repeats the other parts."""


class LockedTask(NamedTuple):
    """A line of the lock says how one task was last released."""

    task: str
    version: str | None
    """A task with no name has no version."""
    name: str
    separate: bool
    """Whether every verifier runs in a container of its own."""
    parts: dict[str, str]
    """Each part has a digest. A removed task has no parts, and its line reserves its versions."""
    was: dict[str, str]
    """Each name that the task had before maps to its last version."""
    image: dict[str, str] | None = None
    """The `name` of its own docker_image, and the `environment` that it came with."""

    @classmethod
    def from_file(cls, item: dict[str, Any]) -> "LockedTask":
        """Read a line as it is stored, with its checksum or a part that is no longer used."""
        task = cls(**{key: value for key, value in item.items() if key != "seal"})
        task.parts.pop(_DROPPED_PART, None)
        return task

    @classmethod
    def from_line(cls, line: str) -> "LockedTask":
        return cls(**json.loads(line))

    @property
    def line(self) -> str:
        """The lock and the state store a task as this text."""
        fields = self._asdict()
        if not self.image:
            del fields["image"]
        return json.dumps(fields)

    def changed_parts(self, other: "LockedTask") -> set[str]:
        return {part for part, _ in self.parts.items() ^ other.parts.items()}

    @property
    def versions_by_name(self) -> dict[str, str]:
        return self.was | ({self.name: self.version} if self.version else {})


class Lock(NamedTuple):
    """All that a lock file holds."""

    tasks: dict[str, LockedTask]
    """Each task's id maps to its line."""
    checksums: dict[str, str]
    """Each task's id maps to its line's checksum. The dataset's line has the id ""."""
    highest: dict[str, str]
    """Each task name maps to the highest version that it has had."""
    version: str | None = None
    """The dataset's version is None before the first release."""
    root: str = ""
    """A digest of the files at the output's root."""

    @property
    def checksum(self) -> str:
        lines = (task.line for task in self.tasks.values())
        return keys.release_checksum(self.version, self.root, lines)

    @property
    def is_merged(self) -> bool:
        return bool(self.checksums) and self.checksum not in self.checksums.values()


def read_lock(path: str) -> Lock:
    text = lock_text(path)
    return Lock({}, {}, {}) if text is None else parse_lock(text, path)


def parse_lock(text: str, path: str) -> Lock:
    lock = Lock({}, {}, {})

    def add(item: dict[str, Any]) -> None:
        nonlocal lock
        lock = _with_line(lock, item)

    last_line = parse_lines(text, path, FORMAT, add)
    if lock.version is None:
        raise refused("bad-lock", path, "the lock is damaged: its end is missing", last_line)
    return lock


def write_lock(path: str, lock: Lock) -> None:
    def with_checksum(id: str, line: str) -> str:
        return (
            json.dumps(json.loads(line) | {"seal": lock.checksums[id]})
            if id in lock.checksums
            else line
        )

    lines = [with_checksum(id, lock.tasks[id].line) for id in sorted(lock.tasks)]
    lines.append(with_checksum("", json.dumps({"dataset": lock.version, "root": lock.root})))
    # An older doit-harbor can still read a lock that has the lowest possible format.
    if any(task.image for task in lock.tasks.values()):
        write_lock_file(path, 3, lines)
    else:
        write_lock_file(path, 2 if lock.checksums else 1, lines)


def _with_line(lock: Lock, item: dict[str, Any]) -> Lock:
    checksum = item.pop("seal", None)
    if "dataset" in item:
        if lock.version:
            raise Damaged("the dataset is in it twice")
        _require_versions([item["dataset"]])
        id, lock = "", lock._replace(version=item["dataset"], root=item["root"])
    else:
        id = _add_task(lock, LockedTask.from_file(item))
    if checksum:
        lock.checksums[id] = checksum
    return lock


def _add_task(lock: Lock, task: LockedTask) -> str:
    if task.image and task.image.keys() != {"name", "environment"}:
        raise TypeError
    if not all(isinstance(text, str) for text in (task.name, *task.parts.values())):
        raise TypeError
    if bool(task.name) != bool(task.version):
        raise TypeError
    _require_versions(task.versions_by_name.values())
    id = task.task
    if id in lock.tasks:
        raise Damaged(f"task {id} is in it twice")
    lock.tasks[id] = task
    for name, version in task.versions_by_name.items():
        lock.highest[name] = (
            higher(lock.highest[name], version) if name in lock.highest else version
        )
    return id


def _require_versions(versions: Iterable[object]) -> None:
    if not all(map(version_of, versions)):
        raise Damaged("a version is not three numbers")
