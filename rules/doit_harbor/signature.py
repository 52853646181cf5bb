"""Stat signatures: proof, without reading a file, that a folder is as it was."""

import os
import zlib
from collections.abc import Callable, Iterable
from operator import attrgetter
from stat import S_ISDIR
from typing import NamedTuple

from harbor_publisher.covered import Listing
from harbor_publisher.filesystem import grain_ns
from harbor_publisher.problems import Refused

# The ctime is what no program can put back. A tuple of ints has the same hash in every process.
_FIELDS = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
_SURVIVES_LINKING = attrgetter("st_mode", "st_size", "st_mtime_ns")


class Signature(NamedTuple):
    """A hash of 0 proves nothing."""

    paths: str
    """Relative, joined by NUL."""
    whole: int
    """Of every path. A folder's times cover its names, so this needs no listing to be checked."""
    files: int
    """Without the folders' times, which also change with files that are not covered."""


def sign(listing: Listing, since_ns: int | None) -> Signature:
    """Sign a listing that was made after `since_ns`, and before any of its files was read.

    A path that changed within the clock's grain of that time could change again and look the
    same, so it is left unproven. None is for folders that only this run can have written.
    """
    stats = listing.values()
    racy = [s for s in stats if since_ns and s.st_ctime_ns + grain_ns(s.st_ctime_ns) > since_ns]
    paths = "\0".join(path or "." for path in listing)
    files = hash((_hash(stats, _FIELDS), zlib.crc32(os.fsencode(paths))))
    proven = all(S_ISDIR(status.st_mode) for status in racy)
    return Signature(paths, 0 if racy else hash(tuple(map(_FIELDS, stats))), files * proven)


def restat(folder: str, signature: Signature) -> list[os.stat_result]:
    """The signed paths as they are now; empty if one is gone."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            return [os.lstat(path, dir_fd=descriptor) for path in signature.paths.split("\0")]
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return []


def holds(stats: list[os.stat_result], signature: Signature) -> bool:
    return hash(tuple(map(_FIELDS, stats))) == signature.whole


def renew(
    folder: str, signature: Signature, lister: Callable[[str], Listing], since_ns: int
) -> Signature | None:
    """The folder's signature of today if no file of `signature` changed, came or went."""
    if holds(restat(folder, signature), signature):
        return signature
    try:
        now = sign(lister(folder), since_ns)
    except Refused:
        return None
    return now if now.files and now.files == signature.files else None


def linked_hash(stats: Iterable[os.stat_result]) -> int:
    """Equal for a folder and its twin of hard links."""
    return _hash(stats, _SURVIVES_LINKING)


def _hash(stats: Iterable[os.stat_result], fields: Callable[[os.stat_result], object]) -> int:
    return hash(tuple(s.st_mode if S_ISDIR(s.st_mode) else fields(s) for s in stats))
