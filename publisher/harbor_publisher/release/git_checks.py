"""A release asks git whether the checkout is whole, and whether a version was used before."""

import os
from collections.abc import Iterator
from itertools import islice

from ..base.git import SUBMODULE_MODE, GitError, git, items, work_tree
from ..base.locks import require_not_ignored
from ..base.problems import Problem, collecting
from ..options import Options
from .dataset import Release
from .history import LockHistory
from .reused import reused_versions

SHALLOW = (
    "the clone is shallow, so a version that a reverted release gave out could not be looked for;"
    " `git fetch --unshallow` brings the history"
)


def check_release(
    release: Release, options: Options, highest: dict[str, str], history: LockHistory
) -> tuple[list[Problem], list[str]]:
    """Find what would make the lock false. Returns the problems, and notes for the report.

    `highest` has the highest version of each task name in today's locks.
    """
    problems: list[Problem] = []
    is_shallow = False
    with collecting(problems):
        require_not_ignored(options.lock)
    try:
        removes = any(task.effect == "removed" for task in release.diff.tasks)
        problems += islice(_missing_files(options, removes), 1)
        if (top := work_tree(os.path.dirname(options.lock))) and release.after != release.before:
            problems += reused_versions(release, options, highest, history)
            is_shallow = git(top, "rev-parse", "--is-shallow-repository").strip() == "true"
    except GitError as error:
        message = "git cannot read the repository, so the release cannot be checked"
        help = "do as git says, and release again"
        problems = [Problem("bad-lock", options.lock, message, help=help, detail=str(error))]
    return problems, [SHALLOW] if is_shallow else []


def _missing_files(options: Options, removes_tasks: bool) -> Iterator[Problem]:
    """Find the dataset's files that git has, and has not written into the work tree."""
    inputs = [options.source, options.manifest, options.lock, *options.other_locks]
    inputs += [layer.path for layer in options.shared]
    if options.images:
        inputs += [base.context for base in options.images.bases]
    tops = {path: work_tree(path) for path in map(os.path.realpath, filter(None, inputs))}
    for top in dict.fromkeys(filter(None, tops.values())):
        paths = (path for path in tops if tops[path] == top)
        for line in items(git(top, "--literal-pathspecs", "ls-files", "-z", "-ts", "--", *paths)):
            fields, _, name = line.partition("\t")
            status, mode, *_ = fields.split()
            file = f"{top}/{name}"
            if status == "S" and not os.path.lexists(file):
                message = "the checkout is sparse, so a release would record this file as removed"
                yield Problem("partial-checkout", file, message)
            elif mode == SUBMODULE_MODE and removes_tasks and not os.path.lexists(f"{file}/.git"):
                message = "this submodule is not checked out, so its tasks would count as removed"
                help = "run `git submodule update --init`"
                yield Problem("partial-checkout", file, message, help=help)
