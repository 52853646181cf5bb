"""A build is one dataset in one run: its settings, its source, what is asked, and the outcome."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatch
from functools import cached_property, wraps
from pathlib import PurePath
from typing import Any, TypeVar

from harbor_publisher import pipeline
from harbor_publisher.base.diagnostics import is_error
from harbor_publisher.base.names import inside
from harbor_publisher.base.problems import Problem, Refused, raise_any
from harbor_publisher.base.silence import Silence
from harbor_publisher.pipeline import Output, Source

from .cache.freshness import Freshness
from .cache.inspection import Inspection
from .cache.records import Record, is_ignored, recall
from .declare import Dataset
from .narrowing import Found, find, matching
from .report.outcome import Outcome
from .run import CommandLine, Run, State
from .settings import options_of, trial_options
from .variables import read_variables

T = TypeVar("T")

_UNFIT_FOR_DOIT = re.compile("[%=*\0-\x1f\x7f-\x9f\ud800-\udfff]")


class Build:
    def __init__(self, run: Run, declared: Dataset, every: Sequence[Dataset]) -> None:
        variables = run.variables
        self.run, self.declared = run, declared
        self.options = options_of(declared, every, variables, run.dodo)
        self.trials = trial_options(declared.trials, variables)
        self.declared_trials = trial_options(declared.trials, variables._replace(environment=None))
        """The same settings, in the environment of dodo.py and not that of `environment=`."""
        self.silence = Silence(declared.silence)
        self.output = Output(self.options.output)
        source = variables.source or declared.source
        self.name = declared.name or PurePath(source).name.replace("..", "") or "dataset"
        self.label = _escape(self.name)
        self.after = [name for name in declared.after if not is_ignored(run.store, name)]
        """The doit tasks that make the source. To ignore one is to take the source as it is."""
        self.all: list[Build] = [self]
        """Every dataset of dodo.py."""
        self.faults: list[Problem] = []
        """Problems that keep every target of this dataset from starting."""

        self.found = self.find()
        """The source when dodo.py was loaded, and later when the output was locked."""
        self.may_be_remade = bool(declared.after)
        """Whether a task of the user's, in this run or another, may change the source."""
        self.after_has_run = not declared.after
        """Whether the `after` tasks are known to have run."""
        self.strict = declared.strict if variables.strict is None else variables.strict
        part = self.found.selected
        self.outcome = Outcome(
            self.name, part.folder, self.output.path, self.strict, len(part.tasks)
        )
        """What the report will say. Commands write to it, and nothing in it steers them."""
        self.outcome.declares_trials = declared.trials is not None

        # These are set when doit starts to run tasks.
        self.asked: list[str] = []
        """The run has these commands for the dataset, in this order."""
        self.asked_tasks: list[str] = []
        """The run has the stage targets of these tasks."""
        self.will_stage = False
        """Whether the run builds any task of the dataset."""
        self.will_check = False
        """Whether a command of the run starts with `check_dataset`."""
        self.asked_before_staging: list[str] = []
        """The commands that run before any task is built."""

        self.generated: set[str] = set()
        """The targets of the `after` tasks, and of the tasks that those need."""
        self.is_stopped = False
        """Whether a command has failed, which stops the dataset's later ones."""
        self.has_warned = False
        self.output_digest = ""
        self.steps: dict[object, Any] = {}
        """`once` keeps the result of each step here."""

    @cached_property
    def task_ids(self) -> list[str]:
        """List the tasks that get a stage target, even those that were refused when found.

        A target for each row would take a third of a run's time and memory, so a run has only
        those of `named_rows`.
        """
        source, is_run = self.found.selected, self.run.typed.command == "run"
        ids = [id for id, task in source.tasks.items() if not (is_run and task.row)]
        ids += [problem.task for problem in source.problems]
        if self.declared.after:  # A task that is named on the command line may yet be made.
            prefix = f"{self.target('stage')}/"
            named = (
                word.removeprefix(prefix)
                for word in self.run.typed.words
                if word.startswith(prefix)
            )
            ids += [task_id for task_id in named if task_id == _escape(task_id)]
        return list(dict.fromkeys(filter(None, ids)))

    def named_rows(self, names: Collection[str]) -> Iterator[str]:
        """Yield each row outside `task_ids` whose target fits one of these names or patterns."""
        prefix, others = f"{self.target('stage')}/", set(self.task_ids)
        patterns = [name for name in names if "*" in name]
        if patterns or any(name.startswith(prefix) for name in names):
            for id in (id for id in self.found.selected.tasks if id not in others):
                target = self.target("stage", id)
                if target in names or any(fnmatch(target, pattern) for pattern in patterns):
                    yield id

    @cached_property
    def stage_targets(self) -> list[str]:
        return [self.target("stage", task_id) for task_id in self.task_ids]

    def subtask(self, task_id: str = "") -> str:
        return f"{self.label}/{_escape(task_id)}" if task_id else self.label

    def target(self, command: str, task_id: str = "") -> str:
        return f"{command}:{self.subtask(task_id)}"

    def others(self) -> list["Build"]:
        return [other for other in self.all if other is not self]

    def is_asked(self, *commands: str) -> bool:
        """Tell whether the run has any of these commands for the dataset."""
        return any(command in self.asked for command in commands)

    def waits_for_trials(self, command: str) -> bool:
        """Tell whether "publish" or "release" waits for trials. A release publishes too."""
        on = self.declared.trials.on if self.declared.trials else "release"
        return on in ("publish", command)

    @property
    def will_play(self) -> bool:
        waiting = [command for command in ("publish", "release") if self.waits_for_trials(command)]
        return self.is_asked("trial", *waiting)

    @property
    def will_release(self) -> bool:
        """Tell whether the run gives new versions. Without a lock, a release only publishes."""
        return self.is_asked("release") and bool(self.options.lock)

    def ignored(self, target: str) -> Problem:
        message = f"doit skipped {target}, so the dataset has not been checked"
        return Problem("ignored", self.found.whole.folder, message)

    def require_no_fault(self) -> None:
        """Refuse to start a target if the dataset has a fault, or an earlier command has failed."""
        raise_any(self.faults)
        if self.is_stopped:
            raise Refused()

    def find(self) -> Found:
        prefix = f"{self.target('stage')}/"
        return find(self.options, self.trials, self.run.variables, prefix, self.run.workdir)

    def find_again(self) -> Found:
        """Discover the tasks again if a task of the user's may have changed them."""
        return self.find() if self.may_be_remade else self.found

    def new_freshness(self, source: Source, releasing: bool = False) -> Freshness:
        """Open a reader with empty caches.

        Only with `releasing` do changed tasks get their next versions.
        """
        declared = matching(source, self.run.variables.reuse)
        reader = pipeline.open_reader(source, self.options, self.generated, declared, releasing)
        checkers = pipeline.Checkers(source, self.options, self.run.installed)
        checkers.silence = self.silence
        return Freshness(reader, checkers, self.run.tools)

    @cached_property
    def inspection(self) -> Inspection:
        """An inspection answers questions about the dataset, with no lock and no write."""
        return Inspection(self.found.selected, self.new_freshness(self.found.whole), self.recall)

    def recall(self, task_id: str) -> Record | None:
        return recall(self.run.store, self.target("stage", task_id))

    @cached_property
    def hub_name(self) -> str | None:
        return pipeline.hub_name(self.found.whole, self.options)

    def warn(self, warnings: Iterable[Problem]) -> list[Problem]:
        """Report the warnings and denied problems that are not silenced, and return them."""
        given = self.silence.rest(warnings)
        self.outcome.warnings += given
        self.has_warned |= bool(given)
        return given

    def warn_or_fail(self, warnings: Iterable[Problem]) -> None:
        if any(self.strict or is_error(warning) for warning in self.warn(warnings)):
            raise Refused()

    def show(self, doing: str, done: int, total: int, failed: int = 0) -> None:
        self.run.progress.show(f"{self.name}: {doing}", done, total, failed)

    def say(self, line: str) -> None:
        self.run.progress.say(f"{self.name}: {line}")


def once(step: Callable[[Build], T]) -> Callable[[Build], T]:
    """Make a step that commands share run once for a dataset, whether it succeeds or fails."""

    @wraps(step)
    def shared_step(build: Build) -> T:
        if step not in build.steps:
            build.steps[step] = Refused  # This mark stays unless the step returns.
            try:
                build.steps[step] = step(build)
            except Refused as refusal:
                build.outcome.problems += refusal.problems
        if build.steps[step] is Refused:
            raise Refused()
        result: T = build.steps[step]
        return result

    return shared_step


def make_builds(
    dodo: str, datasets: Sequence[Dataset], typed: CommandLine, state: State
) -> list[Build]:
    """Make a build for each dataset."""
    run = Run(dodo, typed, read_variables(typed.variables, dodo, len(datasets)), state)
    every = [Build(run, dataset, datasets) for dataset in datasets]
    builds = list({build.name: build for build in every}.values())
    run.labels = [build.label for build in builds]
    for build in builds:
        build.all = builds
        build.faults += _clashes(build, every)
    return builds


def _clashes(one: Build, every: list[Build]) -> Iterator[Problem]:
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
