"""A guard process, which ends the programs of an `after` task when doit is stopped or killed.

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
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import glob

_PREFIX = "DOIT_HARBOR_AFTER_"
_GRACE_SECONDS = 2
"""The time between SIGTERM and SIGKILL, in which a program such as `docker run` can clean up."""


def marks() -> dict[str, str]:
    """Return the variable of each guard over this process. Its value is the path of a lock."""
    return {name: value for name, value in os.environ.items() if name.startswith(_PREFIX)}


@contextmanager
def guarded(lock: str) -> Iterator[None]:
    """End the programs that start in this block, unless the block itself ends in the usual way."""
    name, pipe = _PREFIX + os.urandom(8).hex(), subprocess.PIPE
    command = [sys.executable, "-I", "-S", __file__, lock, name, str(os.getpid())]
    with subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, start_new_session=True) as guard:
        assert guard.stdin and guard.stdout
        guard.stdout.readline()
        os.environ[name] = lock
        try:
            yield
        finally:
            os.environ.pop(name, None)
            if sys.exception():
                guard.communicate(b"stop\n")
            guard.kill()


def _guard(lock: str, name: str, parent: str) -> None:
    # The second byte of the lock keeps the next run's guard, and so its task, waiting for this one.
    fcntl.lockf(os.open(lock, os.O_WRONLY), fcntl.LOCK_EX, 1, 1)
    with suppress(BrokenPipeError):
        os.write(1, b"ready\n")
    # A fork of doit would keep the pipe open after doit's death.
    while os.getppid() == int(parent) and not select.select([0], [], [], 0.1)[0]:
        pass
    asked: set[int] = set()
    deadline = time.monotonic() + _GRACE_SECONDS
    while found := set(_marked(name)):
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


if __name__ == "__main__":
    _guard(*sys.argv[1:])
