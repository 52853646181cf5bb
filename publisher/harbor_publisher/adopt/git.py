"""Ask git about the files that might move. Paths are absolute, and no call changes the repo."""

import os
from collections.abc import Iterable

from ..base.git import SUBMODULE_MODE, GitError, git, items
from ..base.names import inside
from ..base.problems import Problem, Refused, refused

_CONTENT_ATTRIBUTES = (
    *("text", "eol", "crlf", "filter", "ident", "working-tree-encoding"),
    *("export-ignore", "export-subst"),
)
"""These attributes decide which bytes a clone or an archive gets."""


class Repository:
    """The git repository that holds a folder, as it is when this object is made."""

    def __init__(self, folder: str) -> None:
        self.top = folder
        self.top = self._git("rev-parse", "--show-toplevel").removesuffix("\n")
        self.blobs: dict[str, str] = {}
        """The object id that the index has for each tracked path."""
        self.committed: set[str] = set()
        """The files that are the same in HEAD, in the index and on disk."""
        self._absent: list[str] = []
        changed = self._changed()
        for line in items(self._git("ls-files", "-z", "-v", "--stage")):
            fields, _, name = line.partition("\t")
            tag, mode, blob, _ = fields.split()
            path = f"{self.top}/{name}"
            self.blobs[path] = blob
            # A tag other than H means that git was told not to look at the file.
            if tag == "H" and name not in changed:
                self.committed.add(path)
            if tag != "H" and not os.path.lexists(path):
                self._absent.append(path)
            if mode == SUBMODULE_MODE and not os.path.lexists(f"{path}/.git"):
                self._absent.append(path)
        self.records_modes = self._setting("core.fileMode", default=True)

    def require_checked_out(self, source: str) -> None:
        """Refuse a checkout that may lack tasks, since they would gain the layer's files."""
        if self._setting("core.sparseCheckout", default=False):
            message = "--share cannot check the tasks that a sparse checkout leaves out"
            advice = "run `git sparse-checkout disable`, or use a full clone"
            raise refused("init-failed", self.top, message, help=advice)
        for path in self._absent:
            if inside(path, source):
                message = "git tracks this path, but it is not checked out for --share to check"
                advice = "use a clone that was made with `git clone --recurse-submodules`"
                raise refused("init-failed", path, message, help=advice)
        for path in self.blobs:
            is_config = os.path.basename(path) in ("task.toml", "task.template.toml")
            if is_config and inside(path, source) and not os.path.lexists(path):
                message = "git still has this deleted task, so --share cannot check it"
                advice = "commit the deletion, or bring the task back with `git restore`"
                raise refused("init-failed", path, message, help=advice)

    def blob_at(self, file: str, path: str) -> str:
        """Return the object id that `git add` would give `file` if it were at `path`."""
        place = os.path.relpath(path, self.top)
        return self._git("hash-object", f"--path={place}", "--", file).strip()

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Return the paths that `git add` would skip, whether or not they exist."""
        hidden = self._git("check-ignore", "--no-index", "-z", "--stdin", stdin=paths)
        return set(items(hidden)) - self.blobs.keys()

    def content_attributes(self, paths: Iterable[str]) -> dict[str, dict[str, str]]:
        """Return, for each path, the values of the attributes that can change its bytes."""
        words = items(self._git("check-attr", "-z", "--stdin", *_CONTENT_ATTRIBUTES, stdin=paths))
        found: dict[str, dict[str, str]] = {}
        for path, name, value in zip(words[::3], words[1::3], words[2::3], strict=True):
            found.setdefault(path, {})[name] = value
        return found

    def _changed(self) -> set[str]:
        # With this setting, a changed mode counts whatever the repo's own setting says.
        status = self._git(
            "-c", "core.fileMode=true", "status", "--porcelain", "-z", "--no-renames", "-uno"
        )
        return {line[3:] for line in items(status)}

    def _setting(self, name: str, default: bool) -> bool:
        return self._git("config", "--type=bool", f"--default={default}", name) == "true\n"

    def _git(self, *arguments: str, stdin: Iterable[str] = ()) -> str:
        statuses = (0, 1) if arguments[0] == "check-ignore" else (0,)  # 1: nothing is ignored.
        try:
            return git(self.top, *arguments, stdin=stdin, ok=statuses)
        except GitError as error:
            message = "--share removes only what git has committed, and git cannot say what that is"
            advice = "commit the tasks to a git repository, or leave out --share"
            problem = Problem("init-failed", self.top, message, help=advice, detail=str(error))
            raise Refused(problem) from None
