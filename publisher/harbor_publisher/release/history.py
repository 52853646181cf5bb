"""A release asks git whether the checkout is whole, and whether a version was used before."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..base.git import GitError, git, items, work_tree
from ..base.locks import require_not_ignored
from ..base.problems import Problem, Refused, raise_any
from ..options import Options
from .dataset import Release
from .lock_file import LockedTask, parse_lock
from .numbers import FIRST, Version, higher, version_of

SHALLOW = (
    "the clone is shallow, so a version that a reverted release gave out could not be looked for;"
    " `git fetch --unshallow` brings the history"
)
_SUBMODULE_MODE = "160000"


class _Given(NamedTuple):
    """The lock of an earlier commit gave this version to a task or to the dataset."""

    version: Version
    same_content: bool
    lock: str


def check_release(release: Release, options: Options, highest: dict[str, str]) -> list[str]:
    """Refuse a release that would record something false. Returns notes for the report.

    `highest` has the highest version of each task name in today's locks.
    """
    require_not_ignored(options.lock)
    try:
        removes = any(task.effect == "removed" for task in release.diff.tasks)
        raise_any(list(_missing_files(options, removes))[:1])
        top = work_tree(os.path.dirname(options.lock))
        if top is None or release.after == release.before:
            return []
        raise_any(list(_reused_versions(release, options, highest)))
        is_shallow = git(top, "rev-parse", "--is-shallow-repository").strip() == "true"
    except GitError as error:
        message = "git cannot read the repository, so the release cannot be checked"
        help = "do as git says, and release again"
        problem = Problem("bad-lock", options.lock, message, help=help, detail=str(error))
        raise Refused(problem) from None
    return [SHALLOW] if is_shallow else []


def _missing_files(options: Options, removes_tasks: bool) -> Iterator[Problem]:
    """Find the dataset's files that git has, and has not written into the work tree."""
    inputs = [options.source, options.manifest, options.lock, *options.other_locks]
    inputs += [layer.path for layer in options.shared]
    if options.images:
        inputs += [base.context for base in options.images.bases]
    for path in map(os.path.realpath, filter(None, inputs)):
        if not (top := work_tree(path)):
            continue
        for line in items(git(top, "--literal-pathspecs", "ls-files", "-z", "-ts", "--", path)):
            fields, _, name = line.partition("\t")
            status, mode, *_ = fields.split()
            file = f"{top}/{name}"
            if status == "S" and not os.path.lexists(file):
                message = "the checkout is sparse, so a release would record this file as removed"
                yield Problem("partial-checkout", file, message)
            elif mode == _SUBMODULE_MODE and removes_tasks and not os.path.lexists(f"{file}/.git"):
                message = "this submodule is not checked out, so its tasks would count as removed"
                help = "run `git submodule update --init`"
                yield Problem("partial-checkout", file, message, help=help)


def _reused_versions(
    release: Release, options: Options, highest: dict[str, str]
) -> Iterator[Problem]:
    changed = {task.task: release.after.tasks[task.task] for task in release.diff.tasks if task.new}
    history = _History(release, {task.name: task for task in changed.values()})
    for lock in (options.lock, *options.other_locks):
        history.read(lock, is_own=lock == options.lock)

    def problem(given: _Given, message: str, task_id: str = "") -> Problem:
        file = "the task's task.toml" if task_id else "dataset.toml"
        restore = f"git checkout {history.latest[given.lock][1]:.12} --"
        help = (
            f"run `{restore} {os.path.relpath(given.lock, options.base or '.')}` to put that"
            f" release back in the lock, or set an unused major version in {file}"
        )
        return Problem("reused-version", options.lock, message, task=task_id, help=help)

    for id, task in changed.items():
        if given := _clash(task.version, highest.get(task.name), history.tasks[task.name]):
            message = f"an earlier commit's lock gave other content the version {task.version}"
            yield problem(given, message + _like(given, task.version), id)
    if given := _clash(release.version, release.before.version, history.dataset):
        message = f"an earlier commit's lock gave another dataset the version {release.version}"
        yield problem(given, message + _like(given, release.version))


def _like(given: _Given, version: str | None) -> str:
    return "" if given.version == version_of(version) else ", or one that follows from it"


def _clash(new_text: str | None, highest_text: str | None, history: list[_Given]) -> _Given | None:
    """Find an earlier use of the new version for other content.

    A release that starts 2.x also clashes with an earlier 2.3.0, whose results Harbor would keep.
    """
    new, highest = version_of(new_text) or FIRST, version_of(highest_text) or (0, 0, 0)
    if same := [given for given in history if given.version == new]:
        return next((given for given in same if not given.same_content), None)
    for length in (1, 2):
        if new[:length] != highest[:length]:
            return next((one for one in history if one.version[:length] == new[:length]), None)
    return None


class _History:
    """This collects the versions that the locks have had, in the history of HEAD and of tags."""

    def __init__(self, release: Release, changed: dict[str, LockedTask]) -> None:
        self._release, self._changed = release, changed
        self.tasks: dict[str, list[_Given]] = {name: [] for name in changed}
        self.dataset: list[_Given] = []
        self.latest: dict[str, tuple[str, str]] = {}
        """Each lock maps to its highest dataset version, and a commit that has it."""

    def read(self, lock: str, is_own: bool) -> None:
        lines_before: set[str] = set()
        for commit, text in _committed_texts(lock):
            lines = set(text.split("\n"))
            for line in lines - lines_before:
                # Someone may have committed a damaged lock, and repaired it since.
                with suppress(ValueError, TypeError, LookupError, Refused):
                    self._add_task(json.loads(line), lock)
            lines_before = lines
            with suppress(ValueError, TypeError, LookupError, Refused):
                self._add_dataset(text, commit, lock, is_own)
            self.latest.setdefault(lock, ("", commit))

    def _add_task(self, line: dict[str, object], lock: str) -> None:
        task, version = self._changed.get(str(line["name"])), version_of(line["version"])
        if task and version and line["parts"]:
            same = LockedTask.from_file(line).parts == task.parts
            self.tasks[task.name].append(_Given(version, same, lock))

    def _add_dataset(self, text: str, commit: str, lock: str, is_own: bool) -> None:
        written = json.loads(text.rstrip().rpartition("\n")[2])["dataset"]
        if not (version := version_of(written)):
            return
        latest = self.latest.get(lock, ("", commit))[0]
        if higher(latest, written) != latest:
            self.latest[lock] = written, commit
        if is_own:
            after = self._release.after
            same = written == after.version and parse_lock(text, lock).checksum == after.checksum
            self.dataset.append(_Given(version, same, lock))


def _committed_texts(path: str) -> Iterator[tuple[str, str]]:
    """Yield each text that the file has had, newest first, with a commit that has it."""
    if not (top := work_tree(os.path.dirname(path))):
        return
    name = os.path.relpath(path, top)
    walk = ["rev-list", "--full-history", "--ignore-missing", "HEAD", "--tags", "--", name]
    seen = {""}
    for commit in git(top, "--literal-pathspecs", *walk).split():
        blob = git(top, "rev-parse", "-q", "--verify", f"{commit}:{name}", ok=(0, 1)).strip()
        if blob not in seen:
            seen.add(blob)
            yield commit, git(top, "cat-file", "blob", blob).removeprefix("\ufeff")
