"""What a publish or a release changes."""

from typing import NamedTuple


class Change(NamedTuple):
    """What a publish does to one entry at the output's root."""

    action: str
    """add, change or remove"""
    entry: str
    reason: str
    path: str
    line: int = 1
    files: tuple[str, ...] = ()
    """Those of a task that differ."""


class Difference(NamedTuple):
    """What a change of one task means for its old results."""

    task: str
    effect: str
    """reuse, regrade, rerun, added or removed"""
    old: str | None
    new: str | None
    changed: list[str]
    declared: bool = False
    """Whether it is a reuse only on the author's word."""


class Diff(NamedTuple):
    tasks: list[Difference]
    old: str | None
    """The dataset's version."""
    new: str | None
    note: str = ""
