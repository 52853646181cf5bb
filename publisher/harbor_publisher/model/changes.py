"""These values describe what a publish or a release changes."""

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
    """These files of the task differ."""


class Difference(NamedTuple):
    """A difference says what the change of one task means for its old results."""

    task: str
    effect: str
    """The effect is "reuse", "regrade", "rerun", "added" or "removed"."""
    old: str | None
    new: str | None
    changed: list[str]
    declared: bool = False
    """This is true if the effect is so small only because the author declared a reuse."""


class Diff(NamedTuple):
    """A diff lists the tasks that differ, with the dataset's old and new version."""

    tasks: list[Difference]
    old: str | None
    new: str | None
    note: str = ""
    title: str | None = None
    """The dataset's name on Harbor's hub is the title of the release notes."""
    commit: str = ""
    """This describes the commit that `against=` was compared with."""
    files: tuple[str, ...] = ()
    """These files of the dataset itself differ from that commit's."""
    not_played: tuple[int, int] | None = None
    """A release says how many of its tasks were not played in trials, and how many it has."""
