"""A console reporter that is silent about our targets, which have their own report."""

from typing import Any

from doit.exceptions import TaskFailed, UnmetDependency
from doit.reporter import ConsoleReporter

from .runner import installed_hooks


class Reporter(ConsoleReporter):
    desc = "doit-harbor's short report; other tasks as on the console"

    def write(self, text: str) -> None:
        if hooks := installed_hooks():
            hooks.clear_progress()
        super().write(text)

    def execute_task(self, task: Any) -> None:
        if not _is_ours(task):
            super().execute_task(task)

    def skip_uptodate(self, task: Any) -> None:
        if not _is_ours(task):
            super().skip_uptodate(task)

    def skip_ignore(self, task: Any) -> None:
        hooks = installed_hooks()
        if not (hooks and hooks.is_of_one_task(task.name)):
            super().skip_ignore(task)

    def add_failure(self, task: Any, fail: Any) -> None:
        # Any other failure of ours is a bug, and its traceback should be seen.
        if not (_is_ours(task) and isinstance(fail, TaskFailed | UnmetDependency)):
            super().add_failure(task, fail)


def _is_ours(task: Any) -> bool:
    hooks = installed_hooks()
    return hooks is not None and hooks.owns(task.name)
