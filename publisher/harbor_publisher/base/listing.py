"""Listings of a folder's paths with their stats. No other code walks a task."""

import os
from collections.abc import Callable
from operator import attrgetter
from stat import S_ISDIR

from .problems import Refused
from .reading import MAX_NESTING, too_deep

Listing = dict[str, os.stat_result]
"""A listing maps relative paths to `lstat` results, parents first. The top folder is ""."""

identity = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
"""Any change to a file changes one of these. No program can put the ctime back."""


def walk(
    folder: str,
    wanted: Callable[[str, os.DirEntry[str]], bool] = lambda path, entry: True,
    entered: Callable[[str], bool] = lambda path: True,
) -> Listing:
    """List `folder` without following links. Each folder's `lstat` is older than its listing."""
    listing = {"": os.lstat(folder)}

    def visit(prefix: str, depth: int) -> None:
        if depth > MAX_NESTING:
            raise too_deep(f"{folder}/{prefix.partition('/')[0]}")
        with os.scandir(f"{folder}/{prefix}") as found:
            entries = sorted(found, key=lambda entry: os.fsencode(entry.name))
        for entry in entries:
            path = prefix + entry.name
            if wanted(path, entry):
                listing[path] = status = entry.stat(follow_symlinks=False)
                if S_ISDIR(status.st_mode) and entered(path):
                    visit(f"{path}/", depth + 1)

    if S_ISDIR(listing[""].st_mode):
        visit("", 0)
    return listing


def look(folder: str) -> Listing:
    """List all of a built folder. The listing is empty if the folder is absent or unreadable."""
    try:
        return walk(folder)
    except (OSError, Refused):
        return {}
