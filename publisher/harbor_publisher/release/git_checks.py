"""A release asks git whether the checkout is whole, and whether a version was used before."""

import os
from collections.abc import Iterator

from ..base.git import SUBMODULE_MODE, GitError, git, items, work_tree
from ..base.locks import require_not_ignored
from ..base.problems import Problem, Refused, raise_any
from ..options import Options
from .dataset import Release
from .reused import reused_versions

SHALLOW = (
    "the clone is shallow, so a version that a reverted release gave out could not be looked for;"
    " `git fetch --unshallow` brings the history"
)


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
        raise_any(list(reused_versions(release, options, highest)))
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
            elif mode == SUBMODULE_MODE and removes_tasks and not os.path.lexists(f"{file}/.git"):
                message = "this submodule is not checked out, so its tasks would count as removed"
                help = "run `git submodule update --init`"
                yield Problem("partial-checkout", file, message, help=help)
