"""The lock file: the last release, as one JSON object a line.

The first line has the format and the last one the dataset, so a file that is cut short is seen.
Each line that a later release changes gets a seal: a digest of that whole release. If git merges
two releases, no seal fits the result. A lock with a seal has format 2, and one with an `image`
has format 3.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..base.locks import Damaged, lock_text, parse_lines, write_lock_file
from ..base.names import to_file_name, to_text
from ..base.problems import refused
from ..model import keys
from .numbers import higher, version_of

FORMAT = 3
_DROPPED_PART = "what docker-compose.yaml reaches"
"""Locks of doit-harbor 0.2 may have it. It only repeats the other parts."""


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
    image: dict[str, str] | None = None
    """The `name` of its own docker_image, and the digest of `environment` when that was new."""

    @classmethod
    def read(cls, item: dict[str, Any]) -> "Released":
        """Make the task from a line of a file, which may have fields that we drop."""
        task = cls(**{key: value for key, value in item.items() if key != "seal"})
        task.parts.pop(_DROPPED_PART, None)
        return task

    @classmethod
    def of(cls, line: str) -> "Released":
        return cls(**json.loads(line))

    @property
    def line(self) -> str:
        fields = self._asdict()
        if not self.image:
            del fields["image"]
        return json.dumps(fields)

    def changed_parts(self, other: "Released") -> set[str]:
        return {part for part, _ in self.parts.items() ^ other.parts.items()}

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
    def sealed(id: str, line: str) -> str:
        return json.dumps(json.loads(line) | {"seal": lock.seals[id]}) if id in lock.seals else line

    lines = [sealed(id, lock.lines[id]) for id in sorted(lock.lines, key=to_text)]
    lines.append(sealed("", json.dumps({"dataset": lock.version, "root": lock.root})))
    # The lowest format that will do, so that an older doit-harbor can read the lock if possible.
    if any(Released.of(line).image for line in lock.lines.values()):
        write_lock_file(path, 3, lines)
    else:
        write_lock_file(path, 2 if lock.seals else 1, lines)


def _with_line(lock: Lock, item: dict[str, Any]) -> Lock:
    seal = item.pop("seal", None)
    if "dataset" in item:
        if lock.version:
            raise Damaged("the dataset is in it twice")
        _require_versions([item["dataset"]])
        id, lock = "", lock._replace(version=item["dataset"], root=item["root"])
    else:
        id = _add_task(lock, Released.read(item))
    if seal:
        lock.seals[id] = seal
    return lock


def _add_task(lock: Lock, task: Released) -> str:
    if task.image and task.image.keys() != {"name", "environment"}:
        raise TypeError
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
