"""One run, as doit drives it: its start, each target's check and action, and its end.

It reads the rows of the rule table, and knows no rule by its name.
"""

import gc
import inspect
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import doit
from doit.exceptions import TaskFailed

from harbor_publisher.base.diagnostics import printable
from harbor_publisher.base.problems import Problem, Refused, raise_any

from ..graph import RULES
from ..report.streams import take_streams
from ..report.write import write_report
from ..rule import AFTER, Fresh, Rule, Work
from ..run import Command, DatasetRun, Run
from ..usage import misuses
from .host import Graph


class Target(NamedTuple):
    """One with no rule only gathers others."""

    rule: Rule | None
    dataset: DatasetRun | None
    task_dep: list[str]
    task_id: str = ""

    def arguments(self, with_values: bool = False) -> list[Any]:
        assert self.rule and self.dataset
        values = [self.dataset.values.get(need) for need in self.rule.needs if with_values]
        return [self.dataset, *values, *([self.task_id] if self.task_id else [])]


class Driver:
    def __init__(self, run: Run) -> None:
        # A run makes many objects that live to its end, so frequent collections find nothing.
        gc.set_threshold(50_000)
        self.run = run
        self.targets: dict[str, Target] = {}
        self.uptodate = _UpToDate(self._why)
        self._running = False
        self._skipped: dict[str, list[str]] = {}
        self._begun: set[str] = set()
        self._work: dict[str, Work] = {}
        self._out: Any = None

    def owns(self, name: str) -> bool:
        return name in self.targets

    def is_of_one_task(self, name: str) -> bool:
        return name in self.targets and bool(self.targets[name].task_id)

    def make_room(self) -> None:
        self.run.progress.clear()

    @contextmanager
    def running(self, graph: Graph) -> Iterator[None]:
        self._arrange(graph)
        self._running = True
        with ExitStack() as held:
            if self.run.command.wanted:
                is_document = self.run.variables.format in ("json", "markdown")
                self._out = take_streams(is_document or self._prints(), held)
            yield

    def _arrange(self, graph: Graph) -> None:
        for name, target in self.targets.items():
            if not graph.task_dep(name):  # `doit -s` has dropped it, but no check may be skipped.
                graph.task_dep(name).extend(target.task_dep)
        named = frozenset(graph.selected)
        private = [rule.name for rule in RULES if not rule.help]
        if any(named.issuperset(map(one.target, private)) for one in self.run.datasets):
            # Nobody types all those, so doit is running all tasks, or all that a pattern matches.
            unasked = {rule.name for rule in RULES if rule.by_name}
            ours = {name for name in self.targets if name.partition(":")[0] in unasked}
            graph.selected[:] = [name for name in graph.selected if name not in ours]
            named = frozenset()
        order = graph.reached_from(graph.selected)
        self.run.command = Command(
            line=shlex.join(["doit", *sys.argv[1:]]),
            named=named,
            wanted={name: at for at, name in enumerate(order) if self.owns(name)},
            forced=graph.forced,
            would_run=partial(self._would_run, graph),
        )
        for dataset in self.run.datasets:
            dataset.faults += misuses(dataset)
            for rule in (rule for rule in RULES if dataset.wants(rule.name)):
                name = dataset.target(rule.name)
                if dataset.faults and AFTER in rule.waits:
                    graph.task_dep(name).clear()  # It is going to fail, so no generator need run.
                for earlier in rule.follows:
                    if dataset.runs_before(earlier, rule.name):
                        graph.task_dep(name).append(dataset.target(earlier))

    def _would_run(self, graph: Graph, names: list[str]) -> dict[str, bool | None]:
        theirs = (name for name in graph.reached_from(names) if not self.owns(name))
        return {name: graph.would_run(name) for name in theirs}

    def _prints(self) -> bool:
        printing = [rule.name for rule in RULES if rule.prints]
        return any(dataset.wants(name) for dataset in self.run.datasets for name in printing)

    def arrive(self, name: str, ignored: list[str]) -> bool:
        """doit has come to a target. Returns whether it runs even if one that it needs failed."""
        rule, dataset, _, task_id = self.targets[name]
        if ignored:
            self._skipped[name] = ignored
        if dataset and task_id:
            outcome = dataset.outcome
            failed = len(outcome.failed_tasks)
            dataset.show("building", len(outcome.passed) + failed, outcome.tasks, failed)
        return rule is not None and rule.despite_failures

    def _why(self, name: str) -> str | None:
        """Why a target must run; None if it is up to date."""
        target = self.targets[name]
        if not target.rule:
            reasons = () if self._running else map(self._why, target.task_dep)
            return next(filter(None, reasons), None)
        try:
            return self._check(name) if self._running else _explain(target)
        except Refused as refusal:
            return refusal.problems[0].message

    def _check(self, name: str) -> str | None:
        target = self.targets[name]
        assert target.rule
        if not target.rule.fresh or name in self._skipped or self.run.command.forced:
            return "it always runs"
        answer = target.rule.fresh(*target.arguments(with_values=True))
        if not isinstance(answer, Fresh):
            return answer
        _keep(target, answer.value)
        return None

    def act(self, task: Any) -> Any:
        target = self.targets[task.name]
        rule, dataset = target.rule, target.dataset
        assert rule and dataset
        self._begun.add(task.name)
        try:
            raise_any(dataset.faults)
            if skipped := self._skipped.get(task.name):
                message = f"doit skipped {skipped[0]}, so the dataset has not been checked"
                raise Refused(Problem("ignored", dataset.outcome.source, message))
            value = rule.action(*target.arguments(with_values=True)) if rule.action else None
        except Refused as refusal:
            return _refuse(target, refusal.problems)
        if isinstance(value, Work):
            self._work[task.name] = value
            return None
        _keep(target, value)
        return value if isinstance(value, dict) else None  # doit saves a dict for `result_dep`.

    def take_work(self, name: str) -> Callable[[], Any] | None:
        return partial(_attempt, self._work[name].call) if name in self._work else None

    def receive(self, name: str, result: Any) -> Any:
        work = self._work.pop(name)
        if isinstance(result, Refused):
            return _refuse(self.targets[name], result.problems)
        return _keep(self.targets[name], work.then(result))

    def note_failure(self, name: str) -> None:
        if (target := self.targets.get(name)) and target.dataset:
            target.dataset.outcome.failed = True

    def end(self, ok: bool) -> bool:
        """Save the state, let go of the outputs, and report. Returns whether all went well."""
        if self._out is None:
            return True
        run, cut_short = self.run, sys.exception() is not None
        run.progress.clear()
        with run.held:
            run.save_verdicts()
            doit.Globals.dep_manager.close()
        asked = {self.targets[name].dataset for name in run.command.wanted}
        datasets = [dataset for dataset in run.datasets if dataset in asked]
        for dataset in datasets:
            dataset.outcome.reached = set(dataset.values)
            if not ok:
                _account_for_stop(dataset, self._begun)
        ok = ok and not cut_short and all(dataset.outcome.ok for dataset in datasets)
        write_report(
            [dataset.outcome for dataset in datasets],
            run.variables.format,
            self._out,
            ok=ok,
            cut_short=cut_short,
            prints=self._prints(),
            harbor=run.installed.version,
            base=run.workdir,
        )
        if self._out.error and not isinstance(self._out.error, BrokenPipeError):
            print(f"error: the report was not written: {self._out.error.strerror}", file=sys.stderr)
            return False
        return ok


def _explain(target: Target) -> str | None:
    assert target.rule and target.dataset
    raise_any(target.dataset.faults)
    if target.rule.explain:
        return target.rule.explain(*target.arguments())
    return "it always runs" if target.rule.help else None


def _keep(target: Target, value: Any) -> None:
    rule, dataset, _, task_id = target
    assert rule and dataset
    if not task_id:
        dataset.values[rule.name] = value
    elif value is not None:
        dataset.values.setdefault(rule.name, {})[task_id] = value
        if rule.tell:
            rule.tell(dataset, task_id, value)


def _refuse(target: Target, problems: list[Problem]) -> Any:
    assert target.dataset
    target.dataset.outcome.problems += problems
    if target.task_id:
        target.dataset.outcome.fail(target.task_id)
    return TaskFailed(
        problems[0].message.encode("ascii", "backslashreplace").decode()
        if problems
        else "see the report"
    )


def _account_for_stop(dataset: DatasetRun, begun: set[str]) -> None:
    """Without `continue`, doit stops at the first failure, and tells no other target."""
    outcome, after = dataset.outcome, list(dataset.declared.after)
    wanted = [rule for rule in RULES if dataset.wants(rule.name) and not rule.finds]
    unreached = [rule for rule in wanted if rule.name not in dataset.values]
    outcome.failed |= bool(unreached)
    waiting = [dataset.target(rule.name) for rule in unreached if AFTER in rule.waits]
    if after and not outcome.problems and not begun.issuperset(waiting):
        message = f"a task that makes the source failed: after={after}"
        outcome.problems.append(Problem("after-failed", outcome.source, message))


class _UpToDate:
    """The `uptodate` of every target. `doit info` prints it, and so gives the reason."""

    __signature__ = inspect.signature(lambda task: None)  # doit asks for it for each task.

    def __init__(self, why: Callable[[str], str | None]) -> None:
        self._why = why
        self._reason: str | None = None

    def __call__(self, task: Any) -> bool:
        self._reason = self._why(task.name)
        return self._reason is None

    def __str__(self) -> str:
        return printable(self._reason or "up to date")


def _attempt(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except Refused as refusal:
        return refusal
