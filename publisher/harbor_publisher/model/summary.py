"""What is known of a task once it is planned, without its files."""

from typing import NamedTuple

from ..base.problems import Problem


class Summary(NamedTuple):
    """What the dataset as a whole needs to know of a task that passed."""

    name: str
    digest: str
    """Of every published path, mode and byte."""
    play_digest: str
    """Of all that can change how it plays, and so the same in every clone."""
    hub_digest: str
    fields_digest: str
    """Of its task_data.json, if it has one."""
    shim: bool
    answer: bool
    solvable: bool
    steps: int
    wrong: dict[str, str]
    """The digest of each wrong answer."""
    lock_line: str
    warnings: tuple[Problem, ...]


class Finding(NamedTuple):
    """A judge's warning at a published path, so that it holds for any task of that content."""

    code: str
    path: str
    line: int
    """0 if it is not known."""
    message: str


class Tally(NamedTuple):
    """How the tasks fared in trials, or in grading."""

    played: int
    passed: int
    """In this run or an earlier one."""
    failed: int
    not_played: dict[str, int]
    """By reason."""
    earlier: int
    """How many of `passed` were not played in this run."""
