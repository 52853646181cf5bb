"""Where the output may be, and which of its entries a publish wrote."""

import errno
import hashlib
import json
import os
from collections.abc import Iterable
from typing import NamedTuple

from ..base.names import inside
from ..base.problems import Problem, collecting, os_errors, raise_any, refused
from ..base.reading import MAX_RENDERED, lookup, read_bytes
from ..model.entries import FILE, Entry
from ..model.layout import MARKER, ROOT_FILES, ROOT_FOLDERS
from ..source.rows import ROW_FOLDERS

FORMAT = 1
_GIT_HELP = (
    "keep the repository outside the output: git --git-dir=<elsewhere> --work-tree=<output> ..."
)


class Output(NamedTuple):
    path: str
    """The path is absolute, with links resolved."""

    @property
    def work(self) -> str:
        """The work folder is beside the output: on its file system, and unseen by `harbor run`."""
        parent, name = os.path.split(self.path)
        return os.path.join(parent, f".{name}.publish")

    @property
    def stage(self) -> str:
        """The stage holds the tasks that were built and differ from the output."""
        return f"{self.work}/stage"

    @property
    def spare(self) -> str:
        """The spare becomes the next output. It holds hard links to the files of each task."""
        return f"{self.work}/spare"

    @property
    def moved_spare(self) -> str:
        """A commit moves the spare here and back, to find out whether it can be moved."""
        return f"{self.stage}/{MARKER}"

    @property
    def previous(self) -> str:
        """The old output's place between two renames, on a system that cannot swap folders."""
        return f"{self.work}/previous"

    @property
    def left(self) -> str:
        """The place for what was in an old output, and is someone's work or cannot be deleted."""
        return f"{self.work}/left"

    @property
    def previews(self) -> str:
        return f"{self.work}/preview"

    def newest_build(self, task_id: str) -> str:
        """A task's newest build is in the stage until a commit moves it to the output."""
        staged = f"{self.stage}/{task_id}"
        return staged if os.path.lexists(staged) else f"{self.path}/{task_id}"

    def jobs(self, source: str) -> str:
        """Harbor's jobs go in the work folder, or in the user's cache if that is in the source."""
        if not inside(self.work, source):
            return f"{self.work}/trials"
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        name = hashlib.sha256(os.fsencode(self.work)).hexdigest()[:16]
        return os.path.abspath(f"{cache}/doit-harbor/{name}")

    @property
    def stamp(self) -> str:
        return f"{self.work}/stamp"


def check_place(output: Output, source: str, task_folders: Iterable[str]) -> None:
    """Refuse an output that would replace the source, or become a part of a task."""
    path = output.path
    if os.path.lexists(path) and not os.path.isdir(path):
        raise refused("bad-output", path, "the output is a file")
    if inside(source, path):
        relation = "is" if source == path else "contains"
        raise refused("bad-output", path, f"the output {relation} the source")
    for folder in task_folders if inside(path, source) else ():
        top = path[len(folder) + 1 :].partition("/")[0]
        if top in {*ROOT_FOLDERS, *ROOT_FILES, ROW_FOLDERS} and inside(path, folder):
            message = f"the output lies in the covered files of {os.path.basename(folder)}"
            raise refused("bad-output", path, message)


def marker(names: Iterable[str]) -> Entry:
    document = {"format": FORMAT, "entries": sorted(names)}
    return Entry(FILE, "", json.dumps(document, indent=1).encode() + b"\n")


def survey(output: Output) -> tuple[set[str], list[str]]:
    """Return the names at the output's root that a publish wrote, and those that it did not."""
    if not os.path.lexists(output.path):
        return set(), []
    with os_errors("unreadable", output.path):
        names = set(os.listdir(output.path))
    written = names & _marked(f"{output.path}/{MARKER}") if MARKER in names else set()
    return written, sorted(name for name in names - written if not is_junk(f"{output.path}/{name}"))


def is_junk(path: str) -> bool:
    """Tell whether an entry in the output is no one's work. A name alone never shows that."""
    name = os.path.basename(path)
    if name == ".DS_Store":
        return os.path.isfile(path) and not os.path.islink(path)
    if name != "__pycache__" or os.path.islink(path):
        return False
    try:
        with os.scandir(path) as found:
            return all(e.name.endswith(".pyc") and e.is_file(follow_symlinks=False) for e in found)
    except OSError:
        return False


def check_movable(output: Output) -> None:
    """Refuse a mount point. Only the error of a rename across it reveals a bind mount."""
    absent = os.urandom(8).hex()
    try:
        os.rename(f"{output.path}/{absent}", f"{os.path.dirname(output.path)}/{absent}")
    except OSError as error:
        if error.errno == errno.EXDEV or os.path.ismount(output.path):
            message = "the output is a mount point, which cannot be swapped for a new folder"
            advice = "publish into a folder inside it, or mount its parent folder"
            raise refused("bad-output", output.path, message, help=advice) from None


def owned(output: Output) -> set[str]:
    """Return the names at the output's root, or refuse it if a publish did not write them all."""
    written, foreign = survey(output)
    advice_for = {".git": _GIT_HELP}
    if foreign and not written:
        message = f"the output is not empty, and no publish wrote it: it holds {foreign[0]}"
        raise refused("bad-output", output.path, message, help=advice_for.get(foreign[0], ""))
    message = "the output holds something that no publish wrote"
    raise_any(
        [
            Problem("foreign-entry", f"{output.path}/{n}", message, help=advice_for.get(n, ""))
            for n in foreign
        ]
    )
    return written


def marked_in(tree: str) -> set[str]:
    """Return the names that a folder's marker lists. A missing or damaged marker lists none."""
    with collecting([]):
        return _marked(f"{tree}/{MARKER}")
    return set()


def _marked(path: str) -> set[str]:
    advice = "restore the marker; or, if the output holds no work of yours, delete the output"
    try:
        document = json.loads(read_bytes(path, MAX_RENDERED))
        version = lookup(document, "format")
        if version > FORMAT:
            message = f"the output has format {version}, from a newer doit-harbor"
            raise refused("bad-output", path, message, help="upgrade doit-harbor")
        return {MARKER, *map(os.fspath, document["entries"])}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        message = "the marker is damaged, so it is not known what a publish wrote"
        raise refused("bad-output", path, message, help=advice) from None
