"""What is remembered between runs. It lives in doit's database, so `doit forget` works.

A record is a fact, such as "files with these stats gave this folder, and it passed". It names all
that it rests on, so an old or foreign one is never wrong, only useless.
"""

import sys
from typing import Any, NamedTuple

from harbor_publisher.builder import Built
from harbor_publisher.problems import Problem

from .backend import Backend
from .signature import Signature

_KEY = "harbor-1:"
"""The number is the format's version."""


class Record(NamedTuple):
    """A task that passed."""

    context: str
    """The tool, Harbor and Python that it passed under."""
    origin: str
    """Where it came from, with the digest of its row."""
    source: Signature
    inputs: dict[str, str]
    """The digest of each file outside the task that was read or looked for."""
    built: Built
    folder: Signature
    """Of the built folder, which is in the stage or else in the output."""


class State:
    def __init__(self, manager: Any) -> None:
        self._manager = manager
        self._inputs: dict[str, str] = {}

    def get(self, target: str) -> Any:
        return self._manager._get(target, _KEY)

    def set(self, target: str, value: object) -> None:
        self._manager._set(target, _KEY, value)

    def is_ignored(self, target: str) -> bool:
        return bool(self._manager and self._manager._get(target, "ignore:"))

    @property
    def in_memory(self) -> bool:
        """With our backend. Another may hold a connection, which a forked process must not use."""
        return isinstance(self._manager.backend, Backend)

    def reload(self) -> None:
        if self.in_memory:
            self._manager.backend.reload()

    def record(self, target: str) -> Record | None:
        try:
            return self.compact(self.get(target))
        except (TypeError, ValueError):
            return None

    def compact(self, fields: Any) -> Record:
        """A record from its fields, sharing with the others what most have in common."""
        context, origin, (paths, whole, files), inputs, (*built, warnings), folder = fields
        if inputs != self._inputs:
            self._inputs = dict(inputs)
        return Record(
            sys.intern(context),
            origin,
            Signature(sys.intern(paths), whole, files),
            self._inputs,
            Built._make([*built, tuple(map(Problem._make, warnings))]),
            Signature(sys.intern(folder[0]), *folder[1:]),
        )
