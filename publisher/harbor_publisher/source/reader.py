"""Passes and checks look at the source only through this module, so none forgets a dependency.

Each look is noted as an input: a kind and a path. A task is fresh while its inputs look the same.
"""

import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from stat import S_ISDIR, S_ISLNK
from typing import Any, TypeVar

from ..base.listing import Listing, identity
from ..base.names import inside
from ..base.private import GitFiles, ask_git
from ..base.problems import refused
from ..options import Options
from .covered import covered, whole
from .discover import TaskSource

T = TypeVar("T")


def _one_file(path: str) -> Listing:
    """List the file at the end of any links, or else the broken link, or else nothing."""
    if os.path.exists(path):
        return {"": os.stat(path)}
    return {"": os.lstat(path)} if os.path.lexists(path) else {}


_LISTERS: dict[str, Callable[[str], Listing]] = {
    "task": partial(covered, bytecode=True),
    "template": partial(covered, kind="template", bytecode=True),
    "layer": partial(covered, kind="layer", bytecode=True),
    "whole": whole,
    "file": _one_file,
}


def observe(input: str) -> Listing:
    """List an input as it is now."""
    kind, _, path = input.partition(":")
    return _LISTERS[kind](path)


def git_facts(tasks: Iterable[TaskSource], options: Options) -> dict[str, GitFiles]:
    """Ask git about each folder that a task is made from. Most have nothing to record."""
    folders = {layer.path for layer in options.shared}
    for task in tasks:
        folders.add(task.folder)
        if task.has_row_folder:
            folders.add(task.row_folder)
    return {f"git:{folder}": files for folder, files in ask_git(folders).items() if any(files)}


def _without_caches(folder: str, listing: Listing, git: GitFiles) -> Listing:
    """Leave out the caches that git ignores: no clone has them, so they are no part of a task."""
    caches = [path for path in listing if path and git.is_ignored_cache(f"{folder}/{path}")]
    return {p: status for p, status in listing.items() if not any(inside(p, c) for c in caches)}


class Reader:
    """A reader keeps what tasks share, so that it is read once. It must not outlive a run."""

    def __init__(self, options: Options, root: str) -> None:
        self.options, self.root = options, root
        self.facts: dict[str, Any] = {}
        """Facts are values from the locks, the bases and git. A task depends on those it reads."""
        self.since_ns = time.time_ns()
        self.digests: dict[tuple[str, object], str] = {}
        """This has the digests of large shared files, by path and stats."""
        self._made: dict[object, Any] = {}

    def once(self, key: object, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made

    def shared(self, input: str) -> Listing:
        return self.once(input, partial(observe, input))


class Reads:
    """These are the inputs of one task, each as it was before any of its files was read."""

    def __init__(self, reader: Reader, task: TaskSource) -> None:
        self.reader, self.task, self.options = reader, task, reader.options
        self.own: tuple[str, Listing] = "", {}
        """No other task reads this folder."""
        self.others: dict[str, Listing] = {}
        self.facts: set[str] = set()
        self.git_files: dict[str, GitFiles] = {}
        """This is what git says of each folder that the task is made from."""

    def own_folder(self, kind: str, path: str) -> Listing:
        input = f"{kind}:{path}"
        self.own = input, observe(input)
        return self._with_git(path, self.own[1])

    def shared(self, kind: str, path: str) -> Listing:
        input = f"{kind}:{path}"
        self.others[input] = listing = self.reader.shared(input)
        return listing if kind == "file" else self._with_git(path, listing)

    def fact(self, name: str, default: T) -> T:
        """Return one of the reader's facts, or `default` if there is none."""
        self.facts.add(name)
        value: T = self.reader.facts.get(name, default)
        return value

    def _with_git(self, folder: str, listing: Listing) -> Listing:
        self.git_files[folder] = git = self.fact(f"git:{folder}", GitFiles())
        return _without_caches(folder, listing, git) if git.ignored else listing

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
