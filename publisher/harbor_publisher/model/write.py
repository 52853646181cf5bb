"""The writer of a plan to disk, which makes no decision about its content."""

import hashlib
import os
import random
import time
from collections.abc import Iterator
from stat import S_IMODE, S_ISDIR

from ..base.filesystem import clone
from ..base.problems import os_errors
from ..base.reading import MIB
from ..model.entries import FOLDER, Content, Entries, Entry

_CLONE_ABOVE_BYTES = 16_384
"""A larger file whose hash is known is cloned, instead of being read a second time."""
_SECOND_NS = 1_000_000_000
_YEAR_SECONDS = 365 * 24 * 3600


def write_folder(entries: Entries, folder: str) -> Content:
    """Make `folder`, holding exactly `entries`."""
    with os_errors("write-failed", folder):
        os.makedirs(folder)
        os.chmod(folder, S_IMODE(FOLDER))
    return write_into(entries, folder)


def write_into(entries: Entries, folder: str) -> Content:
    """Write `entries`, none of which exists yet, hashing while copying."""
    content: Content = {}
    mtime = 0
    for path, entry in entries.items():
        target = f"{folder}/{path}"
        with os_errors("write-failed", target):
            if S_ISDIR(entry.mode):
                os.mkdir(target)
                content[path] = entry.mode, ""
            else:
                content[path] = entry.mode, _write(entry, target)
                mtime = mtime or _unique_mtime(target)
                os.utime(target, ns=(mtime, mtime))
    with os_errors("write-failed", folder):
        # Folders get their modes last, and innermost first, since a mode may forbid writing.
        for path, entry in reversed(entries.items()):
            if S_ISDIR(entry.mode):
                os.chmod(f"{folder}/{path}", S_IMODE(entry.mode))
    return content


def _unique_mtime(file: str) -> int:
    """Choose an mtime that no other folder's files get. `file` was just written.

    BuildKit takes two files of one path, size and mtime for the same, even in different tasks.
    The kernel's own clock for files may tick only every 4 ms, so it does not keep them apart.
    """
    if os.stat(file).st_mtime_ns % _SECOND_NS:
        return time.time_ns()
    # This file system keeps whole seconds only, so the seconds must differ.
    return time.time_ns() - random.SystemRandom().randrange(_YEAR_SECONDS) * _SECOND_NS


def _write(entry: Entry, target: str) -> str:
    if entry.sha256 and entry.data is None and entry.size > _CLONE_ABOVE_BYTES:
        clone(entry.origin, target)
        os.chmod(target, S_IMODE(entry.mode))
        return entry.sha256
    digest = hashlib.sha256()
    with open(target, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        for block in _blocks(entry):
            digest.update(block)
            file.write(block)
        file.flush()  # A write after the chmod would clear a set-user-id bit.
        os.fchmod(file.fileno(), S_IMODE(entry.mode))
    return digest.hexdigest()


def _blocks(entry: Entry) -> Iterator[bytes]:
    if entry.data is not None:
        yield entry.data
        return
    with os_errors("unreadable", entry.origin), open(entry.origin, "rb", buffering=0) as file:
        while block := file.read(min(entry.size + 4096, MIB)):
            yield block
