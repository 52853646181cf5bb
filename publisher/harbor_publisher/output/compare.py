"""Where a folder on disk differs from a plan.

A `loose` comparison sees only what git keeps: the bytes and the executable bit of files.
"""

import os
from collections.abc import Collection, Iterator
from stat import S_IFMT, S_ISDIR, S_IXUSR

from ..base.listing import Listing
from ..base.problems import Refused, os_errors
from ..model.changes import Change
from ..model.entries import FOLDER, Entries, Entry, copies, sha256_of
from .place import Output, is_junk


def differences(entries: Entries, folder: str, listing: Listing, loose: bool = False) -> list[str]:
    """List where `folder` differs from `entries`, the most telling path first. "" is the folder."""
    if not listing or not _same_mode(listing[""].st_mode, FOLDER, loose):
        return [""]
    found = copies(folder, listing)
    if loose:
        entries, found = _files(entries), _files(found)
    both = found | entries
    paths = [path for path in both if not _same(entries.get(path), found.get(path), loose)]
    # An author's file explains a difference better than a folder or a generated file.
    return sorted(paths, key=lambda path: (S_ISDIR(both[path].mode), not both[path].origin, path))


def names_in(folder: str) -> set[str]:
    with os_errors("unreadable", folder):
        return set(os.listdir(folder)) if os.path.isdir(folder) else set()


def root_changes(
    output: Output, root: Entries, tasks: Collection[str], loose: bool = False
) -> Iterator[Change]:
    """Yield the changes to the output, except those to the folders of `tasks`."""
    names = names_in(output.path)
    with os_errors("unreadable", output.path):
        found = copies(output.path, {n: os.lstat(f"{output.path}/{n}") for n in names & {*root}})
        if names and not loose and os.lstat(output.path).st_mode != FOLDER:
            yield Change("change", ".", "the folder's permissions were changed", output.path)
    for name, entry in sorted(root.items()):
        origin = entry.origin or f"{output.path}/{name}"
        if name not in found:
            yield Change("add", name, "it is not in the output", origin)
        elif not _same(entry, found[name], loose):
            yield Change("change", name, "it differs", origin)
    for name in sorted(name for name in names if name not in tasks and name not in root):
        if not (loose and is_junk(f"{output.path}/{name}")):
            yield Change("remove", name, "it is not in the source", f"{output.path}/{name}")


def _files(entries: Entries) -> Entries:
    return {path: entry for path, entry in entries.items() if not S_ISDIR(entry.mode)}


def _same(wanted: Entry | None, found: Entry | None, loose: bool) -> bool:
    if not wanted or not found or not _same_mode(wanted.mode, found.mode, loose):
        return False
    if S_ISDIR(wanted.mode):
        return True
    try:
        return wanted.published_size == found.size and sha256_of(wanted) == sha256_of(found)
    except Refused:
        return False


def _same_mode(one: int, other: int, loose: bool) -> bool:
    return not (S_IFMT(one ^ other) or (one ^ other) & S_IXUSR) if loose else one == other
