"""The hidden folder beside an output: its lock, and recovery from a run that died."""

import errno
import fcntl
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..base.diagnostics import printable
from ..base.filesystem import remove, remove_large
from ..base.problems import os_errors, refused
from .place import Output

_IGNORE_ALL = b"# doit-harbor's work folder. Deleting it costs only time.\n*\n"


def acquire(output: Output) -> tuple[int, bool]:
    """Lock the output and make it whole. Returns the lock's descriptor, and whether it waited."""
    with os_errors("write-failed", output.work):
        descriptor, waited = _lock(output)
        try:
            ignore = Path(output.work, ".gitignore")
            if not ignore.is_file() or ignore.read_bytes() != _IGNORE_ALL:
                remove(str(ignore))
                ignore.write_bytes(_IGNORE_ALL)
            for folder in (output.stage, output.spare):
                if os.path.islink(folder) or not os.path.isdir(folder):
                    remove(folder)
            recover(output)
        except BaseException:
            os.close(descriptor)
            raise
    return descriptor, waited


def release(output: Output, descriptor: int) -> None:
    with suppress(OSError):
        if os.path.lexists(output.brief):
            os.unlink(output.brief)
    os.close(descriptor)


@contextmanager
def borrowed(output: Output) -> Iterator[None]:
    """Hold the lock, and leave no work folder behind, nor a parent that was made for it."""
    made = [parent for parent in Path(output.work).parents if not parent.exists()]
    descriptor, _ = acquire(output)
    try:
        yield
    finally:
        with suppress(OSError):
            recover(output)
            discard(output, output.stage)
            discard(output, output.spare)
            for name in ("trials", "stamp", "stamp.next", "brief", "left", ".gitignore", "lock"):
                remove_large(f"{output.work}/{name}")
            for folder in (Path(output.work), *made):
                os.rmdir(folder)
        os.close(descriptor)


def discard(output: Output, path: str) -> None:
    """Remove a folder that a publish wrote. What another user put in it is set aside, and said."""
    try:
        remove_large(path)
    except PermissionError:
        os.makedirs(output.left, exist_ok=True)
        os.rename(path, aside := f"{output.left}/{os.urandom(4).hex()}")
        note = f"note: left {aside}: it holds files of an old output that you cannot delete"
        print(printable(note), file=sys.stderr, flush=True)


def recover(output: Output) -> None:
    """Undo or finish a commit that died between its two renames."""
    if os.path.isdir(output.previous) and not os.path.lexists(output.path):
        os.rename(output.previous, output.path)
    elif os.path.lexists(output.previous):
        # Not removed in place: half of it must not be taken for an output later.
        discard(output, output.spare)
        os.rename(output.previous, output.spare)


def folds(output: Output, names: list[str]) -> bool:
    """Whether the output's file system takes any two of these names for the same."""
    with os_errors("write-failed", output.work), tempfile.TemporaryDirectory(dir=output.work) as at:
        for name in names:
            Path(at, name).touch()
        return len(os.listdir(at)) < len(names)


def _lock(output: Output) -> tuple[int, bool]:
    """Take a `lockf` lock: the kernel frees it on any death, and workers do not inherit it."""
    path, waited = f"{output.work}/lock", False
    while True:
        os.makedirs(output.work, exist_ok=True)
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except FileNotFoundError:
            continue
        try:
            try:
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                waiting = f"waiting for another run that is publishing to {output.path}"
                print(printable(waiting), file=sys.stderr, flush=True)
                waited = True
                fcntl.lockf(descriptor, fcntl.LOCK_EX)
            # The run before may have removed the file as it left.
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor, waited
        except OSError as error:
            if error.errno != errno.ENOENT:
                os.close(descriptor)
                if error.errno != errno.EDEADLK:
                    raise
                message = "another run holds this output, and waits for one that this run holds"
                raise refused("write-failed", output.path, message, help="run again") from None
        os.close(descriptor)
