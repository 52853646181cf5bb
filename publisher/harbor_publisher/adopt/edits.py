"""Change the repo so that either every change happens or none does."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..base.filesystem import remove
from ..base.problems import refused

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Edits:
    """Each change first notes how to undo it, since Ctrl-C may come between any two lines."""

    def __init__(self, undo: ExitStack, scratch: str) -> None:
        self._undo = undo
        self._scratch = scratch
        self._scratch_names = 0

    @contextmanager
    def creating(self, path: str) -> Iterator[str]:
        """Yield a scratch path to write a file or a folder at, and then rename it to `path`.

        A run that is killed therefore leaves nothing half written for the next one to find.
        """
        draft = self._scratch_path()
        yield draft
        if os.path.lexists(path):
            raise refused("init-failed", path, "harbor-init would overwrite this path")
        self._make_folder(os.path.dirname(path))
        self._rename(draft, path)

    def create_file(self, path: str, data: bytes) -> None:
        with self.creating(path) as draft, open(draft, "xb") as file:
            file.write(data)

    def append(self, path: str, data: bytes) -> None:
        if not os.path.lexists(path):
            self.create_file(path, data)
            return
        with open(path, "ab") as file:
            self._on_failure(os.truncate, path, file.tell())
            file.write(data)

    def remove(self, path: str) -> None:
        """Move a file or a folder aside, so that putting it back needs no free space."""
        self._rename(path, self._scratch_path())

    def _rename(self, old: str, new: str) -> None:
        self._on_failure(os.rename, new, old)
        os.rename(old, new)

    def _make_folder(self, path: str) -> None:
        if not os.path.isdir(path):
            self._make_folder(os.path.dirname(path))
            self._on_failure(_remove_folder, path)
            os.mkdir(path)

    def _scratch_path(self) -> str:
        os.makedirs(self._scratch, exist_ok=True)
        self._scratch_names += 1
        return f"{self._scratch}/{self._scratch_names}"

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
    scratch = f"{root}/.harbor-init-{os.urandom(4).hex()}"
    undo = ExitStack()
    try:
        yield Edits(undo, scratch)
        undo.pop_all()
    finally:
        with _signals_delayed():
            undo.close()  # If this raises, the scratch folder stays, with the files it holds.
            remove(scratch)


@contextmanager
def _signals_delayed() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
