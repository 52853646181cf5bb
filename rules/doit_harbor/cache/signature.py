"""A signature of a folder's stats proves that the folder is unchanged, with no file read."""

import os
import sys
import zlib
from collections.abc import Callable, Iterable
from operator import attrgetter
from stat import S_ISDIR
from typing import Any, NamedTuple

from harbor_publisher.base.filesystem import clock_tick_ns
from harbor_publisher.base.listing import Listing, identity
from harbor_publisher.base.problems import Refused

_SURVIVES_LINKING = attrgetter("st_mode", "st_size", "st_mtime_ns")


class Signature(NamedTuple):
    """A signature sums up a listing. A hash of 0 proves nothing.

    Python's `hash` will do, since a tuple of ints has the same one in every process.
    """

    file_paths: str
    folder_paths: str
    """Both lists hold relative paths, joined by NUL."""
    files: int
    """The hash of the files' stats and the folders' modes."""
    folders: tuple[int, ...]
    """Hashes of the folders' stats, which change when a name comes or goes.

    A built task has one for its folder and one for its twin, which trade places at each commit.
    """

    @classmethod
    def restored(cls, fields: Any) -> "Signature":
        file_paths, folder_paths, files, folders = fields
        return cls(sys.intern(file_paths), sys.intern(folder_paths), files, tuple(folders))

    @property
    def timeless(self) -> int:
        """A hash without the folders' times, which an unpublished file changes too."""
        paths = os.fsencode(f"{self.file_paths}\0{self.folder_paths}")
        return hash((self.files, zlib.crc32(paths))) if self.files else 0

    def with_twin_of(self, before: "Signature") -> "Signature":
        """Add the folder hash of `before`, if both signatures are of the same files."""
        if not self.timeless or self.timeless != before.timeless:
            return self
        both = list(dict.fromkeys([*self.folders, *before.folders]))
        return self._replace(folders=tuple(both[:2]))


def sign(listing: Listing, since_ns: int | None) -> Signature:
    """Sign a listing that was made after `since_ns`, and before any of its files was read.

    A path that changed within a clock tick of that time could change again and look the same, so
    it is left unproven, as in git. None is for folders that only this run can have written.
    """

    def racy(stats: Iterable[os.stat_result]) -> bool:
        times = (status.st_ctime_ns for status in stats)
        return since_ns is not None and any(time + clock_tick_ns(time) > since_ns for time in times)

    files = {path: s for path, s in listing.items() if not S_ISDIR(s.st_mode)}
    folders = {path or ".": s for path, s in listing.items() if S_ISDIR(s.st_mode)}
    return Signature(
        "\0".join(files),
        "\0".join(folders),
        0 if racy(files.values()) else _files_hash(files.values(), folders.values()),
        () if racy(folders.values()) else (_hash(folders.values()),),
    )


def holds(folder: str, signature: Signature) -> bool:
    folders, files = restat(folder, signature.folder_paths, signature.file_paths)
    if not folders:
        return False
    return _hash(folders) in signature.folders and _files_hash(files, folders) == signature.files


def folders_hash(folder: str, signature: Signature) -> int | None:
    """Hash the stats of the signature's folders. Returns None if one is gone.

    If the hash is among the signature's, then `folder` still has the same files.
    """
    [folders] = restat(folder, signature.folder_paths)
    return _hash(folders) if folders else None


def restat(folder: str, *lists: str) -> list[list[os.stat_result]]:
    """Stat each list of paths. All results are empty if one path is gone."""
    try:
        top = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            return [[os.lstat(p, dir_fd=top) for p in paths.split("\0") if p] for paths in lists]
        finally:
            os.close(top)
    except (OSError, ValueError):
        return [[] for _ in lists]


def renew(
    folder: str, signature: Signature, lister: Callable[[], Listing], since_ns: int
) -> Signature | None:
    """Sign the folder anew, if no file of `signature` has changed, come or gone."""
    if holds(folder, signature):
        return signature
    try:
        now = sign(lister(), since_ns)
    except Refused:
        return None
    return now if now.files and now.timeless == signature.timeless else None


def linked_hash(folder: str, signature: Signature) -> int:
    """Hash what stays the same when the folder's files gain or lose hard links."""
    [files] = restat(folder, signature.file_paths)
    return hash(tuple(map(_SURVIVES_LINKING, files)))


def _hash(stats: Iterable[os.stat_result]) -> int:
    return hash(tuple(map(identity, stats)))


def _files_hash(files: Iterable[os.stat_result], folders: Iterable[os.stat_result]) -> int:
    return hash((_hash(files), *[status.st_mode for status in folders]))
