"""The one way in which a pass or a check looks at the source, so that none forgets a dependency.

Each look is noted as an input: a kind and a path. A task is fresh while its inputs look the same.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from stat import S_ISDIR, S_ISLNK
from typing import Any, TypeVar

from ..base.listing import Listing, identity
from ..base.problems import refused
from ..options import Options
from .covered import covered, whole
from .discover import TaskSource

T = TypeVar("T")


def _one_file(path: str) -> Listing:
    """What is at the end of any links; else the broken link; else nothing."""
    if os.path.exists(path):
        return {"": os.stat(path)}
    return {"": os.lstat(path)} if os.path.lexists(path) else {}


_LISTERS: dict[str, Callable[[str], Listing]] = {
    "task": covered,
    "template": partial(covered, kind="template"),
    "layer": partial(covered, kind="layer"),
    "whole": whole,
    "file": _one_file,
}


def observe(input: str) -> Listing:
    """How an input looks now."""
    kind, _, path = input.partition(":")
    return _LISTERS[kind](path)


class Reader:
    """One look at a dataset. What tasks share is read once, so it must not outlive a run."""

    def __init__(self, options: Options, root: str) -> None:
        self.options, self.root = options, root
        self.facts: dict[str, str] = {}
        """Texts from a file that each task needs only a line of, such as the lock."""
        self.since_ns = time.time_ns()
        self.digests: dict[tuple[str, object], str] = {}
        """Of large shared files, by path and stats. A worker is handed those that it needs."""
        self._made: dict[object, Any] = {}

    def once(self, key: object, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made

    def shared(self, input: str) -> Listing:
        return self.once(input, partial(observe, input))


class Reads:
    """The inputs of one task, each as it was before any of its files was read."""

    def __init__(self, reader: Reader, task: TaskSource) -> None:
        self.reader, self.task, self.options = reader, task, reader.options
        self.own: tuple[str, Listing] = "", {}
        """The folder that no other task reads."""
        self.others: dict[str, Listing] = {}
        self.facts: set[str] = set()

    def own_folder(self, kind: str, path: str) -> Listing:
        input = f"{kind}:{path}"
        self.own = input, observe(input)
        return self.own[1]

    def shared(self, kind: str, path: str) -> Listing:
        input = f"{kind}:{path}"
        self.others[input] = listing = self.reader.shared(input)
        return listing

    def fact(self, name: str) -> str:
        """Empty if there is none."""
        self.facts.add(name)
        return self.reader.facts.get(name, "")

    def files(self) -> dict[str, os.stat_result]:
        return {
            f"{input.partition(':')[2]}/{path}".rstrip("/"): status
            for input, listing in (self.own, *self.others.items())
            for path, status in listing.items()
            if not S_ISDIR(status.st_mode)
        }

    def require_unchanged(self) -> None:
        """Refuse a task whose files have changed since: what was read may be half of each."""
        for path, before in self.files().items():
            try:
                now = identity(os.stat(path, follow_symlinks=not S_ISLNK(before.st_mode)))
            except OSError:
                now = None
            if now != identity(before):
                raise refused("changed-while-read", path, "the file changed during the build")
