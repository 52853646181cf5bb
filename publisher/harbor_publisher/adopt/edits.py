"""Changes to the repo that all happen, or are all taken back."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..base.problems import refused


class Edits:
    """Each change notes its undoing first, since Ctrl-C may come between any two lines."""

    def __init__(self, undo: ExitStack, aside: str) -> None:
        self._undo, self._aside = undo, aside
        self._removed = 0

    def create(self, path: str, data: bytes, mode: int = 0o666) -> None:
        self._begin_file(path)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)

    def copy(self, origin: str, path: str) -> None:
        self._begin_file(path)
        shutil.copy(origin, path)

    def append(self, path: str, data: bytes) -> None:
        if not os.path.lexists(path):
            self.create(path, data)
            return
        with open(path, "ab") as file:
            self._on_failure(os.truncate, path, file.tell())
            file.write(data)

    def make_folder(self, path: str) -> None:
        if not os.path.isdir(path):
            self.make_folder(os.path.dirname(path))
            self._on_failure(_remove_folder, path)
            os.mkdir(path)

    def remove(self, path: str) -> None:
        """A file or a folder is only moved aside, so putting it back needs no free space."""
        self.make_folder(self._aside)
        self._removed += 1
        kept = f"{self._aside}/{self._removed}"
        self._on_failure(os.rename, kept, path)
        os.rename(path, kept)

    def _begin_file(self, path: str) -> None:
        if os.path.lexists(path):
            raise refused("init-failed", path, "it is in the way of a new file")
        self.make_folder(os.path.dirname(path))
        self._on_failure(os.unlink, path)

    def _on_failure(self, function: Callable[..., None], *arguments: object) -> None:
        def undo() -> None:
            with suppress(FileNotFoundError):  # The change was never made.
                function(*arguments)

        self._undo.callback(undo)


def _remove_folder(path: str) -> None:
    if os.path.isdir(path):
        os.rmdir(path)


@contextmanager
def all_or_nothing(root: str) -> Iterator[Edits]:
    aside = f"{root}/.harbor-init-{os.urandom(4).hex()}"
    with ExitStack() as undo:
        yield Edits(undo, aside)
        undo.pop_all()
    shutil.rmtree(aside, ignore_errors=True)
