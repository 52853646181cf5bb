"""A record is a fact: "inputs that looked like this gave this folder, and it passed".

It names all that it rests on, so an old or foreign one is never wrong, only useless. Records live
in doit's database, so `doit forget` works.
"""

import sys
from typing import Any, NamedTuple, Protocol

from harbor_publisher.base.problems import Problem
from harbor_publisher.model.changes import Change
from harbor_publisher.model.images import TaskImages
from harbor_publisher.model.summary import Summary
from harbor_publisher.pipeline import BuiltTask, TaskSource

from .signature import Signature

KEY = "harbor-3:"
"""The key of our data in a target's row. The number is the format's."""
OLD_KEYS = ("harbor-2:", "harbor-1:")
"""Earlier releases used these keys. Only the passes under them are still of use."""


class Store(Protocol):
    """The methods of a doit backend that the rules use."""

    def get(self, task_id: str, key: str) -> Any: ...
    def set(self, task_id: str, key: str, value: Any) -> None: ...
    def remove(self, task_id: str) -> None: ...


class Record(NamedTuple):
    tools: str
    """The digest of this tool's code, Harbor's version and Python's."""
    settings: str
    origin: str
    """The task's place in the source, with the digest of its row."""
    own_input: str
    own: Signature
    """The signature of the folder that no other task reads, if there is one."""
    others: dict[str, int]
    """The timeless hash of each other input."""
    facts: dict[str, str]
    folder: Signature
    """The signature of the built folder, which is in the stage or else in the output."""
    task: BuiltTask


def recall(store: Store, target: str) -> Record | None:
    try:
        tools, settings, origin, own_input, own, others, facts, folder, task = store.get(
            target, KEY
        )
        (*fields, images, warnings), findings, verdicts, *_ = task
        images = images and TaskImages._make(images)
        summary = Summary._make([*fields, images, tuple(map(Problem._make, warnings))])
        return Record(
            sys.intern(tools),
            sys.intern(settings),
            origin,
            own_input,
            Signature.restored(own),
            others,
            facts,
            Signature.restored(folder),
            BuiltTask(summary, tuple(map(Problem._make, findings)), verdicts),
        )
    except (TypeError, ValueError):
        return None


def save_record(store: Store, target: str, record: Record) -> None:
    """Store a record, without the fields that hold only for this run."""
    save(store, target, record._replace(task=record.task._replace(change=None, written=False)))


def is_ignored(store: Store, target: str) -> bool:
    """Read the mark of `doit ignore`. doit's own method needs a `Task`, which may not exist yet."""
    return bool(store.get(target, "ignore:"))


def save(store: Store, target: str, value: object) -> None:
    store.set(target, KEY, value)
    for key in OLD_KEYS:
        if store.get(target, key):
            store.set(target, key, None)


def blaming_row(change: Change, task: TaskSource, before: Record | None) -> Change:
    """Name the task's row as the cause of a change, if the row differs from the record's."""
    if task.row and before and before.origin != task.key and change.action == "change":
        return change._replace(reason="its row changed", path=task.place[0], line=task.place[1])
    return change
