"""One doit command, and one dataset in it."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

from harbor_publisher import pipeline
from harbor_publisher.base.diagnostics import is_error
from harbor_publisher.base.names import inside
from harbor_publisher.base.problems import Problem, Refused, collecting, raise_any
from harbor_publisher.base.silence import Silence
from harbor_publisher.pipeline import Output, Source
from harbor_publisher.proof.passes import PassesFolder

from .cache.freshness import Freshness, tools_digest
from .cache.inspection import Inspection
from .cache.records import Record, Store, recall
from .cache.verdicts import VerdictStore
from .declare import Dataset
from .narrowing import Found, find, matching
from .report.outcome import Outcome
from .report.progress import Progress
from .settings import options_of, trial_options
from .variables import Variables

T = TypeVar("T")
_UNFIT_FOR_DOIT = re.compile("[%=*\0-\x1f\x7f-\x9f\ud800-\udfff]")


class Command(NamedTuple):
    """What doit was asked to do."""

    line: str = "doit"
    named: frozenset[str] = frozenset()
    """The targets on the command line."""
    wanted: Mapping[str, int] = {}
    """Those of ours, and all of ours that they need, each with its place in doit's order."""
    forced: bool = False
    """`doit -a`"""
    would_run: Callable[[list[str]], dict[str, bool | None]] = lambda names: {}
    """Whether doit would run these tasks of the user's, and what they need; None if unknown."""


class Run:
    """What the datasets have in common."""

    def __init__(
        self,
        dodo: str,
        workdir: str,
        variables: Variables,
        store: Store,
        state_file: str,
        declared: Sequence[Dataset],
    ) -> None:
        """`workdir` is where doit was started."""
        self.dodo, self.workdir, self.variables = dodo, workdir, variables
        self.store, self._state_file = store, state_file
        self.command = Command()
        """The engine sets it, when doit starts to run tasks."""
        self.progress = Progress()
        self.held = ExitStack()
        """The outputs and the helper processes, until the run ends."""
        self._verdicts: dict[str, VerdictStore] = {}
        self._made: dict[str, Any] = {}
        every = [DatasetRun(self, dataset, declared) for dataset in declared]
        for dataset in every:
            dataset.faults += _clashes(dataset, every)
        self.datasets = list({dataset.name: dataset for dataset in every}.values())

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

    @cached_property
    def passes(self) -> PassesFolder | None:
        folder = self.variables.passes
        return PassesFolder(os.path.join(os.path.dirname(self.dodo), folder)) if folder else None

    def verdicts(self, command: str) -> VerdictStore:
        """Those that `doit forget <command>` drops."""
        if command not in self._verdicts:
            targets = [dataset.target(command) for dataset in self.datasets]
            self._verdicts[command] = VerdictStore(self.store, self._state_file, command, targets)
        return self._verdicts[command]

    def known_checks(self) -> dict[str, Any]:
        """The findings of each check that has passed; under `doit -a`, of none before this run."""
        if self.command.forced:
            self.once("distrust", self.verdicts("check").distrust_all)
        return self.verdicts("check").findings()

    def has_read(self, command: str) -> bool:
        return command in self._verdicts

    def save_verdicts(self) -> None:
        for verdicts in self._verdicts.values():
            verdicts.save()

    def read_state_again(self) -> None:
        """After waiting for another run, whose work need not be repeated."""
        for verdicts in self._verdicts.values():
            verdicts.read()

    def once(self, key: str, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made


class DatasetRun:
    """One dataset in one run. No target sets an attribute of it: they hand on values."""

    def __init__(self, run: Run, declared: Dataset, every: Sequence[Dataset]) -> None:
        self.run, self.declared = run, declared
        variables = run.variables
        self.options = options_of(declared, every, variables, run.dodo)
        self.trials = trial_options(declared.trials, variables)
        self.output = Output(self.options.output)
        source = variables.source or declared.source
        self.name = declared.name or PurePath(source).name.replace("..", "") or "dataset"
        self.label = _escape(self.name)
        self.faults: list[Problem] = []
        """What keeps every target of this dataset from starting."""
        self.values: dict[str, Any] = {}
        """What each rule's target has returned. The engine keeps it."""
        self.found = self.find()
        """The source as it was when doit loaded dodo.py."""
        strict = declared.strict if variables.strict is None else variables.strict
        part = self.found.part
        self.outcome = Outcome(self.name, part.folder, self.output.path, strict, len(part.tasks))
        """Targets write in it, and only the report reads it."""
        for name in sorted(variables.guessed):
            self.outcome.remarks.append(f"{name}= was left to your code, which may read it")

    def find(self) -> Found:
        prefix = f"{self.target('stage')}/"
        return find(self.options, self.trials, self.run.variables, prefix, self.run.workdir)

    def find_after_generators(self) -> Found:
        return self.find() if self.declared.after else self.found

    def target(self, rule: str, task_id: str = "") -> str:
        return f"{rule}:{self.label}" + (task_id and f"/{_escape(task_id)}")

    def wants(self, rule: str) -> bool:
        return self.target(rule) in self.run.command.wanted

    def runs_before(self, rule: str, other: str) -> bool:
        """Whether both are wanted, and in this order."""
        places, first, second = self.run.command.wanted, self.target(rule), self.target(other)
        return first in places and second in places and places[first] < places[second]

    def others(self) -> list["DatasetRun"]:
        return [other for other in self.run.datasets if other is not self]

    def look_anew(self, source: Source) -> Freshness:
        declared = matching(source, self.run.variables.reuse)
        reader = pipeline.open_reader(source, self.options, declared)
        judges = pipeline.Judges(source, self.options, self.run.installed)
        return Freshness(reader, judges, self.run.tools)

    @cached_property
    def inspection(self) -> Inspection:
        """For questions about the dataset, which hold nothing and write nothing."""
        return Inspection(self.found.part, self.look_anew(self.found.whole), self.recall)

    def recall(self, task_id: str) -> Record | None:
        return recall(self.run.store, self.target("stage", task_id))

    @cached_property
    def hub_name(self) -> str | None:
        return pipeline.hub_name(self.found.whole, self.options)

    def warn(self, warnings: Iterable[Problem]) -> bool:
        """Report what is not silenced. Returns whether any of that must stop the command."""
        given = Silence(self.declared.silence).rest(warnings)
        self.outcome.warnings += given
        return any(self.outcome.strict or is_error(warning) for warning in given)

    def warn_or_fail(self, warnings: Iterable[Problem]) -> None:
        if self.warn(warnings):
            raise Refused()

    def show(self, doing: str, done: int, total: int, failed: int = 0) -> None:
        self.run.progress.show(f"{self.name}: {doing}", done, total, failed)

    def say(self, line: str) -> None:
        self.run.progress.say(f"{self.name}: {line}")


def _clashes(one: DatasetRun, every: list[DatasetRun]) -> Iterable[Problem]:
    for other in (other for other in every if other is not one):
        names = " and ".join(sorted([one.name, other.name]))
        if one.name == other.name:
            message = f"more than one Dataset has the name {one.name}"
        elif _overlap(one.output, other.output) or _overlap(other.output, one.output):
            message = f"the outputs of {names} overlap"
        elif one.options.lock and one.options.lock == other.options.lock:
            message = f"{names} have one lock file"
        else:
            continue
        yield Problem("dataset-clash", one.run.dodo, message)


def _overlap(one: Output, other: Output) -> bool:
    return inside(one.path, other.path) or inside(one.path, other.work)


def _escape(name: str) -> str:
    """Percent-encode what doit takes for a variable or a glob, or cannot store or print."""
    return _UNFIT_FOR_DOIT.sub(lambda m: "".join(f"%{b:02X}" for b in os.fsencode(m[0])), name)
