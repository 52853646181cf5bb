"""git's index, in which `--share` compares and moves files. Paths are absolute."""

import os
from collections.abc import Iterable, Mapping

from ..base.git import SUBMODULE_MODE, git, items
from ..base.names import inside
from ..base.problems import refused

_LINK_MODE = "120000"
_CONTENT_ATTRIBUTES = (
    *("text", "eol", "crlf", "filter", "ident", "working-tree-encoding"),
    *("export-ignore", "export-subst"),
)
"""The attributes that decide which bytes a clone or an archive gets."""


class Index:
    """The index of the repository that holds a folder, as it was when this object was made."""

    def __init__(self, folder: str) -> None:
        self.top = git(folder, "rev-parse", "--show-toplevel").removesuffix("\n")
        self.entries: dict[str, tuple[str, str]] = {}
        """The object id and the mode of each tracked path."""
        status = git(self.top, "status", "--porcelain", "-z", "--no-renames", "-uno")
        self._faults = {f"{self.top}/{line[3:]}": "is not committed" for line in items(status)}
        for line in items(git(self.top, "ls-files", "-z", "-v", "--stage")):
            fields, _, name = line.partition("\t")
            tag, mode, blob, _ = fields.split()
            path = f"{self.top}/{name}"
            self.entries[path] = blob, mode
            # A tag other than H means that git was told not to look at the file.
            if tag != "H" or (mode == SUBMODULE_MODE and not os.path.lexists(f"{path}/.git")):
                self._faults.setdefault(path, "is not checked out, or is hidden from `git status`")

    def require_committed(self, source: str, configs: Iterable[str], but: Iterable[str]) -> None:
        """Refuse a source whose tasks differ from a clone's, since only these can be checked."""
        faults = {path: "is not tracked" for path in configs if path not in self.entries}
        faults |= self._faults
        for path in sorted(faults.keys() - but):
            if inside(path, source):
                message = f"--share needs committed tasks, and this path {faults[path]}"
                advice = "commit the tasks and use a full checkout, or leave out --share"
                raise refused("init-failed", path, message, help=advice)

    def link_targets(self) -> set[str]:
        """Return the real path to which each tracked symbolic link leads."""
        links = (path for path, (_, mode) in self.entries.items() if mode == _LINK_MODE)
        return set(map(os.path.realpath, links))

    def is_taken(self, path: str) -> bool:
        return os.path.lexists(path) or any(inside(tracked, path) for tracked in self.entries)

    def content_attributes(self, path: str, folders: Iterable[str]) -> list[list[str]]:
        """List the values of the attributes that can change the bytes of `path` in each folder."""
        places = [f"{folder}/{path}" for folder in folders]
        said = git(self.top, "check-attr", "-z", "--stdin", *_CONTENT_ATTRIBUTES, stdin=places)
        values, size = items(said)[2::3], len(_CONTENT_ATTRIBUTES)
        return [values[start : start + size] for start in range(0, len(values), size)]

    def copy(self, origins: Mapping[str, str]) -> None:
        """Give each new path the entry of its origin, as `git mv` does, so no byte is converted."""
        entries = {self._name(new): self.entries[old] for new, old in origins.items()}
        lines = [f"{mode} {blob}\t{name}" for name, (blob, mode) in entries.items()]
        git(self.top, "update-index", "-z", "--index-info", stdin=lines)

    def add(self, path: str) -> None:
        git(self.top, "update-index", "--add", "--", self._name(path))

    def remove(self, paths: Iterable[str]) -> None:
        """Delete files, and the folders that this empties. git refuses if one has been edited."""
        names = [f":(literal){self._name(path)}" for path in paths]
        git(self.top, "rm", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=names)

    def _name(self, path: str) -> str:
        return os.path.relpath(path, self.top)
