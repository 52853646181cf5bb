"""The one way to call git."""

import os
import subprocess
from collections.abc import Collection, Iterable, Mapping

SUBMODULE_MODE = "160000"
"""git lists a submodule with this mode in its index."""
_LOCATING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
"""git sets these for a hook. They hold for the work tree's top only, and mislead git below it."""


class GitError(Exception):
    """git failed or could not be started. The message is in git's own words."""


def git(
    folder: str,
    *arguments: str,
    stdin: Iterable[str] = (),
    env: Mapping[str, str] = {},
    ok: Collection[int] = (0,),
) -> str:
    """Run git in the repository that holds `folder`, and return what it prints.

    Each item of `stdin` is ended by NUL, for `-z --stdin`. A status outside `ok` is a `GitError`.
    """
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-C", folder, *arguments],
            env=environment_without_git() | dict(env),
            input=b"".join(os.fsencode(item) + b"\0" for item in stdin),
            capture_output=True,
        )
    except OSError as error:
        raise GitError(f"git cannot be run: {error.strerror}") from None
    if done.returncode not in ok:
        raise GitError(os.fsdecode(done.stderr).strip())
    return os.fsdecode(done.stdout)


def items(output: str) -> list[str]:
    """Split what git prints under `-z`."""
    return output.split("\0")[:-1]


def work_tree(folder: str) -> str | None:
    """Return the top of the work tree that holds `folder`, or None if there is none.

    git is not asked, so a repository that git refuses to read is not taken for no repository.
    """
    folder = os.path.realpath(folder)
    while not os.path.lexists(os.path.join(folder, ".git")):
        if folder == "/":
            return None
        folder = os.path.dirname(folder)
    return folder


def environment_without_git() -> dict[str, str]:
    """Return this process's variables, less those that tie git to one repository."""
    return {name: value for name, value in os.environ.items() if name not in _LOCATING_VARIABLES}
