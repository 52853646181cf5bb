"""Where a folder on disk differs from a plan."""

from stat import S_IFMT, S_ISDIR, S_IXUSR

from .covered import Listing, walk
from .plan import FOLDER, Entries, Entry, copies, sha256_of
from .problems import Refused


def look(folder: str) -> Listing:
    """All of a published folder; empty if it is absent or cannot be listed."""
    try:
        return walk(folder)
    except (OSError, Refused):
        return {}


def difference(entries: Entries, folder: str, listing: Listing, loose: bool = False) -> str | None:
    """A path at which the task in `folder` is not `entries`: "" for the folder itself.

    A `loose` comparison sees only what git keeps: bytes and the executable bit of files.
    """
    if not listing or not _same_mode(listing[""].st_mode, FOLDER, loose):
        return ""
    found = copies(folder, listing)
    paths = sorted(entries.keys() | found.keys())
    if loose:
        paths = [
            p for p in paths if any(p in e and not S_ISDIR(e[p].mode) for e in (entries, found))
        ]
    # Cheapest first, so that a big file is read only if all else is equal.
    unlike = [path for path in paths if not _alike(entries.get(path), found.get(path), loose)]
    if unlike:
        return min(unlike, key=lambda path: _rank(entries.get(path) or found[path]))
    paths.sort(key=lambda path: (_rank(entries[path]), found[path].size))
    return next((path for path in paths if not same(entries[path], found[path], loose)), None)


def same(wanted: Entry, found: Entry, loose: bool = False) -> bool:
    try:
        return _alike(wanted, found, loose) and sha256_of(wanted) == sha256_of(found)
    except Refused:
        return False


def _rank(entry: Entry) -> tuple[bool, bool]:
    """An author's file explains a difference better than a folder or a generated file."""
    return S_ISDIR(entry.mode), not entry.origin


def _alike(wanted: Entry | None, found: Entry | None, loose: bool) -> bool:
    if not wanted or not found or not _same_mode(wanted.mode, found.mode, loose):
        return False
    size = wanted.size if wanted.data is None else len(wanted.data)
    return S_ISDIR(wanted.mode) or size == found.size


def _same_mode(one: int, other: int, loose: bool) -> bool:
    return not (S_IFMT(one ^ other) or (one ^ other) & S_IXUSR) if loose else one == other
