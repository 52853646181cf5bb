"""What came of one dataset in one run, as a plain value."""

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
    passed: dict[str, Summary] = field(default_factory=dict)
    built: set[str] = field(default_factory=set)
    """Those of `passed` that were not up to date."""
    failed_tasks: set[str] = field(default_factory=set)
    reached: set[str] = field(default_factory=set)
    """The rules that did their job."""
    failed: bool = False
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """Notes that belong in the summary's first line, even if nothing was to be done."""
    changes: list[Change] = field(default_factory=list)
    """Those that `publish` made, or that `status` found."""
    published: bool = False
    root_files: set[str] = field(default_factory=set)
    trials: Tally | None = None
    grades: Tally | None = None
    rewards: dict[str, dict[str, float]] | None = None
    """For `workspace=`, by task."""
    diff: Diff | None = None
    pins: Counter[str] = field(default_factory=Counter)
    """How many tasks' images are pinned, and how many are not, by reason."""
    pushes: Pushes | None = None
    folders: list[str] | None = None
    """Of a preview."""

    def fail(self, task_id: str) -> None:
        self.failed_tasks.add(task_id)
        self.passed.pop(task_id, None)
        self.built.discard(task_id)

    @property
    def ok(self) -> bool:
        return not self.failed and not any(self.strict or is_error(one) for one in self.warnings)

    @property
    def up_to_date(self) -> int:
        return len(self.passed) - len(self.built)
