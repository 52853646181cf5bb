"""What git knows of the files that might move. Paths are absolute, and no call changes the repo."""

import os
import subprocess
from collections.abc import Iterable

from ..base.problems import Problem, Refused


class Git:
    def __init__(self, folder: str) -> None:
        self._top = folder
        self._top = self._ask("rev-parse", "--show-toplevel")[0].removesuffix("\n")
        listed = self._ask("ls-files", "-z", "-v")
        self.tracked = {f"{self._top}/{line[2:]}" for line in listed}
        # A tag other than H means that git was told not to look at the file.
        watched = {line[2:] for line in listed if line.startswith("H")}
        # With this setting, a changed mode counts whatever the repo's own setting says.
        status = self._ask(
            "-c", "core.fileMode=true", "status", "--porcelain", "-z", "--no-renames", "-uno"
        )
        changed = {line[3:] for line in status}
        self.committed = {f"{self._top}/{path}" for path in watched - changed}
        """The files that are the same in HEAD, in the index and on disk."""
        setting = self._ask("config", "-z", "--type=bool", "--default=true", "core.fileMode")
        self.records_modes = setting == ["true"]

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Those that `git add` would pass over, whether or not they exist."""
        hidden = self._ask("check-ignore", "--no-index", "-z", "--stdin", given=paths)
        return set(hidden) - self.tracked

    def attributes(self, paths: Iterable[str]) -> dict[str, dict[str, str]]:
        """Of each path that has any."""
        words = self._ask("check-attr", "--all", "-z", "--stdin", given=paths)
        found: dict[str, dict[str, str]] = {}
        for path, name, value in zip(words[::3], words[1::3], words[2::3], strict=True):
            found.setdefault(path, {})[name] = value
        return found

    def _ask(self, *arguments: str, given: Iterable[str] = ()) -> list[str]:
        try:
            done = subprocess.run(
                ["git", "--no-optional-locks", *arguments],
                cwd=self._top,
                input=b"".join(os.fsencode(path) + b"\0" for path in given),
                capture_output=True,
            )
        except OSError as error:
            raise self._failure(f"git cannot be run: {error.strerror}") from None
        if done.returncode not in (0, 1):  # check-ignore gives 1 if nothing is ignored.
            raise self._failure(os.fsdecode(done.stderr))
        return [os.fsdecode(word) for word in done.stdout.split(b"\0") if word]

    def _failure(self, cause: str) -> Refused:
        message = "--share removes only what git has committed, and git cannot say what that is"
        cure = "commit the tasks to a git repository, or leave out --share"
        return Refused(Problem("init-failed", self._top, message, help=cure, detail=cause))
