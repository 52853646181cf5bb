"""A job is one `harbor run`, in which one agent plays a set of task folders."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ..base.problems import Problem, Refused, os_errors
from ..base.processes import tail
from ..options import TrialOptions
from . import launcher
from .results import NEVER_RETRIED, TrialResult, read_result

_DIGITS = str.maketrans("0123456789", "".join(map(chr, range(0x3B1, 0x3BB))))
"""Links are numbered in Greek letters. A result names its link, and Harbor blanks the value of a
variable such as AUTH_RETRIES = "2" wherever it occurs."""
_LINK = re.compile('([\u03b1-\u03ba]{7})"')
_BLANKING_SECONDS = 0.5
"""Harbor writes a result first, and blanks the secrets in the trial's files just after."""


class Job:
    def __init__(self, folder: str, agent: str, tasks: list[str], import_path: str) -> None:
        """`folder` does not exist yet. Each of the `tasks` folders is played as often as named."""
        self._folder, self._agent, self._import_path = Path(folder), agent, import_path
        self.log, self._links = Path(f"{folder}.log"), Path(f"{folder}-tasks")
        self._tasks = {f"{number:07}".translate(_DIGITS): task for number, task in enumerate(tasks)}
        """The keys are the names of the links that Harbor is given."""
        self._read: set[str] = set()

    def run(self, options: TrialOptions, tick: Callable[[], None]) -> bool:
        """Run Harbor, and return whether it exited with 0. `tick` is called ten times a second."""
        with os_errors("write-failed", str(self._folder)):
            self._links.mkdir()
            for name, folder in self._tasks.items():
                (self._links / name).symlink_to(folder)
        arguments = ["run", *_arguments(options), "--quiet", "--yes"]
        arguments += ["--path", str(self._links), "--agent", self._agent]
        arguments += ["--jobs-dir", str(self._folder.parent), "--job-name", self._folder.name]
        return self._launch(arguments, self.log, tick)

    def start_errors(self, options: TrialOptions, tick: Callable[[], None]) -> dict[str, str]:
        """Give Harbor's error for each task whose trial it cannot create, which cancels a job."""
        found = Path(f"{self._folder}-errors.json")
        environment = json.dumps([options.environment, options.environment_args])
        arguments = ["probe", str(self._links), self._agent, environment, str(found)]
        if not self._launch(arguments, Path(f"{self._folder}-probe.log"), tick):
            return {}
        errors: dict[str, str] = json.loads(found.read_bytes())
        return {self._tasks[name]: error for name, error in errors.items()}

    def new_results(self, has_ended: bool, retries: bool) -> Iterator[tuple[str, TrialResult]]:
        """Yield the trials that have ended since the last call, each with its task's folder."""
        names = os.listdir(self._folder) if self._folder.is_dir() else []
        for name in sorted(set(names) - self._read):
            file = self._folder / name / "result.json"
            try:
                if not has_ended and time.time() < file.stat().st_mtime + _BLANKING_SECONDS:
                    continue
                text = file.read_text(encoding="utf-8")
                trial = read_result(file.parent, text)
                task = self._tasks[_LINK.findall(text)[0]]
                errors = [kind for _, kind, _ in trial.errors()]
            except (OSError, ValueError, LookupError, TypeError):
                continue  # It is still running, or was cut short.
            # Harbor deletes the result of a trial that raised, if it tries that one again.
            is_final = has_ended or not retries or NEVER_RETRIED.issuperset(errors)
            # After a SIGTERM, Harbor writes a result with neither a reward nor an exception.
            has_run = errors or trial.is_broken or trial.data.get("verifier_result")
            if is_final and has_run and "CancelledError" not in errors:
                self._read.add(name)
                yield task, trial

    def require_started(self, source: str) -> None:
        """Raise one error for a job that played nothing, as when Docker is stopped."""
        if next(self._folder.glob("*/result.json"), None):
            return
        # Harbor draws boxes around its errors.
        lines = [
            re.sub("[\u2500-\u257f]", "", line).strip() for line in tail(self.log).splitlines()
        ]
        detail = "\n".join([*[line for line in lines if line][-4:], f"log: {self.log}"])
        raise Refused(Problem("trials-unavailable", source, "Harbor ran no trial", detail=detail))

    def _launch(self, arguments: list[str], log: Path, tick: Callable[[], None]) -> bool:
        """Run Harbor so that it cannot outlive this call."""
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
                    harbor.wait(0.1)
        finally:
            harbor.stdin.close()
            if harbor.returncode is None:
                _wait_for_clean_up(harbor)
        return harbor.returncode == 0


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
