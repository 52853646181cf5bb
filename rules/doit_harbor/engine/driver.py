"""One run, as doit drives it: its start, each target's check and action, and its end."""

import gc
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import doit
from doit.exceptions import TaskFailed

from harbor_publisher.base.diagnostics import printable
from harbor_publisher.base.problems import Problem, Refused

from ..graph import DESPITE_FAILURES, FOLLOWS, ONLY_BY_NAME, RULES, Rule, misuses
from ..report.streams import take_streams
from ..report.write import write_report
from ..run import Run, Share, Work
from .host import Graph


class Step(NamedTuple):
    """A target. One with no rule only gathers others."""

    rule: Rule | None
    share: Share | None
    task_dep: list[str]
    task_id: str = ""

    @property
    def arguments(self) -> tuple[Any, ...]:
        return (self.share, self.task_id) if self.task_id else (self.share,)


class Driver:
    def __init__(self, run: Run) -> None:
        # A run makes many objects that live to its end, so frequent collections find nothing.
        gc.set_threshold(50_000)
        self.run, self.shares = run, run.shares
        self.steps: dict[str, Step] = {}
        self.uptodate = _UpToDate(self._why)
        self._running = False
        self._skipped: dict[str, list[str]] = {}
        self._work: dict[str, Work] = {}
        self._out: Any = None

    def owns(self, name: str) -> bool:
        return name in self.steps

    def make_room(self) -> None:
        self.run.progress.clear()

    @contextmanager
    def running(self, graph: Graph) -> Iterator[None]:
        self._arrange(graph)
        self._running = True
        with ExitStack() as held:
            if self.run.wanted:
                self._out = take_streams(self.run.variables.format in ("json", "markdown"), held)
            yield

    def _arrange(self, graph: Graph) -> None:
        run = self.run
        for name, step in self.steps.items():
            if not graph.task_dep(name):  # `doit -s` has dropped it, but no check may be skipped.
                graph.task_dep(name).extend(step.task_dep)
        if self.shares[0].target("_gate") in graph.selected:  # No task was named: doit runs all.
            unasked = {name for name in self.steps if name.partition(":")[0] in ONLY_BY_NAME}
            graph.selected[:] = [name for name in graph.selected if name not in unasked]
        else:
            run.named = set(graph.selected)
        order = graph.reached_from(graph.selected)
        run.wanted, run.forced = {name for name in order if self.owns(name)}, graph.forced
        run.would_run = lambda target: {
            name: graph.would_run(name)
            for name in graph.reached_from([target])
            if not self.owns(name)
        }
        for share in self.shares:
            share.faults += misuses(share)
            for kind, earlier in FOLLOWS.items():
                one, other = share.target(kind), share.target(earlier)
                if {one, other} <= run.wanted and order.index(other) < order.index(one):
                    graph.task_dep(one).append(other)

    def arrive(self, name: str, ignored: list[str]) -> bool:
        """doit has come to a target. Returns whether it runs even if one that it needs failed."""
        if ignored:
            self._skipped[name] = ignored
        rule = self.steps[name].rule
        return rule is not None and rule.name in DESPITE_FAILURES

    def _why(self, name: str) -> str | None:
        step = self.steps[name]
        if not step.rule:
            reasons = () if self._running else map(self._why, step.task_dep)
            return next(filter(None, reasons), None)
        ask = step.rule.check if self._running else step.rule.explain
        if self._running and (not ask or name in self._skipped):
            return "it always runs"
        try:
            return ask(*step.arguments) if ask else None
        except Refused as refusal:
            return refusal.problems[0].message

    def act(self, task: Any) -> Any:
        step = self.steps[task.name]
        assert step.rule and step.share
        try:
            if skipped := self._skipped.get(task.name):
                message = f"doit skipped {skipped[0]}, so the dataset has not been checked"
                raise Refused(Problem("ignored", step.share.source.folder, message))
            result = step.rule.action(*step.arguments) if step.rule.action else None
        except Refused as refusal:
            return self._refuse(step, refusal.problems)
        if isinstance(result, Work):
            self._work[task.name] = result
            return None
        step.share.outcome.reached.add(step.rule.name)
        return result

    def take_work(self, name: str) -> Callable[[], Any] | None:
        return partial(_attempt, self._work[name].call) if name in self._work else None

    def receive(self, name: str, value: Any) -> Any:
        work = self._work.pop(name)
        if isinstance(value, Refused):
            return self._refuse(self.steps[name], value.problems)
        return work.then(value)

    def _refuse(self, step: Step, problems: list[Problem]) -> Any:
        assert step.share
        step.share.outcome.problems += problems
        if step.task_id:
            step.share.outcome.failed_tasks.add(step.task_id)
        return TaskFailed(ascii(problems[0].message)[1:-1] if problems else "see the report")

    def note_failure(self, name: str) -> None:
        if (step := self.steps.get(name)) and step.share:
            step.share.outcome.failed = True

    def end(self, ok: bool) -> bool:
        """Save the state, let go of the locks, and report. Returns whether all went well."""
        if self._out is None:
            return True
        run, cut_short = self.run, sys.exception() is not None
        run.progress.clear()
        with ExitStack() as held:
            for share in self.shares:
                held.push(share.held)
            for share in self.shares:
                share.saving.close()
            doit.Globals.dep_manager.close()
        asked = {self.steps[name].share for name in run.wanted}
        shares = [share for share in self.shares if share in asked]
        for share in shares:
            if share.wants("_source") and not ok:
                self._account_for_stop(share)
        ok = ok and not cut_short and all(share.outcome.ok for share in shares)
        write_report(
            [share.outcome for share in shares],
            run.variables.format,
            self._out,
            ok=ok,
            cut_short=cut_short,
            harbor=run.installed.version,
            base=doit.get_initial_workdir() or os.getcwd(),
        )
        if self._out.error and not isinstance(self._out.error, BrokenPipeError):
            print(f"error: the report was not written: {self._out.error.strerror}", file=sys.stderr)
            return False
        return ok

    def _account_for_stop(self, share: Share) -> None:
        """Without `continue`, doit stops at the first failure, and tells no other target."""
        outcome = share.outcome
        if any(share.wants(rule.name) and rule.name not in outcome.reached for rule in RULES):
            outcome.failed = True
        if share.dataset.after and "_source" not in outcome.reached and not outcome.problems:
            message = f"a task that makes the source failed: after={list(share.dataset.after)}"
            outcome.problems.append(Problem("after-failed", share.source.folder, message))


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
