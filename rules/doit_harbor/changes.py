"""How an output differs from what a publish would make of it."""

import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

from harbor_publisher.compare import same
from harbor_publisher.covered import is_leftover
from harbor_publisher.output import MARKER, Output
from harbor_publisher.plan import FOLDER, Entries, copies
from harbor_publisher.problems import os_errors


class Change(NamedTuple):
    """What a publish does to one entry at the output's root."""

    action: str
    """add, change or remove"""
    entry: str
    reason: str
    path: str
    line: int = 1


def names_in(output: Output) -> set[str]:
    with os_errors("unreadable", output.path):
        return set(os.listdir(output.path)) if os.path.isdir(output.path) else set()


def root_changes(
    output: Output, root: Entries, tasks: Collection[str], loose: bool = False
) -> Iterator[Change]:
    """The changes other than to the folders of `tasks`. `loose` sees only what git keeps."""
    names = names_in(output)
    with os_errors("unreadable", output.path):
        found = copies(output.path, {n: os.lstat(f"{output.path}/{n}") for n in names & {*root}})
        if names and not loose and os.lstat(output.path).st_mode != FOLDER:
            yield Change("change", ".", "the folder's permissions were changed", output.path)
    for name, entry in sorted(root.items()):
        origin = entry.origin or f"{output.path}/{name}"
        if name not in found:
            yield Change("add", name, "it is not in the output", origin)
        elif not same(entry, found[name], loose):
            yield Change("change", name, "it differs", origin)
    for name in sorted(name for name in names if name not in tasks and name not in root):
        if not (loose and is_leftover(name)):
            yield Change("remove", name, "it is not in the source", f"{output.path}/{name}")


def worth_telling(changes: list[Change]) -> list[Change]:
    """The marker changes with the list of names, which is no news."""
    return [change for change in changes if change.entry != MARKER] or changes
