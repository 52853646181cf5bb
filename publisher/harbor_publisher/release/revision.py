"""The files of a git revision, written elsewhere. The work tree and the index stay as they are."""

import os
import subprocess

from ..base.problems import Problem, Refused, os_errors, refused

_SUBMODULE = "160000"
"""Its mode in an index."""


def check_out(revision: str, folder: str, into: str) -> str:
    """Write the repository that holds `folder` below `into`. Returns where `folder` is there."""
    commit = _git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if commit.returncode:
        raise _unknown(revision, folder)
    top = _git(folder, "rev-parse", "--show-toplevel").stdout.removesuffix("\n")
    tree = f"{into}/{os.path.basename(top)}"
    _write(top, commit.stdout.strip(), tree, f"{into}/.index")
    return os.path.join(tree, os.path.relpath(os.path.realpath(folder), top))


def _write(repository: str, commit: str, tree: str, index: str) -> None:
    """Through an index of its own; `git archive` would leave out what is marked export-ignore."""

    def git(*arguments: str) -> str:
        done = _git(repository, "-c", "core.splitIndex=false", *arguments, GIT_INDEX_FILE=index)
        if done.returncode:
            message = f"git cannot read the files of commit {commit:.12}"
            cure, said = "run `git fetch` in that folder", done.stderr.strip()
            raise Refused(Problem("bad-revision", repository, message, help=cure, detail=said))
        return done.stdout

    git("read-tree", "--no-sparse-checkout", "--no-recurse-submodules", commit)
    git("checkout-index", "--all", f"--prefix={tree}/")
    for line in git("ls-files", "--stage", "-z").split("\0"):
        entry, _, path = line.partition("\t")
        # A submodule that is not checked out is an empty folder on both sides.
        if entry.startswith(_SUBMODULE) and os.path.lexists(f"{repository}/{path}/.git"):
            _write(f"{repository}/{path}", entry.split()[1], f"{tree}/{path}", index)


def _unknown(revision: str, folder: str) -> Refused:
    if _git(folder, "rev-parse", "--is-shallow-repository").stdout.strip() == "true":
        message = f"{revision} is no folder, and this shallow clone has no such revision"
        cure = (
            "run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`;"
            " on GitHub, give actions/checkout `fetch-depth: 0`"
        )
        return refused("bad-revision", folder, message, help=cure)
    message = f"against={revision} is neither a folder nor a git revision"
    cure = "name a folder of tasks, from dodo.py's, or a revision that `git fetch` has brought"
    return refused("no-tasks", folder, message, help=cure)


def _git(folder: str, *arguments: str, **env: str) -> subprocess.CompletedProcess[str]:
    with os_errors("bad-revision", folder):
        return subprocess.run(
            ["git", "-C", folder, *arguments],
            env=os.environ | env,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            check=False,
        )
