"""A copy of a git revision's files. The work tree and the index stay as they are."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..base.git import SUBMODULE_MODE, GitError, environment_without_git, git, items, work_tree
from ..base.problems import Problem, Refused, refused
from ..base.processes import run_tied

_UNSHALLOW = (
    "run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`;"
    " on GitHub, give actions/checkout `fetch-depth: 0`"
)


class Checkout(NamedTuple):
    """The files of one commit, in a scratch folder."""

    commit: str
    description: str
    """The commit as a report names it."""
    work_tree: str
    scratch: str

    @property
    def top(self) -> str:
        return f"{self.scratch}/{os.path.basename(self.work_tree)}"

    def path_of(self, folder: str) -> str:
        """Return where a folder of the work tree is in this copy."""
        relative = os.path.relpath(os.path.realpath(folder), self.work_tree)
        return os.path.normpath(os.path.join(self.top, relative))

    def run(
        self, command: Sequence[str], cwd: str, env: Mapping[str, str], rules: str
    ) -> tuple[int, str]:
        """Run the commit's code, and return its status and output. It may not use the work tree.

        `rules` is the folder of the installed rules, which may lie in the work tree.
        """
        here, record = Path(__file__).resolve().parent, Path(self.scratch, ".reached")
        ours = [os.path.realpath(path) for path in (rules, here.parent, self.scratch)]
        search = [str(here / "startup"), *filter(None, [os.environ.get("PYTHONPATH")])]
        ours_env = {
            "PWD": cwd,
            "PYTHONPATH": os.pathsep.join(search),
            "DOIT_HARBOR_REVISION": json.dumps([self.work_tree, self.top, str(record), ours]),
        }
        record.unlink(missing_ok=True)
        result = run_tied(command, cwd=cwd, env={**environment_without_git(), **env, **ours_env})
        if record.exists():
            message = (
                f"the dodo.py of commit {self.commit:.12} uses this path of the work tree,"
                " so the diff would miss changes to it"
            )
            help = (
                "use paths relative to dodo.py, and add to $PYTHONPATH rather than replace it;"
                " or compare with a folder that you have built"
            )
            raise refused("bad-revision", os.fsdecode(record.read_bytes()), message, help=help)
        return result


def check_out(revision: str, folder: str, scratch: str) -> Checkout:
    """Copy the repository that holds `folder`, as it was when this branch left `revision`."""
    top = work_tree(folder)
    if top is None:
        raise _unknown(revision, folder)
    try:
        commit, description = _merge_base(revision, top)
    except GitError as error:
        message, help = f"git cannot look up {revision}", "do as git says"
        raise Refused(Problem("bad-revision", top, message, help=help, detail=str(error))) from None
    checkout = Checkout(commit, description, top, scratch)
    _write(top, commit, checkout.top, f"{scratch}/.index")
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


def _write(repository: str, commit: str, tree: str, index: str) -> None:
    """Write a commit's files through a new index. `git archive` would obey export-ignore."""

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
        if entry.startswith(SUBMODULE_MODE) and os.path.lexists(f"{repository}/{path}/.git"):
            _write(f"{repository}/{path}", entry.split()[1], f"{tree}/{path}", index)


def _unknown(revision: str, folder: str) -> Refused:
    message = f"against={revision} is neither a folder nor a git revision"
    help = "name a folder of tasks, from dodo.py's, or a revision that `git fetch` has brought"
    return refused("no-tasks", folder, message, help=help)
