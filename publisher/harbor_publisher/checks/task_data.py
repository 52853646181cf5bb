"""Check every task's fields against its TaskData model, in a process beside the build.

A validator may read anything and keep state, so no verdict of one is ever remembered: each run
gives it every task, in the order of their ids.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cache, cached_property

from ..base.problems import Problem, os_errors
from ..options import Options
from ..plan.layers import fields_file
from ..source.discover import Source, TaskSource

# The child first takes our import path: it may be how this package was found.
_START = """import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from harbor_publisher.checks.task_data_process import main
main(*map(int, sys.argv[1:]))"""


class Validation:
    """The validation starts at once, if the source has a model. Leaving `held` stops it."""

    def __init__(self, source: Source, options: Options, held: ExitStack) -> None:
        self._tasks = source.tasks
        self._models: dict[str, list[tuple[TaskSource, str]]] = {}
        exists = cache(os.path.lexists)
        for task in source.tasks.values():
            paths = (f"{home}/task_data.py" for home in task.homes(source.root))
            if model := next(filter(exists, paths), None):
                self._models.setdefault(model, []).append((task, fields_file(task, options)))
        self.needed = bool(self._models)
        if not self.needed:
            return
        with os_errors("write-failed", source.root), tempfile.TemporaryFile() as request:
            pickle.dump(sys.path, request)
            pickle.dump(self._models, request)
            request.seek(0)
            self._replies = held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            replies = self._replies.fileno()
            command = [sys.executable, "-B", "-P", "-c", _START, str(os.getpid()), str(replies)]
            self._process = subprocess.Popen(command, stdin=request, stdout=2, pass_fds=[replies])
        held.callback(self._process.wait)
        held.callback(self._process.kill)

    def problems(self, task_id: str, fields_digest: str | None = None) -> list[Problem]:
        """List the faults in a task's fields. Fields that changed since the build are one too."""
        verdict = self._verdicts.get(task_id, [])
        if isinstance(verdict, list):
            return [self._tasks[task_id].own(problem) for problem in verdict]
        if fields_digest in (None, verdict):
            return []
        message = "the task's fields changed during the build"
        return [self._tasks[task_id].own(Problem("changed-while-read", "", message))]

    @cached_property
    def _verdicts(self) -> dict[str, list[Problem] | str]:
        """Map each id to its problems, or else to the digest of the fields that passed."""
        if not self.needed:
            return {}
        self._process.wait()
        self._replies.seek(0)
        verdicts: dict[str, list[Problem] | str] = {}
        while self._replies.peek(1):
            verdicts |= pickle.load(self._replies)
        message = "task_data.py ended its process before every task's fields were checked"
        advice = "have a validator raise ValueError; it must not exit or crash"
        for model, tasks in self._models.items():
            for task, _ in tasks:
                if task.id not in verdicts:
                    verdicts[task.id] = [Problem("bad-model", model, message, help=advice)]
        return verdicts
