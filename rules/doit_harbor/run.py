"""One doit command, and each dataset's share of it: what the targets hand to each other."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import PurePath
from typing import Any, NamedTuple

from harbor_publisher import pipeline
from harbor_publisher.base.names import inside
from harbor_publisher.base.problems import Problem, collecting, raise_any
from harbor_publisher.model.changes import Change
from harbor_publisher.pipeline import Output, TaskSource

from .cache.freshness import Freshness, tools_digest
from .cache.lookahead import Lookahead
from .cache.records import Record, Store, recall
from .cache.signature import Signature
from .cache.verdicts import Verdicts
from .declare import Dataset
from .report.outcome import Outcome
from .report.progress import Progress
from .settings import options_of
from .variables import Variables

_UNFIT_FOR_DOIT = re.compile("[%=*\0-\x1f\x7f-\x9f\ud800-\udfff]")


class Work(NamedTuple):
    """What an action may return: a call for a worker, and what is then done with its value."""

    call: Callable[[], Any]
    """It is pickled."""
    then: Callable[[Any], None]


class Run:
    """What the datasets have in common."""

    def __init__(self, dodo: str, variables: Variables, store: Store) -> None:
        self.dodo, self.variables, self.store = dodo, variables, store
        self.shares: list[Share] = []
        self.progress = Progress()
        self.forced = False
        """`doit -a`"""
        self.named: set[str] = set()
        """The targets on the command line."""
        self.wanted: set[str] = set()
        """Those, and all that they need."""
        self.would_run: Callable[[str], dict[str, bool | None]]
        """Whether doit would run each of the user's tasks that a target needs; None if unknown."""
        self._verdicts: dict[str, Verdicts] = {}

    @cached_property
    def installed(self) -> pipeline.Installed:
        return pipeline.installed()

    @cached_property
    def tools(self) -> str:
        return tools_digest(self.installed)

    def harbor(self) -> pipeline.Harbor | None:
        """Imported at the first need, and so before the workers are forked."""
        harbor, problems = self._loaded
        raise_any(problems)
        return harbor

    @cached_property
    def _loaded(self) -> tuple[pipeline.Harbor | None, list[Problem]]:
        problems: list[Problem] = []
        with collecting(problems):
            return pipeline.load_harbor(), problems
        return None, problems

    def verdicts(self, command: str) -> Verdicts:
        if command not in self._verdicts:
            self._verdicts[command] = Verdicts(self.store, (s.target(command) for s in self.shares))
        return self._verdicts[command]


class Share:
    """One dataset's share of a run."""

    validation: pipeline.Validation
    """Set by `_source`."""
    root: pipeline.Root
    """Set by `_gate`."""

    def __init__(self, run: Run, dataset: Dataset, every: Sequence[Dataset]) -> None:
        self.run, self.dataset = run, dataset
        variables = run.variables
        source = variables.source or dataset.source
        self.options = options_of(dataset, every, variables, run.dodo)
        self.output = Output(self.options.output)
        self.name = dataset.name or PurePath(source).name.replace("..", "") or "dataset"
        self.label = _escape(self.name)
        strict = dataset.strict if variables.strict is None else variables.strict
        self.outcome = Outcome(self.name, "", self.output.path, strict)
        self.faults = list(variables.problems)
        """Problems that stop every target of this dataset."""
        self.held = ExitStack()
        """The lock and the helper processes, until the run ends."""
        self.lookahead = Lookahead()
        self.stages: list[str] = []
        """The targets that build its tasks."""
        self.signatures: dict[str, Signature] = {}
        """Of the built folder of each task that has passed."""
        self.changes: dict[str, Change] = {}
        """How each task that this run has built differs from the output."""
        self.verdicts: set[str] = set()
        """The keys of what the judges said of the tasks that have passed."""
        self.saving = ExitStack()
        """What is to be done at the end of the run, before the state is saved."""
        self.discover()

    def discover(self) -> None:
        self.source = self.whole = pipeline.discover(self.options)
        self.unmatched: list[str] = []
        """The patterns of `only=`, which narrows `source`, that match no task here."""
        if only := self.run.variables.only:
            self.source, self.unmatched = pipeline.narrowed(self.whole, only)
        self.outcome.source, self.outcome.tasks = self.source.folder, len(self.source.tasks)

    def target(self, kind: str, task_id: str = "") -> str:
        return f"{kind}:{self.label}" + (task_id and f"/{_escape(task_id)}")

    def wants(self, kind: str) -> bool:
        return self.target(kind) in self.run.wanted

    def look_anew(self) -> Freshness:
        judges = pipeline.Judges(self.source, self.options, self.run.installed)
        return Freshness(pipeline.open_reader(self.source, self.options), judges, self.run.tools)

    @cached_property
    def freshness(self) -> Freshness:
        """In a run, `_source` sets it, under the lock."""
        return self.look_anew()

    @cached_property
    def staged(self) -> set[str]:
        return pipeline.names_in(self.output.stage)

    def folder(self, task_id: str) -> str:
        """Where the task's newest build is."""
        return f"{self.output.stage if task_id in self.staged else self.output.path}/{task_id}"

    def recall(self, task_id: str) -> Record | None:
        return recall(self.run.store, self.target("stage", task_id))

    def is_intact(self, task_id: str) -> bool:
        """Whether the built folder still holds what passed."""
        digest, signature = self.outcome.passed[task_id].digest, self.signatures[task_id]
        return bool(self.freshness.built_folder(digest, signature, self.folder(task_id)))

    @cached_property
    def hub_name(self) -> str | None:
        return pipeline.hub_name(self.source, self.options)

    def namesakes(self) -> Iterator[Problem]:
        for other in self.run.shares:
            if other is not self and self.hub_name and self.hub_name == other.hub_name:
                names = " and ".join(sorted([self.name, other.name]))
                message = f"{names} are both {self.hub_name} on the hub, so one replaces the other"
                yield Problem("same-hub-name", self.source.manifest or "", message)

    def passed(self) -> pipeline.Passed:
        reader, built = self.freshness.reader, self.outcome.passed
        return pipeline.Passed(self.source, reader, built, self.folder, self.is_intact, self.show)

    def warn(self, warnings: Iterable[Problem]) -> None:
        self.outcome.warnings += (w for w in warnings if w.code not in self.dataset.silence)

    def show(self, doing: str, done: int, total: int, failed: int = 0) -> None:
        self.run.progress.show(f"{self.name}: {doing}", done, total, failed)

    def keep_verdicts(self, command: str, in_use: Collection[str]) -> None:
        whole = len(self.outcome.passed) == len(self.whole.tasks)
        self.run.verdicts(command).keep(self.target(command), in_use, whole)

    def why_stale(self, task: TaskSource) -> str | None:
        """Why the task would be built, for `doit info`. Content decides where stats do not."""
        freshness, folder = self.freshness, self.folder(task.id)
        if (record := self.recall(task.id)) is None:
            return "no build of it is on record"
        if (reason := freshness.why(task, record, folder)) and record.tools != freshness.tools:
            return reason
        built, change = record.built, None
        if reason:
            harbor = self.run.installed
            built, change = pipeline.compare_task(freshness.reader, harbor, task, folder, False)
        self.outcome.passed[task.id] = built
        return change and f"{change.reason}: {os.path.relpath(change.path)}"

    def first_stale(self) -> str | None:
        raise_any([*self.faults, *self.source.problems])
        reasons = ((task.id, self.why_stale(task)) for task in self.source.tasks.values())
        return next((f"{task_id}: {reason}" for task_id, reason in reasons if reason), None)


def share_out(run: Run, datasets: Sequence[Dataset]) -> None:
    """Give the run one share for each name. Those that clash with another are made to fail."""
    shares = [Share(run, dataset, datasets) for dataset in datasets]
    for one in shares:
        for other in (other for other in shares if other is not one):
            if one.name == other.name:
                message = f"more than one Dataset has the name {one.name}"
            elif _overlap(one.output, other.output) or _overlap(other.output, one.output):
                message = f"the outputs of {' and '.join(sorted([one.name, other.name]))} overlap"
            elif one.options.lock and one.options.lock == other.options.lock:
                message = f"{' and '.join(sorted([one.name, other.name]))} have one lock file"
            else:
                continue
            one.faults.append(Problem("dataset-clash", run.dodo, message))
    run.shares = list({share.name: share for share in shares}.values())


def _overlap(one: Output, other: Output) -> bool:
    return inside(one.path, other.path) or inside(one.path, other.work)


def _escape(name: str) -> str:
    """Percent-encode what doit takes for a variable or a glob, or cannot store or print."""
    return _UNFIT_FOR_DOIT.sub(lambda m: "".join(f"%{b:02X}" for b in os.fsencode(m[0])), name)
