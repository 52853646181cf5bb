"""The git history of a lock shows the versions that earlier releases gave out."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..base.git import git, items, work_tree
from ..base.problems import Refused
from .lock_file import LockedTask
from .numbers import Version, version_of

DAMAGE = (ValueError, TypeError, LookupError, AttributeError, Refused)
"""Someone may have committed a damaged lock, and repaired it since."""


class OldLock(NamedTuple):
    """This is one text that a lock has had."""

    revision: str
    """`git show` prints the text for this `<commit>:<path>`."""
    text: str

    @property
    def version(self) -> Version | None:
        """This is the dataset's version, which the last line has."""
        with suppress(*DAMAGE):
            return version_of(json.loads(self.text.rstrip().rpartition("\n")[2])["dataset"])
        return None

    def tasks(self, known_lines: set[str]) -> Iterator[LockedTask]:
        """Yield the tasks whose lines are not known yet, and add those lines."""
        for line in self.text.split("\n"):
            if line not in known_lines:
                known_lines.add(line)
                with suppress(*DAMAGE):
                    yield LockedTask.from_file(json.loads(line))


def old_locks(path: str) -> Iterator[OldLock]:
    """Yield each text that the lock has had, in the history of HEAD and of every tag."""
    if not (top := work_tree(os.path.dirname(path))):
        return
    seen = {""}
    for name in _names(top, os.path.relpath(path, top)):
        walk = ["rev-list", "--full-history", "--ignore-missing", "HEAD", "--tags", "--", name]
        for commit in git(top, "--literal-pathspecs", *walk).split():
            blob = git(top, "rev-parse", "-q", "--verify", f"{commit}:{name}", ok=(0, 1)).strip()
            if blob not in seen:
                seen.add(blob)
                text = git(top, "cat-file", "blob", blob).removeprefix("\ufeff")
                yield OldLock(f"{commit:.12}:{name}", text)


def locks_beside(path: str) -> list[str]:
    """Return each lock that this one's folder has ever had, as of a dataset that is now gone."""
    folder = os.path.dirname(path)
    if not (top := work_tree(folder)) or not os.path.isdir(folder):
        return []
    log = ["log", "--full-history", "--no-renames", "--name-only", "--no-relative", "--format="]
    log += ["-z", "--no-show-signature", "-G", '^[{]"dataset": ', "--ignore-missing", "HEAD"]
    names = items(git(folder, *log, "--tags", "--", ":(glob)*.lock"))
    return sorted({f"{top}/{name}" for name in names})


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
