"""One `harbor run`: an agent over a set of task folders."""

import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from ..base.names import to_file_name
from ..base.problems import Problem, Refused, os_errors
from ..options import TrialOptions
from . import launcher
from .results import TrialResult, tail


class Job:
    def __init__(self, folder: str, agent: str, tasks: Iterable[str], import_path: str) -> None:
        """`folder` does not exist yet. No two of the `tasks` folders have one name."""
        self.folder, self._agent, self._import_path = Path(folder), agent, import_path
        self._log, self._links = Path(f"{folder}.log"), Path(f"{folder}-tasks")
        self._tasks = {os.path.basename(task): task for task in tasks}

    def run(self, options: TrialOptions, show: Callable[[int, int], None]) -> bool:
        """Returns whether Harbor ended well. `show` gets the finished and broken trials."""
        with os_errors("write-failed", str(self.folder)):
            self._links.mkdir()
            for name, folder in self._tasks.items():
                (self._links / name).symlink_to(folder)
        arguments = ["run", *_arguments(options), "--quiet", "--yes"]
        arguments += ["--path", str(self._links), "--agent", self._agent]
        arguments += ["--jobs-dir", str(self.folder.parent), "--job-name", self.folder.name]
        return self._launch(arguments, self._log, lambda: show(*self._finished()))

    def culprits(self, options: TrialOptions) -> dict[str, str]:
        """Harbor's error for each task whose trial it cannot create. One ends the whole job."""
        found = Path(f"{self.folder}-culprits.json")
        environment = json.dumps([options.environment, options.environment_args])
        arguments = ["probe", str(self._links), self._agent, environment, str(found)]
        if not self._launch(arguments, Path(f"{self.folder}-probe.log"), lambda: None):
            return {}
        errors: dict[str, str] = json.loads(found.read_bytes())
        return {self._tasks[to_file_name(name)]: error for name, error in errors.items()}

    def results(self) -> dict[str, TrialResult]:
        """By the task's folder. A trial that was cancelled or cut short has none."""
        found = {}
        for file in self.folder.glob("*/result.json"):
            with suppress(OSError, ValueError, KeyError, TypeError):
                trial = TrialResult(file.parent, json.loads(file.read_bytes()))
                if not trial.cancelled:
                    found[self._tasks[trial.task_id]] = trial
        return found

    def require_started(self, source: str) -> None:
        """One refusal for a job that played nothing, as when Docker is stopped."""
        if next(self.folder.glob("*/result.json"), None):
            return
        # Harbor draws boxes around its errors.
        lines = [re.sub("[\u2500-\u257f]", "", line).strip() for line in tail(self._log, 30)]
        detail = "\n".join([*[line for line in lines if line][-4:], f"log: {self._log}"])
        raise Refused(Problem("trials-unavailable", source, "Harbor ran no trial", detail=detail))

    def _launch(self, arguments: list[str], log: Path, tick: Callable[[], None]) -> bool:
        """Harbor does not outlive this."""
        command = [sys.executable, "-P", launcher.__file__, self._import_path, *arguments]
        env = {"HARBOR_TELEMETRY": "off", **os.environ, "PYTHONUTF8": "1", "COLUMNS": "300"}
        with os_errors("write-failed", str(log)), log.open("wb") as file:
            # In a session of its own it gets one interrupt, from the launcher, and not two.
            harbor = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        assert harbor.stdin
        try:
            while harbor.returncode is None:
                tick()
                with suppress(subprocess.TimeoutExpired):
                    harbor.wait(0.5)
        finally:
            harbor.stdin.close()
            if harbor.returncode is None:
                _wait_for_clean_up(harbor)
        return harbor.returncode == 0

    def _finished(self) -> tuple[int, int]:
        with suppress(OSError, ValueError, KeyError, TypeError):
            stats = json.loads((self.folder / "result.json").read_bytes())["stats"]
            return int(stats["n_completed_trials"]), int(stats["n_errored_trials"])
        return 0, 0


def _wait_for_clean_up(harbor: subprocess.Popen[bytes]) -> None:
    try:
        waiting = f"waiting up to {launcher.GRACE_SECONDS} s for Harbor to remove its sandboxes"
        print(f"{waiting}; interrupt again to kill it", file=sys.stderr, flush=True)
        harbor.wait()
    finally:
        if harbor.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(harbor.pid, signal.SIGKILL)
        if harbor.wait() == -signal.SIGKILL:
            left = "its containers or remote sandboxes may be left running, and may cost money"
            print(f"Harbor was killed: {left}", file=sys.stderr, flush=True)


def _arguments(trials: TrialOptions) -> list[str]:
    arguments = ["--env", trials.environment, "--max-retries", str(trials.retries)]
    if trials.concurrency:
        arguments += ["--n-concurrent", str(trials.concurrency)]
    for name, value in trials.environment_args.items():
        arguments += ["--environment-kwarg", f"{name}={json.dumps(value)}"]
    return arguments
