"""One `harbor run`: an agent over a set of task folders."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ..base.problems import Problem, Refused, os_errors
from ..options import TrialOptions
from .results import TrialResult, tail

_LAUNCHER = os.path.join(os.path.dirname(__file__), "launcher.py")


class Job:
    def __init__(self, home: str, agent: str, folders: Mapping[str, str]) -> None:
        """`home` is an empty folder of this run's own; `folders` are by task id."""
        self.folder = Path(home, agent)
        self._log = Path(home, f"{agent}.log")
        self._tasks = Path(home, f"{agent}-tasks")
        self._folders = folders

    def run(self, options: TrialOptions, import_path: str) -> Iterator[int]:
        """Yield the number of finished trials, now and then. Harbor does not outlive this."""
        command = [sys.executable, "-P", _LAUNCHER, import_path, "run", *_arguments(options)]
        command += ["--path", str(self._tasks), "--agent", self.folder.name, "--quiet", "--yes"]
        command += ["--jobs-dir", str(self.folder.parent), "--job-name", self.folder.name]
        env = {"HARBOR_TELEMETRY": "off", **os.environ, "PYTHONUTF8": "1", "COLUMNS": "300"}
        with os_errors("write-failed", str(self.folder)):
            self._tasks.mkdir()
            for task_id, folder in self._folders.items():
                (self._tasks / task_id).symlink_to(folder)
            with self._log.open("wb") as log:
                # In a session of its own it gets one interrupt, from the launcher, and not two.
                harbor = subprocess.Popen(
                    command,
                    env=env,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        assert harbor.stdin
        try:
            while harbor.returncode is None:
                yield self._finished()
                with suppress(subprocess.TimeoutExpired):
                    harbor.wait(0.5)
        finally:
            harbor.stdin.close()
            harbor.wait()

    def results(self) -> dict[str, TrialResult]:
        """By task id. A trial that was cancelled, or whose result is cut short, has none."""
        found = {}
        for file in self.folder.glob("*/result.json"):
            with suppress(OSError, ValueError, KeyError, TypeError):
                trial = TrialResult(file.parent, json.loads(file.read_bytes()))
                if trial.task_id in self._folders and not trial.cancelled:
                    found[trial.task_id] = trial
        return found

    def require_started(self, source: str) -> None:
        """One refusal for a job that played nothing, as when Docker is stopped."""
        if next(self.folder.glob("*/result.json"), None):
            return
        # Harbor draws boxes around its errors.
        lines = [re.sub("[\u2500-\u257f]", "", line).strip() for line in tail(self._log, 30)]
        detail = "\n".join([*[line for line in lines if line][-4:], f"log: {self._log}"])
        raise Refused(Problem("trials-unavailable", source, "Harbor ran no trial", detail=detail))

    def _finished(self) -> int:
        with suppress(OSError, ValueError, KeyError, TypeError):
            stats = json.loads((self.folder / "result.json").read_bytes())["stats"]
            return int(stats["n_completed_trials"])
        return 0


def _arguments(trials: TrialOptions) -> list[str]:
    arguments = ["--env", trials.environment, "--max-retries", str(trials.retries)]
    if trials.concurrency:
        arguments += ["--n-concurrent", str(trials.concurrency)]
    for name, value in trials.environment_args.items():
        arguments += ["--environment-kwarg", f"{name}={json.dumps(value)}"]
    return arguments
