"""An atomic, durable commit needs these file system calls, which `os` lacks."""

import errno
import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from stat import S_IMODE, S_IRWXU, S_ISDIR
from typing import Any, TypeVar

T = TypeVar("T")
_AT_FDCWD = -100
_FICLONE = 0x40049409
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS


def exchange(one: str, other: str) -> bool:
    """Swap two paths in one step. Return False if this system or file system cannot."""
    a, b = os.fsencode(one), os.fsencode(other)
    if sys.platform == "darwin":
        code = _call("renamex_np", a, b, _EXCHANGE)
    else:
        code = _call("renameat2", _AT_FDCWD, a, _AT_FDCWD, b, _EXCHANGE)
    if code in (errno.ENOSYS, errno.EINVAL, errno.ENOTSUP):
        return False
    if code:
        raise OSError(code, os.strerror(code), other)
    return True


def sync(folder: str) -> None:
    """Flush the folder's whole file system to disk, which is far cheaper than many fsyncs."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        code = _call("syncfs", descriptor)
    finally:
        os.close(descriptor)
    if code == errno.ENOSYS:
        os.sync()
    elif code:
        raise OSError(code, os.strerror(code), folder)


def replace_file(path: str, text: str) -> None:
    """Replace a file atomically and durably. A file that exists keeps its mode.

    The caller keeps other writers away. So the scratch file has one name, and a killed run's goes.
    """
    folder, name = os.path.split(path)
    scratch = f"{folder}/.{name}.doit-harbor"
    try:
        os.makedirs(folder, exist_ok=True)
        remove(scratch)
        with open(scratch, "x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if os.path.exists(path):
            shutil.copymode(path, scratch)
        os.replace(scratch, path)
    finally:
        with suppress(OSError):
            os.unlink(scratch)


def clock_tick_ns(ctime_ns: int) -> int:
    """Return how far apart two changes must be to get different times on this file system."""
    return 20_000_000 if ctime_ns % 1_000_000_000 else 2_000_000_000


def remove(path: str) -> None:
    """Remove whatever is at `path`, read-only folders too. Links are not followed."""
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError:
        return
    if not S_ISDIR(mode):
        os.unlink(path)
        return
    if mode & S_IRWXU != S_IRWXU:
        os.chmod(path, S_IRWXU)
    for entry in _entries(path):
        with suppress(PermissionError):  # The rest goes all the same, and `rmdir` then raises.
            (remove if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
    try:
        os.rmdir(path)
    except OSError as error:
        if error.errno == errno.ENOTEMPTY:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path) from None
        raise


def remove_large(folder: str) -> None:
    """Remove a folder that holds many folders, in several threads."""
    if os.path.isdir(folder) and not os.path.islink(folder):
        with suppress(PermissionError):
            in_threads(remove, [entry.path for entry in _entries(folder)])
    remove(folder)


def clone(source: str, target: str) -> None:
    """Copy a file's bytes to a new one. Where the file system can, the two share their blocks."""
    with open(source, "rb") as old, open(target, "xb") as new, suppress(OSError):
        if sys.platform == "linux":
            fcntl.ioctl(new, _FICLONE, old.fileno())
            return
    shutil.copyfile(source, target)


def link_tree(source: str, target: str) -> bool:
    """Fill `target` with hard links to the files of `source`. Return False if one was copied."""
    os.mkdir(target)
    linked = True
    for entry in _entries(source):
        copy = f"{target}/{entry.name}"
        if entry.is_dir(follow_symlinks=False):
            linked &= link_tree(entry.path, copy)
            continue
        try:
            os.link(entry.path, copy)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.EMLINK, errno.ENOSYS):
                raise
            shutil.copy2(entry.path, copy)
            linked = False
    os.chmod(target, S_IMODE(os.lstat(source).st_mode))
    return linked


def in_threads(function: Callable[[str], T], items: Iterable[str]) -> list[T]:
    """Run many slow system calls at once. A few are not worth the threads."""
    items = list(items)
    if len(items) < 64:
        return list(map(function, items))
    from concurrent.futures import ThreadPoolExecutor

    batches = [items[start : start + 16] for start in range(0, len(items), 16)]
    with ThreadPoolExecutor(8) as pool:
        return list(chain(*pool.map(lambda batch: list(map(function, batch)), batches)))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        return list(found)


def _call(name: str, *args: Any) -> int:
    """Call the C library; return 0 or the errno."""
    import ctypes

    function = getattr(ctypes.CDLL(None, use_errno=True), name, None)
    if function is None:
        return errno.ENOSYS
    return ctypes.get_errno() if function(*args) else 0
