"""One doit command: its datasets, and the points at which it starts and ends."""

import gc
import os
import sys
import traceback
from collections.abc import Sequence
from functools import cached_property
from multiprocessing import Process
from typing import Any

from doit import Globals
from doit.runner import FAILURE, Runner

from harbor_publisher import harbor_check
from harbor_publisher.output import inside
from harbor_publisher.problems import Problem, collecting, raise_any

from .build import Build
from .declare import Dataset
from .freshness import context
from .processes import guard, stop_workers
from .progress import Progress
from .report import Report
from .rule import Rule
from .state import State
from .variables import read_variables


class Run:
    def __init__(self, datasets: Sequence[Dataset], dodo: str) -> None:
        # A run makes many objects that live to its end, so frequent collections find nothing.
        gc.set_threshold(50_000)
        self.base = os.path.dirname(dodo)
        self.variables = read_variables(dodo, len(datasets))
        self.state = State(Globals.dep_manager)
        self.builds = _without_clashes([Build(self, dataset) for dataset in datasets], dodo)
        self.token = os.urandom(8)
        """Tells a process whether what it has cached is of this run."""
        self.progress = Progress()
        self.report = Report(self.variables.format)
        self.forced = False
        """`doit -a`"""
        self.selected: set[str] = set()
        self._begun = False

    @cached_property
    def harbor_identity(self) -> tuple[str | None, str]:
        return harbor_check.identity()

    @cached_property
    def context(self) -> str:
        return context(self.harbor_identity)

    @property
    def selects_all(self) -> bool:
        """No task was named and none is the default, so doit runs even the private ones."""
        return self.builds[0].target("_gate") in self.selected

    def harbor(self) -> harbor_check.Harbor | None:
        """Imported at the first need, and so before the workers are forked."""
        harbor, problems = self._loaded
        raise_any(problems)
        return harbor

    @cached_property
    def _loaded(self) -> tuple[harbor_check.Harbor | None, list[Problem]]:
        problems: list[Problem] = []
        with collecting(problems):
            return harbor_check.load_harbor(), problems
        return None, problems

    def begin(self) -> None:
        """Hook into doit's runner. A reporter could do this, but a user may choose another."""
        if self._begun:
            return
        self._begun = True
        frames = (frame for frame, _ in traceback.walk_stack(None))
        found = next(f.f_locals for f in frames if f.f_code is Runner.run_all.__code__)
        runner, manager = found["self"], found["self"].dep_manager
        self.forced = runner.always_execute
        self.selected = set(found["task_dispatcher"].selected_tasks)
        guard(getattr(runner, "Child", None) is Process)
        self.report.begin()
        forget, save = manager.remove_success, manager.close

        def on_failure(task: Any) -> None:
            if isinstance(task, Rule):
                task.fail()
            # doit also forgets each task that a failure kept from running. Their records hold.
            if task.executed or not isinstance(task, Rule):
                forget(task)

        def on_close() -> None:
            del manager.remove_success, manager.close
            stop_workers()
            self.progress.clear()
            try:
                save()
            finally:
                for build in self.builds:
                    build.unlock()
            if not all(build.ok for build in self.builds):
                runner.final_result = runner.final_result or FAILURE
            cut_short = sys.exception() is not None
            self.report.end(self, not runner.final_result and not cut_short, cut_short)

        manager.remove_success, manager.close = on_failure, on_close


def _without_clashes(builds: list[Build], dodo: str) -> list[Build]:
    """One build for each name. Those that clash with another are made to fail."""
    for build in builds:
        for other in (other for other in builds if other is not build):
            if build.name == other.name:
                message = f"more than one Dataset has the name {build.name}"
            elif _overlap(build, other) or _overlap(other, build):
                message = f"the outputs of {' and '.join(sorted([build.name, other.name]))} overlap"
            else:
                continue
            build.faults.append(Problem("dataset-clash", dodo, message))
    return list({build.name: build for build in builds}.values())


def _overlap(one: Build, other: Build) -> bool:
    return inside(one.output.path, other.output.path) or inside(one.output.path, other.output.work)
