"""`_play:<name>`: each task has passed Harbor's trials, now or before. `trial` asks that."""

import hashlib
import json
import os
import tempfile
from collections import Counter
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property

from harbor_publisher.diagnostics import count
from harbor_publisher.filesystem import remove
from harbor_publisher.harbor_check import INSTALL_HINT
from harbor_publisher.harbor_job import Job
from harbor_publisher.output import inside
from harbor_publisher.problems import Problem, os_errors, raise_any, refused
from harbor_publisher.trial_result import AGENTS, judge, missing

from ..build import Build, TrialCount
from ..declare import Trials
from ..rule import DatasetRule
from .gate import first_stale

_OLD_PASSES = 4000
"""Kept beyond those in use, so that going back to another branch replays little."""


class Trial(DatasetRule):
    kind = "trial"

    def why(self) -> None:
        self.build.reached.add(self.kind)

    def explain(self) -> str | None:
        return Play(self.run, self.build).explain()


class Play(DatasetRule):
    """It runs in the main process, so that an interrupt can stop Harbor and keep the passes."""

    kind = "_play"

    def why(self) -> str | None:
        if not self._is_wanted():
            return None
        if not self.build.root:
            raise refused("ignored", self.build.source.folder, "the tasks have not been checked")
        self._count(set(), set())
        return self._reason()

    def explain(self) -> str | None:
        return first_stale(self.build) or self._reason()

    def act(self) -> None:
        if not self._is_wanted() or not self._chosen[0]:
            return
        build, jobs = self.build, jobs_folder(self.build)
        if not self.run.harbor():
            message = "trials need Harbor, which is not installed"
            raise refused("trials-unavailable", build.source.folder, message, help=INSTALL_HINT)
        with os_errors("write-failed", jobs):
            with suppress(OSError):  # The Harbor of a killed run may still be writing there.
                remove(jobs)
            os.makedirs(jobs, exist_ok=True)
            home = tempfile.mkdtemp(prefix="", dir=jobs)
        played: set[str] = set()
        problems: list[Problem] = []
        try:
            for agent in AGENTS:
                self._play(agent, home, played, problems)
        finally:
            self._save_passes()
            self._count(played, {problem.task for problem in problems})
            build.problems += problems
        raise_any(problems)
        with suppress(OSError):
            remove(jobs)

    def _play(self, agent: str, home: str, played: set[str], problems: list[Problem]) -> None:
        build, trials, tasks = self.build, self._settings, self.build.source.tasks
        ids = self._chosen[0] if self.run.forced else self._unproven(agent)
        if not ids:
            return
        job = Job(home, agent, {id: build.folder(id) for id in ids})
        try:
            for done in job.run(_arguments(trials), self.run.base):
                self.run.progress.show(f"{build.name}: playing {agent}", done, len(ids))
        finally:
            for id, trial in job.results().items():
                key = self._key(id, agent)
                self._passes.pop(key, None)
                if problem := judge(trial, agent, trials.reward, trials.reward_key):
                    problems.append(tasks[id].own(problem))
                elif build.freshness.built_folder(build.records[id], build.folder(id)):
                    self._passes[key] = None
                else:
                    message = "the built folder changed while it was played"
                    problems.append(tasks[id].own(Problem("changed-while-read", "", message)))
                played.add(id)
        job.require_started(build.source.folder)
        for id in set(ids) - job.results().keys():
            self._passes.pop(self._key(id, agent), None)
            problems.append(tasks[id].own(missing(job.folder)))

    def _is_wanted(self) -> bool:
        return bool(self.build.dataset.trials) or not self.run.selects_all

    def _reason(self) -> str | None:
        unproven = {id for agent in AGENTS for id in self._unproven(agent)}
        return f"{count(len(unproven), 'task')} to play" if unproven else None

    @cached_property
    def _settings(self) -> Trials:
        return self.build.dataset.trials or Trials()

    @cached_property
    def _chosen(self) -> tuple[list[str], Counter[str]]:
        return choose(self.build, self._settings)

    @cached_property
    def _passes(self) -> dict[str, None]:
        """Oldest first. They are in `trial:<name>`'s row, so `doit forget trial` drops them."""
        saved = self.run.state.get(self.build.target("trial"))
        return dict.fromkeys(saved.split() if isinstance(saved, str) else ())

    @cached_property
    def _conditions(self) -> str:
        """All that a pass rests on, other than the task and the agent."""
        t = self._settings
        settings = [t.environment, dict(t.environment_args), float(t.reward), t.reward_key]
        return json.dumps([*settings, self.run.harbor_identity[0]], sort_keys=True)

    def _key(self, task_id: str, agent: str) -> str:
        text = self._conditions + agent + self.build.records[task_id].built.digest
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    def _unproven(self, agent: str) -> list[str]:
        return [id for id in self._chosen[0] if self._key(id, agent) not in self._passes]

    def _save_passes(self) -> None:
        current = {self._key(id, agent) for id in self.build.records for agent in AGENTS}
        old = [key for key in self._passes if key not in current][-_OLD_PASSES:]
        kept = [*old, *(key for key in self._passes if key in current)]
        self.run.state.set(self.build.target("trial"), " ".join(kept))

    def _count(self, played: set[str], failed: set[str]) -> None:
        chosen, left_out = self._chosen
        unproven = {id for agent in AGENTS for id in self._unproven(agent)} - failed
        not_played = dict(left_out + Counter({"not reached": len(unproven)}))
        passed = len(chosen) - len(unproven) - len(failed)
        self.build.trials = TrialCount(len(played), passed, len(failed), not_played)


def choose(build: Build, trials: Trials) -> tuple[list[str], Counter[str]]:
    """The ids of the tasks to play, and the number of others by reason."""
    chosen: list[str] = []
    left_out: Counter[str] = Counter()
    rows: dict[str, list[str]] = {}
    for task in build.source.tasks.values():
        if any(fnmatchcase(task.id, pattern) for pattern in trials.exclude):
            left_out["excluded"] += 1
        elif not build.records[task.id].built.solvable:
            left_out["no solution"] += 1
        else:
            (rows.setdefault(task.folder, []) if task.row else chosen).append(task.id)
    for ids in rows.values():
        # By a hash of the id, so that adding, removing or moving other rows hardly changes it.
        sample = sorted(ids, key=lambda id: hashlib.sha256(os.fsencode(id)).digest())
        chosen += sample[: trials.sample]
        left_out["outside the sample"] += len(sample[trials.sample or len(ids) :])
    return chosen, +left_out


def jobs_folder(build: Build) -> str:
    """In the work folder, or in the user's cache if that is inside the source."""
    work = build.output.work
    if not inside(work, build.source.folder):
        return f"{work}/trials"
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    name = hashlib.sha256(os.fsencode(work)).hexdigest()[:16]
    return os.path.abspath(f"{cache}/doit-harbor/{name}")


def _arguments(trials: Trials) -> list[str]:
    arguments = ["--env", trials.environment, "--max-retries", str(trials.retries)]
    if trials.concurrency:
        arguments += ["--n-concurrent", str(trials.concurrency)]
    for name, value in trials.environment_args.items():
        arguments += ["--environment-kwarg", f"{name}={json.dumps(value)}"]
    return arguments
