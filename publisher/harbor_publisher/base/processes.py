"""The child processes of a build, and their logs."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from .reading import as_text

_PR_SET_PDEATHSIG = 1
_TAIL = 262_144
"""Enough for all that buildx prints of an index with many platforms."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def die_with(parent: int) -> None:
    """End this process as soon as its parent is gone, even by `kill -9`."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    if sys.platform == "linux":
        import ctypes

        # The kernel's signal also ends a process that is busy in C code; a thread would not.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
    else:
        threading.Thread(target=watch, daemon=True).start()


def run_tied(command: Sequence[str], **options: Any) -> tuple[int, str]:
    """Run a program; return its status and the end of what it printed, however much that was.

    Neither it nor what it starts outlives this call or this process, even after `kill -9`: a
    shell leads their process group, and kills that as soon as its stdin closes.
    """
    guard = ["/bin/sh", "-c", "read line; kill -9 0"]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(guard, stdin=subprocess.PIPE, process_group=0) as leader,
    ):
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        done = subprocess.run(command, process_group=leader.pid, check=False, **streams | options)
        return done.returncode, _end_of(log)


def tail(log: Path) -> str:
    """Return the end of a log, or "" if it cannot be read."""
    with suppress(OSError), log.open("rb") as file:
        return _end_of(file)
    return ""


def ending(log: str, lines: int) -> str:
    """Return the last lines that are not blank, each cut to a readable length."""
    return "\n".join([line[:300] for line in log.splitlines() if line.strip()][-lines:])


def last_lines(log: str) -> list[str]:
    """Return the last traceback, or else the last few lines."""
    lines = ending(log, 30).splitlines()
    starts = [at for at, line in enumerate(lines) if line.startswith("Traceback")]
    return lines[starts[-1] :] if starts else lines[-5:]


def _end_of(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
    return as_text(file.read(_TAIL))
