"""The git history of a lock shows the versions that earlier releases gave out."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from ..base.git import git, items, work_tree
from ..base.problems import Refused
from .lock_file import LockedTask
from .numbers import Version, version_of

DAMAGE = (ValueError, TypeError, LookupError, AttributeError, Refused)
"""Someone may have committed a damaged lock, and repaired it since."""
_REFS = "--ignore-missing", "HEAD", "--tags", "--branches"
"""A remote-tracking branch is left out, since it may hold a release that CI has abandoned."""


class OldRelease(NamedTuple):
    """One text that a lock has had."""

    revision: str
    """The `<commit>:<path>` for which `git show` prints the text."""
    version: Version


class OldLock(NamedTuple):
    """All that one lock has ever recorded."""

    tasks: list[LockedTask]
    """Each line that a task has had, once."""
    releases: list[OldRelease]


class LockHistory:
    """The history of the locks. A run's datasets share one, so each lock's is read once."""

    def __init__(self) -> None:
        self.of = cache(_old_lock)
        self.locks_in = cache(_locks_in)


def text_at(path: str, revision: str) -> str:
    return git(work_tree(path) or path, "cat-file", "blob", revision).removeprefix("\ufeff")


def _old_lock(path: str) -> OldLock:
    lines: dict[str, None] = {}
    found = OldLock([], [])
    for revision in _revisions(path):
        text = text_at(path, revision)
        lines |= dict.fromkeys(text.split("\n"))
        with suppress(*DAMAGE):  # The last line is the dataset's.
            if version := version_of(json.loads(text.rstrip().rpartition("\n")[2])["dataset"]):
                found.releases.append(OldRelease(revision, version))
    for line in lines:
        with suppress(*DAMAGE):
            found.tasks.append(LockedTask.from_file(json.loads(line)))
    return found


def _revisions(path: str) -> Iterator[str]:
    """Yield a `<commit>:<path>` for each text that the lock has had."""
    if not (top := work_tree(os.path.dirname(path))):
        return
    seen = {""}
    for name in _names(top, os.path.relpath(path, top)):
        walk = ["rev-list", "--full-history", *_REFS, "--", name]
        for commit in git(top, "--literal-pathspecs", *walk).split():
            blob = git(top, "rev-parse", "-q", "--verify", f"{commit}:{name}", ok=(0, 1)).strip()
            if blob not in seen:
                seen.add(blob)
                yield f"{commit:.12}:{name}"


def _locks_in(folder: str) -> list[str]:
    """Return each lock that a folder has ever had, as of a dataset that is now gone."""
    if not (top := work_tree(folder)) or not os.path.isdir(folder):
        return []
    log = ["log", "--full-history", "--no-renames", "--name-only", "--no-relative", "--format="]
    log += ["-z", "--no-show-signature", "-G", '^[{]"dataset": ', *_REFS]
    return sorted({f"{top}/{name}" for name in items(git(folder, *log, "--", ":(glob)*.lock"))})


def _names(top: str, name: str) -> list[str]:
    """Return the file's name, and those that it had before it was moved."""
    names = [name]
    if git(top, "rev-parse", "-q", "--verify", "HEAD", ok=(0, 1)):
        log = ["log", "--follow", "--diff-filter=R", "--name-status", "--format=", "-z"]
        log += ["--no-show-signature", "HEAD", "--", name]
        moves = items(git(top, "--literal-pathspecs", *log))  # Each has a status and two names.
        for old, new in zip(moves[1::3], moves[2::3], strict=True):
            # git also follows a copy, which leads to the moves of another dataset's lock.
            if new == names[-1]:
                names.append(old)
    return names
