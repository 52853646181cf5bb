"""A guard process, which ends the programs of an `after` task that fails or is stopped.

It knows them by a variable in their environment, which it reads in Linux's /proc. A process group
would not do, since a program in a group of its own cannot ask for a password on the terminal.
"""

import fcntl
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from glob import glob

_PREFIX = "DOIT_HARBOR_AFTER_"
_STOP, _QUIT = "stop", "quit"
_GRACE_SECONDS = 2
"""The time between SIGTERM and SIGKILL, in which a program such as `docker run` can clean up."""


def marks() -> dict[str, str]:
    """Return the variable of each guard over this process. Its value is the path of a lock."""
    return {name: value for name, value in os.environ.items() if name.startswith(_PREFIX)}


class Guard:
    """doit's end of the guard, which is told of each task by a line on its stdin."""

    def __init__(self, lock: str) -> None:
        self._lock, pipe = lock, subprocess.PIPE
        command = [sys.executable, "-I", "-S", __file__, lock, str(os.getpid())]
        guard = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, start_new_session=True)
        assert guard.stdin and guard.stdout
        self._process, self._orders, self._answers = guard, guard.stdin, guard.stdout
        self._answers.readline()

    def run(self, task: Callable[[], object]) -> object:
        """Run a task, and end its programs unless it returns None, which is doit's success."""
        name, has_succeeded = _PREFIX + os.urandom(8).hex(), False
        self._tell(name)
        os.environ[name] = self._lock
        try:
            has_succeeded = (failure := task()) is None
            return failure
        finally:
            os.environ.pop(name, None)
            self._tell("" if has_succeeded else _STOP)
            if not has_succeeded:
                self._answers.readline()

    def close(self) -> None:
        self._process.communicate(f"{_QUIT}\n".encode())

    def _tell(self, line: str) -> None:
        with suppress(BrokenPipeError):
            self._orders.write(f"{line}\n".encode())


def _guard(lock: str, parent: int) -> None:
    # The second byte of the lock keeps the next run's guard, and so its task, waiting for this one.
    fcntl.lockf(os.open(lock, os.O_WRONLY), fcntl.LOCK_EX, 1, 1)
    name = ""
    _answer()
    for order in _orders(parent):
        if order == _QUIT:
            return
        if order == _STOP:
            _end_programs(name, parent)
            _answer()
        name = order
    if name.startswith(_PREFIX):
        _end_programs(name, parent)


def _orders(parent: int) -> Iterator[str]:
    """Yield doit's lines until it is dead. A fork of it would keep the pipe open after that."""
    with open(0, "rb", buffering=0, closefd=False) as pipe:
        while (is_ready := select.select([pipe], [], [], 0.1)[0]) or os.getppid() == parent:
            if is_ready:
                if not (line := pipe.readline()):
                    return
                yield line.decode().strip()


def _answer() -> None:
    with suppress(BrokenPipeError):
        os.write(1, b"done\n")


def _end_programs(name: str, parent: int) -> None:
    asked: set[int] = set()
    deadline = time.monotonic() + _GRACE_SECONDS
    while found := {*_marked(name), *_forks()} - {parent, os.getpid()}:
        is_late = time.monotonic() > deadline
        for process in found if is_late else found - asked:
            with suppress(OSError):
                os.kill(process, signal.SIGKILL if is_late else signal.SIGTERM)
        asked |= found
        time.sleep(0.02)


def _marked(name: str) -> Iterator[int]:
    for path in glob("/proc/[0-9]*/environ"):
        with suppress(OSError), open(path, "rb") as file:
            if f"{name}=".encode() in file.read():
                yield int(path.split("/")[2])


def _forks() -> Iterator[int]:
    """Find the workers of `multiprocessing`, which show no new variable but hold our pipe."""
    for path in glob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if os.readlink(path) == os.readlink("/proc/self/fd/0"):
                yield int(path.split("/")[2])


if __name__ == "__main__":
    _guard(sys.argv[1], int(sys.argv[2]))
