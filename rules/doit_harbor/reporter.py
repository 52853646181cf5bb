"""doit's console reporter, but silent about our rules, which have a report of their own."""

from collections.abc import Iterable, Mapping
from typing import Any

from doit.exceptions import TaskFailed, UnmetDependency
from doit.reporter import ConsoleReporter

from .rule import Group, Rule


class Reporter(ConsoleReporter):
    desc = "doit-harbor's short report; other tasks as on the console"
    _rule: Rule | None = None

    def initialize(self, tasks: Mapping[str, Any], selected_tasks: list[str]) -> None:
        self._rule = _reachable_rule(tasks, selected_tasks)
        if self._rule:
            self._rule.run.begin()

    def write(self, text: str) -> None:
        if self._rule:
            self._rule.run.progress.clear()
        super().write(text)

    def execute_task(self, task: Any) -> None:
        if not isinstance(task, Rule):
            super().execute_task(task)

    def skip_uptodate(self, task: Any) -> None:
        if not isinstance(task, Rule):
            super().skip_uptodate(task)

    def skip_ignore(self, task: Any) -> None:
        if not isinstance(task, Rule) or isinstance(task, Group) or task.name in task.run.selected:
            super().skip_ignore(task)

    def add_failure(self, task: Any, fail: Any) -> None:
        # Any other failure of a rule is a bug, and its traceback should be seen.
        if not (isinstance(task, Rule) and isinstance(fail, TaskFailed | UnmetDependency)):
            super().add_failure(task, fail)


def _reachable_rule(tasks: Mapping[str, Any], selected: Iterable[str]) -> Rule | None:
    todo, seen = list(selected), set()
    while todo:
        if isinstance(task := tasks.get(name := todo.pop()), Rule):
            return task
        if task and name not in seen:
            seen.add(name)
            todo += [*task.task_dep, *task.calc_dep, *task.setup_tasks]
    return None
