"""The lock file: the last release, as one JSON object a line.

The first line has the format and the last one the dataset, so a file that is cut short is seen.
Each line that a later release changes gets a seal: a digest of that whole release. If git merges
two releases, no seal fits the result. A lock with a seal has format 2.
"""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..base.locks import Damaged, read_lock_file, write_lock_file
from ..base.names import to_file_name, to_text
from ..base.problems import refused
from ..model import keys

FORMAT = 2
_VERSION = re.compile(r"(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})")
_DROPPED_PART = "what docker-compose.yaml reaches"
"""Locks of doit-harbor 0.2 may have it. It only repeats the other parts."""

Version = tuple[int, ...]


class Released(NamedTuple):
    """One task's line."""

    task: str
    version: str | None
    """None for a task with no name."""
    name: str
    separate: bool
    parts: dict[str, str]
    """Empty once the task is removed: its line stays, so that no version is used again."""
    was: dict[str, str]
    """The last version of each name that it had before."""

    @classmethod
    def of(cls, line: str) -> "Released":
        return cls(**json.loads(line))

    @property
    def line(self) -> str:
        return json.dumps(self._asdict())

    @property
    def versions_by_name(self) -> dict[str, str]:
        return self.was | ({self.name: self.version} if self.version else {})


class Lock(NamedTuple):
    lines: dict[str, str]
    """Of each task, by id, without its seal."""
    seals: dict[str, str]
    """By id; the dataset's line has the id ""."""
    highest: dict[str, str]
    """The highest version that each name has had."""
    version: str | None = None
    """Of the dataset; None before the first release."""
    root: str = ""
    """A digest of the files at the output's root."""

    @property
    def seal(self) -> str:
        return keys.release_checksum(self.version, self.root, self.lines.values())

    @property
    def is_merged(self) -> bool:
        return bool(self.seals) and self.seal not in self.seals.values()


def version_of(text: object) -> Version | None:
    found = _VERSION.fullmatch(text) if isinstance(text, str) else None
    return tuple(map(int, found.groups())) if found else None


def higher(one: str, other: str) -> str:
    return max(one, other, key=lambda text: version_of(text) or ())


def read_lock(path: str) -> Lock:
    lock = Lock({}, {}, {})

    def add(item: dict[str, Any]) -> None:
        nonlocal lock
        lock = _with_line(lock, item)

    last_line = read_lock_file(path, FORMAT, add)
    if last_line and lock.version is None:
        raise refused("bad-lock", path, "the lock is damaged: its end is missing", last_line)
    return lock


def write_lock(path: str, lock: Lock) -> None:
    def sealed(id: str, line: str) -> str:
        return json.dumps(json.loads(line) | {"seal": lock.seals[id]}) if id in lock.seals else line

    lines = [sealed(id, lock.lines[id]) for id in sorted(lock.lines, key=to_text)]
    lines.append(sealed("", json.dumps({"dataset": lock.version, "root": lock.root})))
    write_lock_file(path, FORMAT if lock.seals else 1, lines)


def _with_line(lock: Lock, item: dict[str, Any]) -> Lock:
    seal = item.pop("seal", None)
    if "dataset" in item:
        if lock.version:
            raise Damaged("the dataset is in it twice")
        _require_versions([item["dataset"]])
        id, lock = "", lock._replace(version=item["dataset"], root=item["root"])
    else:
        id = _add_task(lock, Released(**item))
    if seal:
        lock.seals[id] = seal
    return lock


def _add_task(lock: Lock, task: Released) -> str:
    task.parts.pop(_DROPPED_PART, None)
    if not all(isinstance(text, str) for text in (task.name, *task.parts.values())):
        raise TypeError
    if bool(task.name) != bool(task.version):
        raise TypeError
    _require_versions(task.versions_by_name.values())
    id = to_file_name(task.task)
    if id in lock.lines:
        raise Damaged(f"task {id} is in it twice")
    lock.lines[id] = task.line
    for name, version in task.versions_by_name.items():
        lock.highest[name] = (
            higher(lock.highest[name], version) if name in lock.highest else version
        )
    return id


def _require_versions(versions: Iterable[object]) -> None:
    if not all(map(version_of, versions)):
        raise Damaged("a version is not three numbers")
