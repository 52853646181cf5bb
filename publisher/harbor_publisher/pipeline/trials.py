"""Play the trials that have not passed yet."""

import os
import tempfile
from collections import Counter
from contextlib import suppress
from typing import Any

from ..base.filesystem import remove
from ..base.problems import Problem, collecting, os_errors, refused
from ..harbor.job import Job
from ..harbor.loader import INSTALL_HINT, load_harbor
from ..harbor.policy import Case, cases, choose, conditions, keys_in_format_1
from ..harbor.results import judge, missing, uncreated
from ..model.entries import content_of
from ..model.places import at_its_cause, at_wrong_answer
from ..model.summary import Tally
from ..options import TrialOptions
from ..output.place import Output
from ..output.write import write_folder
from ..plan.answer import with_wrong_answer
from .task import Passed


class Playing:
    """The trials of one dataset in one run. It adds to `passes`, and takes failures out."""

    def __init__(
        self, passed: Passed, trials: TrialOptions, harbor: str | None, passes: dict[str, Any]
    ) -> None:
        self._passed, self._trials, self._passes = passed, trials, passes
        self._conditions = conditions(trials, harbor)
        self._chosen, self._left_out = choose(passed.source, trials)
        self._cases = {id: cases(id, built, self._conditions) for id, built in passed.built.items()}
        self._played: set[str] = set()
        self.problems: list[Problem] = []

    def keys(self) -> set[str]:
        return {case.key for found in self._cases.values() for case in found}

    def unproven(self) -> list[Case]:
        return [
            case for id in self._chosen for case in self._cases[id] if case.key not in self._passes
        ]

    def tally(self) -> Tally:
        failed = {problem.task for problem in self.problems}
        unproven = {case.task for case in self.unproven()} - failed
        proven = set(self._chosen) - unproven - failed
        passed = {id for id in proven if self._passed.built[id].solvable}
        others = Counter({"no solution": len(proven - passed), "not reached": len(unproven)})
        not_played, earlier = dict(self._left_out + others), len(passed - self._played)
        return Tally(len(self._played), len(passed), len(failed), not_played, earlier)

    def play(self, forced: bool) -> None:
        if forced:
            for id in self._chosen:
                for case in self._cases[id]:
                    self._passes.pop(case.key, None)
        else:
            self._adopt_format_1()
        if not self.unproven():
            return
        source = self._passed.source.folder
        if not load_harbor():
            message = "trials need Harbor, which is not installed"
            raise refused("trials-unavailable", source, message, help=INSTALL_HINT)
        jobs = Output(self._passed.reader.options.output).jobs(source)
        with os_errors("write-failed", jobs):
            with suppress(OSError):  # The Harbor of a killed run may still be writing there.
                remove(jobs)
            os.makedirs(jobs, exist_ok=True)
            home = tempfile.mkdtemp(prefix="", dir=jobs)
        unproven = self.unproven()
        for role in ("oracle", "nop", "wrong"):
            # A task that gave no reward at all would only fail in the same way again.
            broken = {
                p.task for p in self.problems if p.code in ("no-reward", "environment-failed")
            }
            due = [c for c in unproven if c.role.startswith(role) and c.task not in broken]
            folders = [self._folder(case, f"{home}/answers/{at}") for at, case in enumerate(due)]
            agent = "nop" if role == "nop" else "oracle"
            self._play(f"{home}/{role}", agent, dict(zip(folders, due, strict=True)))
        if not self.problems:
            with suppress(OSError):
                remove(jobs)

    def _folder(self, case: Case, scratch: str) -> str:
        """The oracle plays a wrong answer, in a copy of the task that has it for solution."""
        if not case.role.startswith("wrong/"):
            return self._passed.folder(case.task)
        entries = with_wrong_answer(self._passed.plan(case.task), case.role.removeprefix("wrong/"))
        write_folder(entries, folder := f"{scratch}-{case.task:.50}")
        return folder

    def _play(self, at: str, agent: str, due: dict[str, Case]) -> None:
        """One job, by folder; and another, if a trial that cannot be created has cancelled it."""
        if not due:
            return
        job = Job(at, agent, due, self._passed.reader.options.base)

        def show(done: int, failed: int) -> None:
            failed += len({problem.task for problem in self.problems})
            self._passed.show(f"playing {os.path.basename(at)}", done, len(due), failed)

        try:
            ended_well = job.run(self._trials, show)
        finally:
            results = job.results()
            for folder, trial in results.items():
                case = due[folder]
                steps = self._passed.built[case.task].steps
                self._take(case, judge(trial, case.role, steps, self._trials))
        left = {folder: case for folder, case in due.items() if folder not in results}
        errors = job.culprits(self._trials) if left and not ended_well else {}
        if culprits := errors.keys() & left.keys():
            for folder in culprits:
                self._take(left.pop(folder), uncreated(errors[folder], folder))
            self._play(f"{at}+", agent, left)
            return
        job.require_started(self._passed.source.folder)
        for case in left.values():
            self._take(case, missing(job.folder))

    def _take(self, case: Case, problem: Problem | None) -> None:
        self._played.add(case.task)
        if not problem and not self._passed.is_intact(case.task):
            message = "the built folder changed while it was played"
            problem = Problem("changed-while-read", "", message)
        if problem:
            with collecting([]):
                plan, base = self._passed.plan(case.task), self._passed.reader.options.base
                problem = at_its_cause(
                    at_wrong_answer(problem, plan, case.role), plan, "/tests", base
                )
            self.problems.append(self._passed.source.tasks[case.task].own(problem))
        else:
            self._passes[case.key] = []

    def _adopt_format_1(self) -> None:
        """Give the passes of the state `harbor-1:`, whose value is None, their keys of today."""
        if None not in self._passes.values():
            return
        adopted = set()
        for case in self.unproven():
            plan = self._passed.plan(case.task)
            plan.entries["task.toml"] = plan.before_version or plan.entries["task.toml"]
            keys = keys_in_format_1(case.role, plan, content_of(plan.entries), self._conditions)
            if found := [key for key in keys if key in self._passes]:
                self._passes[case.key] = []
                adopted.update(found)
        for key in adopted:
            del self._passes[key]
