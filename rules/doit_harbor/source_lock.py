"""The lock that keeps one run from reading a source while another's `after` task rewrites it.

Runs that read share it, and a run whose `after` task must run takes it alone. No run holds it while
waiting for it or for an output, so it causes no deadlock.
"""

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from doit.exceptions import InvalidCommand

from . import orphans

_FILE = ".doit.db.lock"


class SourceLock:
    """A `lockf` lock beside dodo.py. Until `open` has opened its file, it keeps out no one."""

    def __init__(self, dodo: str, command: str, say: Callable[[str], None]) -> None:
        self._path = os.path.join(os.path.realpath(os.path.dirname(dodo)), _FILE)
        self._command, self._say = command, say
        self._file: int | None = None
        self._mode = fcntl.LOCK_UN
        self._writing = ExitStack()
        self._guard: orphans.Guard | None = None
        self._save_state: Callable[[], object] = lambda: None
        self._read_state: Callable[[], None] = lambda: None

    def open(
        self, may_write: bool, save_state: Callable[[], object], read_state: Callable[[], None]
    ) -> None:
        """Open the file. The state is saved after this run's writing, and read after another's."""
        self._save_state, self._read_state = save_state, read_state
        if self._path in orphans.marks().values():
            return  # An `after` task has started this doit, and holds the lock for it.
        flags = os.O_RDWR | os.O_CREAT if may_write else os.O_RDONLY
        if may_write or os.path.exists(self._path):
            try:
                self._file = os.open(self._path, flags | os.O_NOFOLLOW, 0o666)
            except OSError as error:
                why = "a dodo.py with `after` tasks needs this lock, in a folder that you can write"
                raise InvalidCommand(f"cannot open {self._path}: {error.strerror}; {why}") from None

    def hold(self) -> None:
        """Wait until no other run writes, and keep it so."""
        if self._file is not None and self._mode == fcntl.LOCK_UN:
            if not self._try(fcntl.LOCK_SH):
                self._say(f"waiting for another run that makes the source: {self._writer()}")
                fcntl.lockf(self._file, fcntl.LOCK_SH, 1)
                self._mode = fcntl.LOCK_SH
            self._read_state()

    def share(self) -> None:
        """Hold the lock, and let other runs read too."""
        self.hold()
        if self._mode == fcntl.LOCK_EX:
            self._writing.close()
            self._try(fcntl.LOCK_SH)

    def take_alone(self, task: str) -> bool:
        """Take the lock for writing. After False, another run may have done the task meanwhile."""
        if self._file is None or self._mode == fcntl.LOCK_EX:
            return True
        if self._try(fcntl.LOCK_EX):
            self._start_writing(self._file)
            return True
        writer = self._writer()
        self.release()
        self._say(f"waiting for another run that uses the source, which {task} would rewrite")
        # A blocking call would go on waiting after another run has done the task, and only reads.
        while not self._try(fcntl.LOCK_EX):
            if self._writer() != writer:
                self.hold()
                return False
            time.sleep(0.1)
        self._read_state()
        self._start_writing(self._file)
        return False

    def write(self, task: Callable[[], object]) -> object:
        """Run the task that `take_alone` was for, so that none of its programs writes later."""
        return self._guard.run(task) if self._guard else task()

    def release(self) -> None:
        self._writing.close()
        if self._file is not None:
            fcntl.lockf(self._file, fcntl.LOCK_UN, 1)
            self._mode = fcntl.LOCK_UN

    def close(self) -> None:
        self.release()
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _start_writing(self, file: int) -> None:
        with suppress(OSError):  # It only tells a run that waits what for.
            os.ftruncate(file, 0)
            os.pwrite(file, os.fsencode(f"`{self._command}` (process {os.getpid()})"), 0)
        self._writing.callback(self._save_state)
        self._guard = orphans.Guard(self._path)
        self._writing.callback(self._guard.close)

    def _writer(self) -> str:
        assert self._file is not None
        return os.fsdecode(os.pread(self._file, 4096, 0))

    def _try(self, mode: int) -> bool:
        assert self._file is not None
        try:
            fcntl.lockf(self._file, mode | fcntl.LOCK_NB, 1)
        except (BlockingIOError, PermissionError):
            return False
        self._mode = mode
        return True
