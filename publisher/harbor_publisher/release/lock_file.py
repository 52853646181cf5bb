"""The lock file: the last release, as one JSON object a line.

The first line has the format and the last one the dataset, so a file that is cut short is seen.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from ..base.names import to_file_name
from ..base.problems import os_errors, refused
from ..base.reading import MIB, decode, read_bytes

FORMAT = 1
_MAX_LOCK = 256 * MIB
_VERSION = re.compile(r"(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})")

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


def version_of(text: object) -> Version | None:
    found = _VERSION.fullmatch(text) if isinstance(text, str) else None
    return tuple(map(int, found.groups())) if found else None


def read_lock(path: str) -> dict[str, str]:
    """As facts: "task:<id>" and "dataset" give a line, and "name:<name>" its highest version."""
    if not path or not os.path.lexists(path):
        return {}
    if not os.path.isfile(path):
        raise refused("bad-lock", path, "the lock is not a regular file")
    text = decode(read_bytes(path, _MAX_LOCK), path)
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    facts: dict[str, str] = {}
    for index, (number, line) in enumerate(lines):
        try:
            if line.startswith(("<<<<<<<", "=======", ">>>>>>>", "|||||||")):
                raise ValueError("it has a merge marker")
            if index == 0:
                _check_format(json.loads(line)["format"], path)
            else:
                _add(facts, json.loads(line))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            cause = (
                str(error) if type(error) is ValueError else "the line is not as a release wrote it"
            )
            raise refused("bad-lock", path, f"the lock is damaged: {cause}", number) from None
    if "dataset" not in facts:
        raise refused("bad-lock", path, "the lock is damaged: its end is missing", len(lines) or 1)
    return facts


def write_lock(path: str, tasks: Iterable[str], dataset: str) -> None:
    """In one step. The caller has the lock of the output, so no other release is running."""
    text = "\n".join([json.dumps({"format": FORMAT}), *tasks, dataset, ""])
    folder, name = os.path.split(path)
    scratch = f"{folder}/.{name}.{os.urandom(4).hex()}"
    try:
        with os_errors("write-failed", path):
            os.makedirs(folder, exist_ok=True)
            with open(scratch, "x", encoding="ascii") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            if os.path.exists(path):
                shutil.copymode(path, scratch)
            os.replace(scratch, path)
    finally:
        with suppress(OSError):
            os.unlink(scratch)


def _check_format(number: int, path: str) -> None:
    if number > FORMAT:
        message = f"the lock has format {number}, from a newer doit-harbor"
        raise refused("bad-lock", path, message, help="upgrade doit-harbor")


def _add(facts: dict[str, str], item: dict[str, Any]) -> None:
    if "dataset" in item:
        key, line = "dataset", dataset_line(item["dataset"], item["root"])
        versions = [item["dataset"]]
    else:
        task = Released(**item)
        key, line = f"task:{to_file_name(task.task)}", task.line
        versions = list(task.versions_by_name.values())
        texts = [task.name, *task.parts.values()]
        if not all(isinstance(text, str) for text in texts) or bool(task.name) != bool(
            task.version
        ):
            raise TypeError
    if not all(map(version_of, versions)):
        raise ValueError("a version is not three numbers")
    if key in facts:
        raise ValueError(f"{key.replace(':', ' ', 1)} is in it twice")
    facts[key] = line
    for name, version in task.versions_by_name.items() if key != "dataset" else ():
        known = facts.get(f"name:{name}", version)
        facts[f"name:{name}"] = max(known, version, key=lambda text: version_of(text) or ())


def dataset_line(version: str, root: str) -> str:
    return json.dumps({"dataset": version, "root": root})
