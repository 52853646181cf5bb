"""Play the tasks that have not passed yet."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ..base.filesystem import remove
from ..base.problems import Problem, os_errors, refused
from ..base.values import Built, Tally
from ..harbor.job import Job
from ..harbor.loader import INSTALL_HINT, load_harbor
from ..harbor.policy import choose, conditions, pass_key
from ..harbor.results import AGENTS, judge, missing
from ..options import Options, TrialOptions
from ..output.place import Output
from ..source.discover import Source


class Playing:
    """The trials of one dataset in one run. It adds to `passes`, and takes failures out."""

    def __init__(
        self,
        source: Source,
        built: Mapping[str, Built],
        trials: TrialOptions,
        harbor: str | None,
        passes: dict[str, Any],
    ) -> None:
        self._source, self._built, self._trials, self._passes = source, built, trials, passes
        self._conditions = conditions(trials, harbor)
        self._chosen, self._left_out = choose(source, built, trials)
        self._played: set[str] = set()
        self.problems: list[Problem] = []

    def keys(self) -> set[str]:
        return {self._key(id, agent) for id in self._built for agent in AGENTS}

    def unproven(self, *agents: str) -> list[str]:
        return [
            id
            for id in self._chosen
            if any(self._key(id, agent) not in self._passes for agent in agents or AGENTS)
        ]

    def tally(self) -> Tally:
        failed = {problem.task for problem in self.problems}
        unproven = set(self.unproven()) - failed
        not_played = dict(self._left_out + Counter({"not reached": len(unproven)}))
        passed = len(self._chosen) - len(unproven) - len(failed)
        return Tally(len(self._played), passed, len(failed), not_played)

    def play(
        self,
        options: Options,
        forced: bool,
        folder: Callable[[str], str],
        intact: Callable[[str], bool],
        show: Callable[[str, int, int], None],
    ) -> None:
        if not (self._chosen if forced else self.unproven()):
            return
        source, jobs = self._source, Output(options.output).jobs(self._source.folder)
        if not load_harbor():
            message = "trials need Harbor, which is not installed"
            raise refused("trials-unavailable", source.folder, message, help=INSTALL_HINT)
        with os_errors("write-failed", jobs):
            with suppress(OSError):  # The Harbor of a killed run may still be writing there.
                remove(jobs)
            os.makedirs(jobs, exist_ok=True)
            home = tempfile.mkdtemp(prefix="", dir=jobs)
        for agent in AGENTS:
            if not (ids := self._chosen if forced else self.unproven(agent)):
                continue
            job = Job(home, agent, {id: folder(id) for id in ids})
            try:
                for done in job.run(self._trials, options.base):
                    show(f"playing {agent}", done, len(ids))
            finally:
                self._take(job, agent, intact)
            job.require_started(source.folder)
            for id in set(ids) - job.results().keys():
                self._passes.pop(self._key(id, agent), None)
                self.problems.append(source.tasks[id].own(missing(job.folder)))
        if not self.problems:
            with suppress(OSError):
                remove(jobs)

    def _take(self, job: Job, agent: str, intact: Callable[[str], bool]) -> None:
        for id, trial in job.results().items():
            self._played.add(id)
            self._passes.pop(self._key(id, agent), None)
            problem = judge(trial, agent, self._trials.reward, self._trials.reward_key)
            if not problem and not intact(id):
                message = "the built folder changed while it was played"
                problem = Problem("changed-while-read", "", message)
            if problem:
                self.problems.append(self._source.tasks[id].own(problem))
            else:
                self._passes[self._key(id, agent)] = []

    def _key(self, task_id: str, agent: str) -> str:
        return pass_key(self._conditions, agent, self._built[task_id].digest)
