"""The files of a git revision, written elsewhere. The work tree and the index stay as they are."""

import os

from ..base.git import GitError, git, items, work_tree
from ..base.problems import Problem, Refused, refused

_SUBMODULE = "160000"
"""Its mode in an index."""


def check_out(revision: str, folder: str, into: str) -> str:
    """Write the repository that holds `folder` below `into`. Returns where `folder` is there."""
    top = work_tree(folder)
    if top is None:
        raise _unknown(revision, folder, is_shallow=False)
    try:
        name = f"{revision}^{{commit}}"
        commit = git(top, "rev-parse", "-q", "--verify", "--end-of-options", name, ok=(0, 1))
        if not commit:
            is_shallow = git(top, "rev-parse", "--is-shallow-repository").strip() == "true"
            raise _unknown(revision, folder, is_shallow)
    except GitError as error:
        message = f"git cannot look up {revision}"
        raise Refused(Problem("bad-revision", top, message, detail=str(error))) from None
    tree = f"{into}/{os.path.basename(top)}"
    _write(top, commit.strip(), tree, f"{into}/.index")
    return os.path.join(tree, os.path.relpath(os.path.realpath(folder), top))


def _write(repository: str, commit: str, tree: str, index: str) -> None:
    """Through an index of its own; `git archive` would leave out what is marked export-ignore."""

    def indexed(*arguments: str) -> str:
        env = {"GIT_INDEX_FILE": index}
        try:
            return git(repository, "-c", "core.splitIndex=false", *arguments, env=env)
        except GitError as error:
            message = f"git cannot read the files of commit {commit:.12}"
            help = "run `git fetch` in that folder"
            problem = Problem("bad-revision", repository, message, help=help, detail=str(error))
            raise Refused(problem) from None

    indexed("read-tree", "--no-sparse-checkout", "--no-recurse-submodules", commit)
    indexed("checkout-index", "--all", f"--prefix={tree}/")
    for line in items(indexed("ls-files", "--stage", "-z")):
        entry, _, path = line.partition("\t")
        # A submodule that is not checked out is an empty folder on both sides.
        if entry.startswith(_SUBMODULE) and os.path.lexists(f"{repository}/{path}/.git"):
            _write(f"{repository}/{path}", entry.split()[1], f"{tree}/{path}", index)


def _unknown(revision: str, folder: str, is_shallow: bool) -> Refused:
    if is_shallow:
        message = f"{revision} is no folder, and this shallow clone has no such revision"
        cure = (
            "run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`;"
            " on GitHub, give actions/checkout `fetch-depth: 0`"
        )
        return refused("bad-revision", folder, message, help=cure)
    message = f"against={revision} is neither a folder nor a git revision"
    cure = "name a folder of tasks, from dodo.py's, or a revision that `git fetch` has brought"
    return refused("no-tasks", folder, message, help=cure)
