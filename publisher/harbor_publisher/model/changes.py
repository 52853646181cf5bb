"""What a publish or a release changes."""

from collections.abc import Sequence
from typing import NamedTuple


class Change(NamedTuple):
    """A publish adds, changes or removes one entry at the output's root."""

    action: str
    """The action is "add", "change" or "remove"."""
    entry: str
    reason: str
    path: str
    line: int = 1
    files: tuple[str, ...] = ()
    """The files of the task that differ."""


class Difference(NamedTuple):
    """A difference says what the change of one task means for its old results."""

    task: str
    effect: str
    """The effect is "reuse", "regrade", "rerun", "added" or "removed"."""
    old: str | None
    new: str | None
    changed: list[str]
    declared: bool = False
    """Whether the effect is so small only because the author declared a reuse."""
    files: list[str] | None = None
    """`changed` with files in place of folders. It depends on the output, so only text shows it."""


class Proven(NamedTuple):
    """A release's tasks, by the result of their trials."""

    passed: int
    not_played: int
    failed: list[str]
    """Ids of the tasks whose failure `silence` allows."""
    excused: list[str]
    """Ids of the tasks that are flaky or pay for no work, which `silence` allows."""


class Diff(NamedTuple):
    """A diff lists the tasks that differ, with the dataset's old and new version."""

    tasks: list[Difference]
    old: str | None
    new: str | None
    note: str = ""
    title: str | None = None
    """The dataset's name on Harbor's hub is the title of the release notes."""
    commit: str = ""
    """A description of the commit that `against=` was compared with."""
    files: tuple[str, ...] = ()
    """The dataset's own files that differ from that commit's."""
    proven: Proven | None = None
    """How a release's tasks fared in trials."""
    tags: Sequence[str] = ()
    """Image tags that may name another image tomorrow, with no new version."""
    local_bases: Sequence[str] = ()
    """Bases that were not pushed, so that users must build them."""
    nameless: int = 0
    """The number of tasks that have no name, and so no version."""
