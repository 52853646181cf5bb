"""The one way in which planning phases and checks look at the source, so none forgets an input.

Each look is noted as an input: a kind and a path. A task is fresh while its inputs look the same.
"""

import os
import time
from collections.abc import Callable, Collection
from functools import partial
from stat import S_ISDIR, S_ISLNK
from typing import Any, TypeVar

from ..base.listing import Listing, identity
from ..base.names import inside
from ..base.private import GitFiles, ask_git, lineage, untracked_in
from ..base.problems import refused
from ..options import Options
from .covered import covered, whole
from .discover import Source, TaskSource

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


def git_facts(source: Source, options: Options, targets: Collection[str]) -> dict[str, GitFiles]:
    """Ask git about each folder that a task is made from. Most have nothing to record.

    `targets` are the paths that the dataset's `after` tasks make.
    """
    tasks = [*source.tasks.values(), *source.unselected]
    folders = {layer.path for layer in options.shared} | {task.folder for task in tasks}
    folders |= {task.row_folder for task in tasks if task.has_row_folder}
    answers = ask_git(folders, source.folder)
    for folder in _held_out(source.folder, tasks, answers, targets):
        if whole := answers[folder].whole:
            answers[folder] = answers[folder]._replace(ignored=dict([whole]))
    return {f"git:{folder}": files for folder, files in answers.items() if any(files)}


def _held_out(
    source: str, tasks: list[TaskSource], answers: dict[str, GitFiles], targets: Collection[str]
) -> set[str]:
    """Find the ignored task folders that lie beside tracked ones, and that no `after` task made."""
    ignored = {
        task.folder
        for task in tasks
        if answers[task.folder].whole
        and not any(part in targets for part in lineage(task.place[0]))
    }
    if not ignored:
        return set()
    configs = {f"{task.folder}/{task.config}" for task in tasks if not answers[task.folder].whole}
    configs = {path for path in configs if not answers[os.path.dirname(path)].ignores(path)}
    return ignored if configs and configs - untracked_in([source]) else set()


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
        """The digests of large shared files, by path and stats."""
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
        """No other task reads this folder."""
        self.others: dict[str, Listing] = {}
        self.facts: set[str] = set()
        self.git_files: dict[str, GitFiles] = {}
        """What git says of each folder that the task is made from."""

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
