"""What a task's .gitignore and .harborignore hide, by Harbor's rules."""

import hashlib
import os
from functools import lru_cache
from stat import S_ISREG

from ..base.ignores import Rules, descent
from ..base.reading import MAX_SCRIPT
from ..model.entries import Content, Entries, is_file
from ..model.layout import without_step

HARBORIGNORE = ".harborignore"


def rules_in(entries: Entries, path: str) -> Rules | None:
    return _parse(entries[path].read(MAX_SCRIPT)) if is_file(entries, path) else None


def hub_digest(entries: Entries, content: Content, harborignore: bool) -> str:
    """Compute what `Packager.compute_content_hash` does, with or without .harborignore."""
    files = [path for path in entries if path != ".gitignore" and S_ISREG(entries[path].mode)]
    if gitignore := rules_in(entries, ".gitignore"):
        files = [path for path in files if not gitignore.excludes(path)]
    if harborignore and (ignored := harbor_ignored(entries)):
        files = [path for path in files if path not in ignored]
    hashes = sorted((path, content[path][1]) for path in files)
    text = "".join(f"{path}\0{sha256}\n" for path, sha256 in hashes)
    return hashlib.sha256(os.fsencode(text)).hexdigest()


def harbor_ignored(entries: Entries) -> set[str]:
    """Return the paths that a .harborignore keeps from containers and packages."""
    folders = {
        path.removesuffix(HARBORIGNORE): rules
        for path in entries
        if path.endswith(f"/{HARBORIGNORE}")
        and without_step(path).startswith(("tests/", "solution/"))
        and (rules := rules_in(entries, path))
    }
    return {
        path
        for path, entry in (entries.items() if folders else ())
        if _harbor_ignores(path if S_ISREG(entry.mode) else f"{path}/", folders)
    }


def _harbor_ignores(path: str, folders: dict[str, Rules]) -> bool:
    above: list[str] = []
    for part in descent(path):
        if part.rstrip("/").endswith(f"/{HARBORIGNORE}"):
            return True
        verdicts = [folders[folder].verdict(part.removeprefix(folder)) for folder in above]
        if next((verdict for verdict in reversed(verdicts) if verdict is not None), False):
            return True
        if part in folders:
            above.append(part)
    return False


@lru_cache(maxsize=64)
def _parse(data: bytes) -> Rules:
    return Rules(os.fsdecode(data).splitlines())  # Harbor keeps a BOM, so this must too.
