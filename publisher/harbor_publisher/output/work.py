"""The hidden folder beside an output keeps runs apart, and undoes a run that died."""

import errno
import fcntl
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..base.diagnostics import printable
from ..base.filesystem import remove, remove_large
from ..base.problems import os_errors, refused
from ..model.layout import MARKER, PUBLISHED_NAMES
from .compare import names_in
from .place import Output, is_junk, marked_in

_IGNORE_ALL = b"# doit-harbor's work folder. Deleting it costs only time, unless it has left/.\n*\n"


def make_work_folder(output: Output) -> None:
    os.makedirs(output.work, exist_ok=True)
    ignore = Path(output.work, ".gitignore")
    if not ignore.is_file() or ignore.read_bytes() != _IGNORE_ALL:
        remove(str(ignore))
        ignore.write_bytes(_IGNORE_ALL)


def acquire(
    output: Output, command: str, before_waiting: Callable[[], None] = lambda: None
) -> tuple[int, bool]:
    """Lock the output and repair it. Return the lock's descriptor, and whether this run waited."""
    with os_errors("write-failed", output.work):
        descriptor, waited = _take_lock(output, before_waiting)
        try:
            os.ftruncate(descriptor, 0)
            with suppress(OSError):  # It only tells a run that waits what for.
                os.write(descriptor, os.fsencode(f"`{command}` (process {os.getpid()})"))
            make_work_folder(output)
            for folder in (output.stage, output.spare):
                if os.path.islink(folder) or not os.path.isdir(folder):
                    remove(folder)
            rescue(output)
            # If the stage was once the output, it is one no more when this run stages tasks in it.
            discard(output, f"{output.stage}/{MARKER}")
            recover(output)
        except BaseException:
            os.close(descriptor)
            raise
    return descriptor, waited


def release(descriptor: int) -> None:
    with suppress(OSError):
        os.ftruncate(descriptor, 0)
    os.close(descriptor)


@contextmanager
def borrowed(output: Output, command: str) -> Iterator[None]:
    """Lock the output for a while, and then remove the work folder and parents made for it."""
    made = [parent for parent in Path(output.work).parents if not parent.exists()]
    descriptor, _ = acquire(output, command)
    try:
        yield
    finally:
        with suppress(OSError):
            rescue(output)
            recover(output)
            discard(output, output.stage)
            discard(output, output.spare)
            for name in ("trials", "stamp", "stamp.next", "lock"):
                remove_large(f"{output.work}/{name}")
            if os.listdir(output.work) == [".gitignore"]:
                remove(f"{output.work}/.gitignore")
            for folder in (Path(output.work), *made):
                os.rmdir(folder)
        os.close(descriptor)


def discard(output: Output, path: str) -> None:
    """Remove what a publish wrote. What someone else put in it is moved to left/, with a note."""
    trees = (output.path, output.stage, output.spare, output.moved_spare, output.previous)
    if path in trees:
        for name in _names(path):
            _rescue_from_task(output, f"{path}/{name}")
    elif os.path.dirname(path) in trees:
        _rescue_from_task(output, path)
    try:
        remove_large(path)
    except PermissionError:
        set_aside(output, path, "it holds files of an old output that you cannot delete")


def _rescue_from_task(output: Output, folder: str) -> None:
    """`harbor run -p .` in a published task writes jobs/ there, which holds paid results."""
    for name in _names(folder):
        path = f"{folder}/{name}"
        if name not in PUBLISHED_NAMES and not is_junk(path) and not is_junk(folder):
            set_aside(
                output, path, f"it was in {os.path.basename(folder)}, and no publish wrote it"
            )


def _names(folder: str) -> list[str]:
    """List a folder. A file, a link and a folder that cannot be read have no names."""
    with suppress(OSError):
        return [] if os.path.islink(folder) else sorted(os.listdir(folder))
    return []


def set_aside(output: Output, path: str, why: str = "no publish wrote it") -> None:
    folder = f"{output.left}/{os.urandom(4).hex()}"
    os.makedirs(folder)
    os.rename(path, aside := f"{folder}/{os.path.basename(path)}")
    print(printable(f"note: left {aside}: {why}"), file=sys.stderr, flush=True)


def rescue(output: Output) -> None:
    """Set aside someone's work in a folder that was once the output.

    A shell that stands in the output stays in that folder when it is swapped, and writes there.
    """
    was_output = [tree for tree in (output.stage, output.previous) if marked_in(tree)]
    for tree in (output.spare, *was_output):
        names = names_in(tree) - marked_in(tree)
        if names and tree == output.spare:
            names -= marked_in(output.path)
            # A commit that died has linked staged tasks into the spare. Only the stage shows that.
            for name in names & names_in(output.stage):
                discard(output, f"{tree}/{name}")
                names.remove(name)
        for name in sorted(names):
            if not name.startswith(".harbor-") and not is_junk(f"{tree}/{name}"):
                set_aside(output, f"{tree}/{name}")


def recover(output: Output) -> None:
    """Undo or finish a commit that died between its two renames."""
    if os.path.isdir(output.previous) and not os.path.lexists(output.path):
        os.rename(output.previous, output.path)
    elif os.path.lexists(output.previous):
        # Not removed in place: half of it must not be taken for an output later.
        discard(output, output.spare)
        os.rename(output.previous, output.spare)


def folds(output: Output, names: list[str]) -> bool:
    """Tell whether the output's file system takes any two of these names for the same."""
    with os_errors("write-failed", output.work), tempfile.TemporaryDirectory(dir=output.work) as at:
        for name in names:
            Path(at, name).touch()
        return len(os.listdir(at)) < len(names)


def _take_lock(output: Output, before_waiting: Callable[[], None]) -> tuple[int, bool]:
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
                holder = os.fsdecode(os.pread(descriptor, 500, 0))
                waiting = f"waiting for another run that holds {output.path}"
                waiting += f": {holder}" if holder else ""
                print(printable(waiting), file=sys.stderr, flush=True)
                waited = True
                before_waiting()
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
