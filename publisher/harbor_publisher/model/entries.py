"""Entries describe a folder's paths as a plain value, with the SHA-256 of each file."""

import hashlib
import os
from stat import S_IFDIR, S_IFREG, S_ISDIR, S_ISLNK, S_ISREG
from typing import NamedTuple

from ..base.listing import Listing
from ..base.problems import Problem, os_errors, raise_any
from ..base.reading import as_text, read_bytes, too_large

FOLDER = S_IFDIR | 0o755
FILE = S_IFREG | 0o644
SCRIPT = S_IFREG | 0o755


class Entry(NamedTuple):
    mode: int
    """The `st_mode`: the kind of entry and its permission bits."""
    origin: str
    """The source file to copy, or that `data` was made from. "" stands for the whole task."""
    data: bytes | None = None
    size: int = 0
    """The size of the file to copy."""
    sha256: str = ""
    """The digest of the file to copy, once it is known."""

    @property
    def published_size(self) -> int:
        return self.size if self.data is None else len(self.data)

    def read(self, limit: int) -> bytes:
        if self.data is None:
            return read_bytes(self.origin, limit)
        if len(self.data) > limit:
            raise too_large(self.origin, "the rendered file", limit)
        return self.data

    def head(self, length: int) -> bytes:
        if self.data is not None:
            return self.data[:length]
        with os_errors("unreadable", self.origin), open(self.origin, "rb") as file:
            return file.read(length)

    def text(self, length: int) -> str:
        """Return the first `length` bytes as text, for a check that searches it."""
        return as_text(self.head(length))


Entries = dict[str, Entry]
"""The keys are published paths, parents first."""

Content = dict[str, tuple[int, str]]
"""Each published path's mode and, for a file, its SHA-256."""


def copies(folder: str, listing: Listing) -> Entries:
    """Make an entry that copies each path of the listing."""
    return {
        path: Entry(status.st_mode, f"{folder}/{path}", None, status.st_size)
        for path, status in listing.items()
        if path
    }


def require_plain(entries: Entries) -> None:
    raise_any(
        [
            Problem("link", entry.origin, "a symbolic link cannot be published")
            if S_ISLNK(entry.mode)
            else Problem(
                "special-file", entry.origin, "a socket, pipe or device cannot be published"
            )
            for entry in entries.values()
            if not (S_ISREG(entry.mode) or S_ISDIR(entry.mode))
        ]
    )


def is_file(entries: Entries, path: str) -> bool:
    return path in entries and S_ISREG(entries[path].mode)


def empty_folders(entries: Entries) -> list[str]:
    parents = {path.rpartition("/")[0] for path in entries}
    return [path for path, entry in entries.items() if S_ISDIR(entry.mode) and path not in parents]


def hashed(entries: Entries) -> Entries:
    """Return the entries with their digests, so that no later step reads a file for one."""
    return {path: entry._replace(sha256=sha256_of(entry)) for path, entry in entries.items()}


def content_of(entries: Entries) -> Content:
    """Return the content that writing `entries` would give."""
    return {path: (entry.mode, sha256_of(entry)) for path, entry in entries.items()}


def file_digest(path: str) -> str:
    """Return a file's SHA-256, or "" if there is no file, or "?" if it cannot be read."""
    if not os.path.isfile(path):
        return "?" if os.path.lexists(path) else ""
    try:
        return _hash_file(path)
    except OSError:
        return "?"


def sha256_of(entry: Entry) -> str:
    if entry.data is not None:
        return hashlib.sha256(entry.data).hexdigest()
    if entry.sha256 or not S_ISREG(entry.mode):
        return entry.sha256
    with os_errors("unreadable", entry.origin):
        return _hash_file(entry.origin)


def _hash_file(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
