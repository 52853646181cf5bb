"""A release must not give out a version that an earlier release gave to other content.

Today's locks cannot show that after a revert or a merge, so their git history is read.
"""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

from ..base.problems import Problem
from ..model.parts import Viewer, Visibility
from ..options import Options
from .dataset import Release
from .history import DAMAGE, LockHistory, OldRelease, text_at
from .lock_file import LockedTask, parse_lock, read_lock
from .numbers import FIRST, Version, text_of, version_of


class _Given(NamedTuple):
    """The lock of an earlier commit gave this version to a task or to the dataset."""

    version: Version
    same_content: bool
    lock: str
    task: LockedTask | None = None


def reused_versions(
    release: Release, options: Options, highest: dict[str, str], locks: LockHistory
) -> Iterator[Problem]:
    """`highest` has the highest version of each task name in today's locks."""
    changed = [release.after.tasks[change.task] for change in release.diff.tasks if change.new]
    history = _History(release, changed, options, locks)

    def problem(message: str, way_out: str, task_id: str = "") -> Problem:
        help = f"{way_out}; or merge the local branch that has it, if there is one"
        return Problem("reused-version", options.lock, message, task=task_id, help=help)

    for task in changed:
        earlier, new = history.tasks[task.name], version_of(task.version) or FIRST
        way_out = f'set version = "{_unused(earlier, new)}" in the task\'s task.toml'
        if given := _clash(new, highest.get(task.name), earlier):
            message = f"an earlier commit's lock gave other content {_version_like(given, new)}"
            yield problem(message, history.restore_or(given.lock, way_out), task.task)
        elif twice := _given_twice(new, earlier):
            message = (
                f"two earlier releases gave {text_of(twice)} to different contents,"
                f" and Harbor would keep the results of both for {task.version}"
            )
            yield problem(message, way_out, task.task)

    new = version_of(release.version) or FIRST
    if given := _clash(new, release.before.version, history.dataset):
        message = f"an earlier commit's lock gave other tasks {_version_like(given, new)}"
        way_out = f'set version = "{_unused(history.dataset, new)}" in dataset.toml'
        yield problem(message, history.restore_or(given.lock, way_out))


def _clash(new: Version, highest_text: str | None, earlier: list[_Given]) -> _Given | None:
    """Find an earlier use of the new version for other content.

    A release that starts 2.x also clashes with an earlier 2.3.0, whose results Harbor would keep.
    """
    if same := [given for given in earlier if given.version == new]:
        return next((given for given in same if not given.same_content), None)
    highest = version_of(highest_text) or (0, 0, 0)
    for length in (1, 2):
        if new[:length] != highest[:length]:
            return next((one for one in earlier if one.version[:length] == new[:length]), None)
    return None


def _given_twice(new: Version, earlier: list[_Given]) -> Version | None:
    """Find a version, with the new one's major number, that two branches gave to two contents.

    A patch version does not count, since it stands for the results of the version before it.
    """
    usual = Visibility(Viewer.NOBODY, separate=False, has_min_reward=False)
    related = [one for one in earlier if one.version[0] == new[0] and one.version[2] == 0]
    for one, other in combinations(related, 2):
        if one.version == other.version and one.task and other.task:
            viewers = map(usual.viewer, one.task.changed_parts(other.task))
            if any(viewer >= Viewer.VERIFIER for viewer in viewers):
                return one.version
    return None


def _version_like(given: _Given, new: Version) -> str:
    text = f"the version {text_of(given.version)}"
    return text if given.version == new else f"{text}, whose results would count for {text_of(new)}"


def _unused(earlier: list[_Given], new: Version) -> str:
    major, *_ = max([new, *(given.version for given in earlier)])
    return f"{major + 1}.0.0"


class _History:
    """The versions that the dataset and its changed tasks have had."""

    def __init__(
        self, release: Release, changed: list[LockedTask], options: Options, locks: LockHistory
    ) -> None:
        self._release, self._base = release, options.base or "."
        self._changed = {task.name: task for task in changed}
        self.tasks: dict[str, list[_Given]] = {task.name: [] for task in changed}
        self.dataset: list[_Given] = []
        self._latest: dict[str, tuple[Version, str]] = {}
        """Each lock maps to its highest dataset version, and the revision that has it."""
        declared = [options.lock, *options.other_locks]
        for lock in dict.fromkeys(declared + locks.locks_in(os.path.dirname(options.lock))):
            for task in locks.of(lock).tasks:
                self._add_task(task, lock)
            for old in locks.of(lock).releases if lock in declared else ():
                self._add_dataset(old, lock, is_own=lock == options.lock)

    def restore_or(self, lock: str, way_out: str) -> str:
        """Advise restoring the lock's latest release, if the lock is behind that."""
        if lock not in self._latest:
            return way_out
        latest, revision = self._latest[lock]
        if latest <= (version_of(read_lock(lock).version) or ()):
            return way_out
        file = os.path.relpath(lock, self._base)
        command = f"git show {shlex.quote(revision)} >{shlex.quote(file)}"
        return f"run `{command}` to put that release back in the lock, or {way_out}"

    def _add_task(self, old: LockedTask, lock: str) -> None:
        task, version = self._changed.get(str(old.name)), version_of(old.version)
        if task and version and old.parts:
            self.tasks[task.name].append(_Given(version, old.parts == task.parts, lock, old))

    def _add_dataset(self, old: OldRelease, lock: str, is_own: bool) -> None:
        version = old.version
        if lock not in self._latest or version > self._latest[lock][0]:
            self._latest[lock] = version, old.revision
        if is_own:
            after = self._release.after
            with suppress(*DAMAGE):
                same = text_of(version) == after.version
                if same:
                    same = parse_lock(text_at(lock, old.revision), lock).checksum == after.checksum
                self.dataset.append(_Given(version, same, lock))
