"""One dataset in one run: its lock, and what its rules have found so far."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from harbor_publisher.discover import Source, TaskSource, discover
from harbor_publisher.output import Output, check_place, owned
from harbor_publisher.problems import Problem, collecting, os_errors, raise_any
from harbor_publisher.root import Root, check_folding
from harbor_publisher.work_folder import acquire

from .declare import Dataset
from .freshness import Freshness, Stale
from .lookahead import Lookahead
from .state import Record

if TYPE_CHECKING:
    from .changes import Change
    from .run import Run

_UNFIT_FOR_DOIT = re.compile("[%=*\0-\x1f\x7f-\x9f\ud800-\udfff]")


class TrialCount(NamedTuple):
    played: int
    passed: int
    """In this run or an earlier one."""
    failed: int
    not_played: dict[str, int]
    """By reason."""


class Build:
    def __init__(self, run: "Run", dataset: Dataset) -> None:
        variables = run.variables
        written = variables.source or dataset.source
        self.name = dataset.name or PurePath(written).name.replace("..", "") or "dataset"
        self.dataset = dataset
        self.strict = dataset.strict if variables.strict is None else variables.strict
        self.output = Output(_real(run.base, variables.output or dataset.output))
        self._run = run
        self._folder = os.path.join(run.base, written)
        self._escaped = _escape(self.name)
        self._lock: int | None = None
        self._lookahead = Lookahead()
        self.source = self._discover()
        self.faults = list(variables.problems)
        """Problems that stop every rule of this dataset."""

        self.started = False
        self.records: dict[str, Record] = {}
        """The tasks that this run has seen pass."""
        self.stale: dict[str, Stale] = {}
        """Why each of the others had to be built."""
        self.root: Root | None = None
        """Set once the dataset as a whole has passed."""

        self.reached: set[str] = set()
        """The commands that did their job."""
        self.failed = False
        self.built: list[str] = []
        self.failed_tasks: set[str] = set()
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        self.note: str | None = None
        self.changes: list[Change] = []
        """Those that `publish` made, or that `status` found."""
        self.trials: TrialCount | None = None

    @property
    def ok(self) -> bool:
        return not self.failed and not (self.strict and self.warnings)

    def target(self, kind: str, task_id: str = "") -> str:
        return f"{kind}:{self._escaped}" + (task_id and f"/{_escape(task_id)}")

    @cached_property
    def freshness(self) -> Freshness:
        return Freshness(self.source.root, self._run.context)

    @cached_property
    def staged(self) -> set[str]:
        """The names in the stage."""
        stage = self.output.stage
        with os_errors("unreadable", stage):
            return set(os.listdir(stage)) if os.path.isdir(stage) else set()

    def start(self) -> None:
        """Take the lock, once, and see the source and the state as they are under it."""
        if not self.started and not self.faults:
            self.started = True
            with collecting(self.faults):
                self._start()
        raise_any(self.faults)

    def _start(self) -> None:
        if self.dataset.after:
            self.source = self._discover()
        self.check_places()
        self._lock, waited = acquire(self.output)
        if waited:
            self._run.state.reload()
            self.source = self._discover()
        owned(self.output)
        check_folding(self.source, self.output)
        if self._run.state.in_memory:
            self._lookahead.start(self.source.tasks, self._proves)

    def _proves(self, task_id: str) -> bool:
        task, record = self.source.tasks[task_id], self.recall(task_id)
        return self.freshness.proves(task, record, self.folder(task_id))

    def check_places(self) -> None:
        folders = {task.folder for task in self.source.tasks.values()}
        check_place(self.output, self.source.folder, folders)
        raise_any([] if folders else self.source.problems)

    def unlock(self) -> None:
        self._lookahead.stop()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def folder(self, task_id: str) -> str:
        """Where the task's newest build is."""
        return f"{self.output.stage if task_id in self.staged else self.output.path}/{task_id}"

    def recall(self, task_id: str) -> Record | None:
        return self._run.state.record(self.target("stage", task_id))

    def remember(self, task_id: str, record: Record) -> None:
        self.records[task_id] = record = self._run.state.compact(record)
        self._run.state.set(self.target("stage", task_id), record)

    def verdict(self, task: TaskSource, record: Record | None) -> Record | Stale:
        if self._lookahead.proved(task.id) and record:
            return record
        return self.freshness.check(task, record, self.folder(task.id))

    def warn(self, warnings: Iterable[Problem]) -> None:
        self.warnings += (found for found in warnings if found.code not in self.dataset.silence)

    def _discover(self) -> Source:
        return discover(_real(self._folder), self.dataset.exclude, self.output.path)


def _real(*parts: str | os.PathLike[str]) -> str:
    return os.path.realpath(os.path.join(*parts))


def _escape(name: str) -> str:
    """Percent-encode what doit takes for a variable or a glob, or cannot store or print."""
    return _UNFIT_FOR_DOIT.sub(lambda m: "".join(f"%{b:02X}" for b in os.fsencode(m[0])), name)
