"""A temporary checkout of a git revision. The work tree and the index stay as they are."""

import fcntl
import os
import re
import tempfile
from contextlib import ExitStack, suppress
from typing import NamedTuple

from ..base.filesystem import remove
from ..base.git import SUBMODULE_MODE, GitError, git, items, work_tree
from ..base.problems import Problem, Refused, refused

_PREFIX = "doit-harbor-revision-"
_NO_HOOKS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=")
_UNSHALLOW = (
    "run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`;"
    " on GitHub, give actions/checkout `fetch-depth: 0`"
)


class Checkout(NamedTuple):
    """A linked work tree of one commit, in a scratch folder."""

    commit: str
    description: str
    """The commit as a report names it."""
    work_tree: str
    scratch: str

    @property
    def top(self) -> str:
        return f"{self.scratch}/{os.path.basename(self.work_tree)}"

    def path_of(self, folder: str) -> str:
        """Return where a folder of the work tree is in this checkout."""
        relative = os.path.relpath(os.path.realpath(folder), self.work_tree)
        return os.path.normpath(os.path.join(self.top, relative))


def check_out(revision: str, folder: str, held: ExitStack) -> Checkout:
    """Check out the commit at which this branch left `revision`, for as long as `held`."""
    top = work_tree(folder)
    if top is None:
        raise _unknown(revision, folder)
    try:
        commit, description = _merge_base(revision, top)
    except GitError as error:
        message, help = f"git cannot look up {revision}", "do as git says"
        raise Refused(Problem("bad-revision", top, message, help=help, detail=str(error))) from None
    scratch = os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX))
    lock = os.open(scratch, os.O_RDONLY)
    held.callback(os.close, lock)
    fcntl.flock(lock, fcntl.LOCK_EX)  # It tells other runs that this checkout is in use.
    checkout = Checkout(commit, description, top, scratch)
    held.callback(_remove_unused, top, scratch)
    _add(top, commit, checkout.top)
    return checkout


def _merge_base(revision: str, top: str) -> tuple[str, str]:
    """Return the commit to compare with, and its description. Later commits are not our change."""
    is_shallow = git(top, "rev-parse", "--is-shallow-repository").strip() == "true"
    if not (tip := _commit_of(revision, top)):
        if not is_shallow:
            raise _unknown(revision, top)
        message = f"{revision} is no folder, and this shallow clone has no such revision"
        raise refused("bad-revision", top, message, help=_UNSHALLOW)
    # During a merge, the work tree holds the changes of both parents.
    heads = [head for name in ("HEAD", "MERGE_HEAD") if (head := _commit_of(name, top))]
    base = git(top, "merge-base", tip, *heads, ok=(0, 1)).strip() if heads else tip
    if not base and is_shallow:
        message = f"this shallow clone lacks the commit at which the branch left {revision}"
        raise refused("bad-revision", top, message, help=_UNSHALLOW)
    if base in ("", tip):  # A revision with a history of its own is compared as it is.
        return tip, f"{tip:.12} ({revision})"
    return base, f"{base:.12} (the merge base with {revision})"


def _commit_of(revision: str, top: str) -> str:
    name = f"{revision}^{{commit}}"
    return git(top, "rev-parse", "-q", "--verify", "--end-of-options", name, ok=(0, 1)).strip()


def _add(repository: str, commit: str, tree: str, is_submodule: bool = False) -> None:
    """Check out a commit at `tree`, with each submodule that is checked out in `repository`."""
    try:
        if is_submodule:
            # In a linked work tree, `git submodule update` would rewrite the user's core.worktree.
            git(repository, *_NO_HOOKS, "clone", "--quiet", "--shared", "--no-checkout", ".", tree)
            git(tree, *_NO_HOOKS, "checkout", "--quiet", "--detach", commit)
        else:
            git(repository, *_NO_HOOKS, "worktree", "add", "--quiet", "--detach", tree, commit)
        listing = git(tree, "ls-tree", "-rdz", commit)
    except GitError as error:
        message = f"git cannot check out commit {commit:.12}"
        help = "run `git fetch` there; git must also be able to write to the repository"
        if "filter lfs failed" in str(error):
            help = f"run `git lfs fetch origin {commit:.12}` there, with your login"
        problem = Problem("bad-revision", repository, message, help=help, detail=str(error))
        raise Refused(problem) from None
    for line in items(listing):
        entry, _, path = line.partition("\t")
        # A submodule that is not checked out is an empty folder on both sides.
        if entry.startswith(SUBMODULE_MODE) and os.path.lexists(f"{repository}/{path}/.git"):
            _add(f"{repository}/{path}", entry.split()[2], f"{tree}/{path}", is_submodule=True)


def _remove_unused(repository: str, own: str) -> None:
    """Remove the scratch folder `own`, and those of killed runs, and make git forget them.

    `git worktree prune` would also forget the user's work trees on a disk that is not mounted.
    """
    with suppress(GitError, OSError):
        remove(own)
        listed = git(repository, "worktree", "list", "--porcelain")
        for tree, scratch in re.findall(rf"^worktree ((.*/{_PREFIX}\w{{8}})/.+)", listed, re.M):
            with suppress(GitError, OSError):  # The lock is held, or another user owns the folder.
                if os.path.isdir(scratch):
                    _remove_unless_locked(scratch)
                git(repository, "worktree", "remove", "--force", "--force", tree)


def _remove_unless_locked(scratch: str) -> None:
    lock = os.open(scratch, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        remove(scratch)
    finally:
        os.close(lock)


def _unknown(revision: str, folder: str) -> Refused:
    message = f"against={revision} is neither a folder nor a git revision"
    help = "name a folder of tasks, from dodo.py's, or a revision that `git fetch` has brought"
    return refused("no-tasks", folder, message, help=help)
