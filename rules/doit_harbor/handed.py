"""The values that targets hand on to each other."""

from collections.abc import Mapping
from typing import NamedTuple

from harbor_publisher.base.problems import Problem
from harbor_publisher.model.changes import Change
from harbor_publisher.model.summary import Summary
from harbor_publisher.pipeline import Checked, Output, Root, Source, Validation

from .cache.freshness import Freshness
from .cache.lookahead import Lookahead
from .cache.signature import Signature
from .narrowing import Found


class Opened(NamedTuple):
    """Of `_source`: the source as it is now that this run holds the output."""

    found: Found
    freshness: Freshness
    validation: Validation
    lookahead: Lookahead
    output: Output
    staged: set[str]
    """The tasks that earlier runs left in the stage."""

    def folder(self, task_id: str) -> str:
        """Where the task's newest build was when the run began."""
        return f"{self.output.stage if task_id in self.staged else self.output.path}/{task_id}"


class Staged(NamedTuple):
    """Of `stage`: a task that has passed by itself."""

    summary: Summary
    warnings: tuple[Problem, ...]
    """The judges' too."""
    signature: Signature
    """Of its built folder."""
    verdicts: list[str]
    change: Change | None
    """How it differs from the output. With one, its folder is in the stage."""
    is_new: bool = False
    """Whether this run has built it."""


class Gated(NamedTuple):
    """Of `_gate`: every task has passed, and so has the dataset."""

    checked: Checked
    tasks: Mapping[str, Staged]
    whole: Source
    root: Root | None
    """None for a part of the dataset."""
