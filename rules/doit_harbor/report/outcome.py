"""What came of one dataset in one run. The build writes it, and the report reads it."""

from collections import Counter
from dataclasses import dataclass, field

from harbor_publisher.base.diagnostics import is_error
from harbor_publisher.base.problems import Problem
from harbor_publisher.model.changes import Change, Diff
from harbor_publisher.model.images import Pushes
from harbor_publisher.model.summary import Summary
from harbor_publisher.proof.proving import Tally


@dataclass
class Outcome:
    name: str
    source: str
    output: str
    strict: bool
    tasks: int = 0
    declares_trials: bool = False
    passed: dict[str, Summary] = field(default_factory=dict)
    built: set[str] = field(default_factory=set)
    """The tasks in `passed` that were not up to date."""
    failed_tasks: set[str] = field(default_factory=set)
    headline: str = ""
    """The last command sums up its result here."""
    headline_of_failure: str = ""
    """A command may say this in place of a plain "failed"."""
    failed: bool = False
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    manifest_note: str | None = None
    """What became of dataset.toml. A run with no work leaves it unsaid."""
    remarks: list[str] = field(default_factory=list)
    """Notes for the summary's first line, even if there was nothing to do."""
    changes: list[Change] = field(default_factory=list)
    """`publish` made these changes, or `status` found them."""
    published: bool = False
    root_files: set[str] = field(default_factory=set)
    trials: Tally | None = None
    grades: Tally | None = None
    rewards: dict[str, dict[str, float]] | None = None
    """Each task's verifier gave these rewards to the folder of `workspace=`."""
    diff: Diff | None = None
    released: bool = False
    pins: Counter[str] = field(default_factory=Counter)
    """The number of tasks that are pinned, and by reason of those that are not."""
    pushes: Pushes | None = None
    folders: list[str] | None = None
    """A preview wrote these folders."""

    def fail(self, task_id: str) -> None:
        self.failed_tasks.add(task_id)
        self.passed.pop(task_id, None)
        self.built.discard(task_id)

    @property
    def ok(self) -> bool:
        if self.failed or self.problems:
            return False
        return not any(self.strict or is_error(one) for one in self.warnings)

    @property
    def up_to_date(self) -> int:
        return len(self.passed) - len(self.built)
