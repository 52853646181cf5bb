"""Which of a dataset's cases are due in a run, and how each task fared."""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from ..base.diagnostics import is_error
from ..base.problems import Problem, collecting
from ..base.silence import Silence
from ..model.places import at_its_cause, at_wrong_answer
from ..options import TrialOptions
from ..pipeline import Checked
from .cases import Case
from .findings import Findings
from .host import Host, blanked
from .inputs import TrialInputs
from .verdicts import BROKE, FAILED, PASSED, SKIPPED, Inputs, Ledger, Verdict, note_of

_REWARD_FAILURES = ("oracle-failed", "nop-passed", "wrong-passed", "no-reward")


Save = Callable[[Verdict], None]


class Skip(NamedTuple):
    """A runner returns this for a case that it cannot run."""

    reason: str
    lasts: bool = True
    """The reason holds for as long as the task is the same, so it may be stored."""


Result = Problem | Skip | None
"""A case ends in one of these. None is a pass."""


class Tally(NamedTuple):
    """A tally counts each task once, under `passed`, `failed`, `allowed` or `not_run`."""

    run: list[str]
    """The ids of the tasks that had a case run now."""
    passed: int
    earlier: int
    """How many of `passed` were not run now."""
    failed: int
    allowed: list[str]
    """Ids of the tasks that failed in an earlier run, which `silence` allows."""
    not_run: dict[str, int]
    """The keys are the reasons."""
    rewards: dict[str, dict[str, float | None]]
    """The keys are tasks and roles. A reward is None if there was none, or if 0.3 stored it."""


class Proof:
    """A proof holds a dataset's cases. A runner plays what is `due`, and calls `take` for each."""

    def __init__(
        self,
        checked: Checked,
        cases: dict[str, list[Case]],
        left_out: dict[str, str],
        ledger: Ledger,
        options: TrialOptions,
        silence: Silence,
        host: Host,
        forced: bool = False,
        inputs: TrialInputs | None = None,
    ) -> None:
        self.checked, self.cases, self.ledger = checked, cases, ledger
        self.host, self.forced, self.inputs = host, forced, inputs
        self._left_out, self._silence = left_out, silence
        self._repeat = options.repeat
        self.unchosen: list[Case] = []
        """Cases of excluded or unsampled tasks. They are published, so their history counts."""
        self.earlier = Findings(checked, ledger, options.reward, inputs)
        self.leaks = [leak for id in cases for leak in host.leaks(id)]
        self._results: dict[Case, list[Result]] = {}
        self._rewards: dict[Case, list[float | None]] = {}
        self._earlier_passes: dict[Case, int] = {}

    def every_case(self) -> Iterator[Case]:
        return chain(*self.cases.values(), self.unchosen)

    def keys(self) -> set[str]:
        return {case.key for cases in self.cases.values() for case in cases}

    def due(self) -> dict[Case, int]:
        """Say how many more times each case must pass."""
        refused = {leak.task for leak in self.leaks}
        cases = (case for case in chain(*self.cases.values()) if case.task not in refused)
        missing = ((case, self._repeat - len(self._valid(case))) for case in cases)
        return {case: times for case, times in missing if times > 0}

    def due_by_task(self) -> dict[str, list[Case]]:
        due: dict[str, list[Case]] = {}
        for case in self.due():
            due.setdefault(case.task, []).append(case)
        return due

    def record_inputs(self) -> None:
        for case in chain(*self.cases.values()):
            self.ledger.add_inputs(case.key, self._inputs_of(case))

    def take(self, case: Case, result: Result, reward: float | None, save: Save) -> Problem | None:
        """Give `save` the verdict, and return the problem at its place in the source."""
        if result is None and not self.checked.is_intact(case.task):
            result = Problem("changed-while-read", "", "the built folder changed while it was run")
        if isinstance(result, Problem):
            detail = blanked(result.detail, self.host.secrets(case.task))
            result = self._at_source(case, result._replace(detail=detail))
        self._earlier_passes.setdefault(case, len(self._valid(case)))
        self._results.setdefault(case, []).append(result)
        if not isinstance(result, Skip):
            self._rewards.setdefault(case, []).append(reward)
        note = note_of(reward, self._inputs_of(case))
        add = partial(self.ledger.add, case.key, forced=self.forced, task=case.task, note=note)
        if result is None:
            save(add(PASSED))
        elif isinstance(result, Problem):
            task_is_at_fault = result.code in _REWARD_FAILURES and self.checked.is_intact(case.task)
            save(add(FAILED if task_is_at_fault else BROKE))
            return result
        elif result.lasts:
            save(add(SKIPPED, note=result.reason))
        return None

    def problems(self) -> list[Problem]:
        """List one error for each case that failed, and each variable that a task may not get."""
        found = list(self.leaks)
        for case, results in self._results.items():
            failures = [result for result in results if isinstance(result, Problem)]
            passes = self._earlier_passes[case] + results.count(None)
            if failures and self._repeat > 1:
                total = passes + len(failures)
                counts = f"failed {len(failures)} of {total} trials, passed {passes} of {total}"
                found.append(failures[0]._replace(message=f"{failures[0].message} ({counts})"))
            elif failures:
                found.append(failures[0])
            elif self.ledger.has_failed_in_this_run(case.key):
                code = "oracle-failed" if case.role == "oracle" else f"{case.kind}-passed"
                message = (
                    f"{case.role} also failed in this run, for another task with the same content"
                )
                found.append(self._problem(code, case, message))
        return found

    def findings(self, unless: Container[tuple[str, str]] = ()) -> list[Problem]:
        """List the high rewards and the flaky cases. `unless` has tasks and roles to pass over."""
        return self._silence.rest(self._all_findings(unless))

    def excused(self) -> list[str]:
        """List the tasks that have a high reward, or are flaky, and that `silence` allows."""
        return sorted({one.task for one in self._all_findings() if self._silence.allows(one)})

    def known_failures(self, unless: Container[tuple[str, str]] = ()) -> Iterator[Problem]:
        """Name each task whose content failed when it was last played, so none is published."""
        cases = (case for case in self.every_case() if (case.task, case.role) not in unless)
        return self.earlier.failures(cases)

    def tally(self) -> Tally:
        errors = [*self.problems(), *filter(is_error, self.findings())]
        failed = {problem.task for problem in errors} & self.cases.keys()
        allowed = {one.task for one in self.known_failures() if self._silence.allows(one)} - failed
        run = {case.task for case in self._results}
        why_not = self._left_out | {id: self._why_not_passed(id) for id in self.cases}
        for id in failed | allowed:
            del why_not[id]
        passed = {id for id, why in why_not.items() if not why}
        not_run = dict(Counter(filter(None, why_not.values())))
        counts = len(passed), len(passed - run), len(failed)
        return Tally(sorted(run), *counts, sorted(allowed), not_run, self._all_rewards())

    def reasons(self) -> dict[str, str]:
        """Say why each task would be run, by its id."""
        known = {verdict.task for found in self.ledger.by_key.values() for verdict in found}
        reasons = {}
        for id, cases in self.due_by_task().items():
            by_reason: dict[str, list[str]] = {}
            for case in cases:
                by_reason.setdefault(self._why(case, id in known), []).append(case.role)
            reasons[id] = "; ".join(f"{', '.join(r)}: {why}" for why, r in by_reason.items())
        return reasons

    def _all_findings(self, unless: Container[tuple[str, str]] = ()) -> list[Problem]:
        cases = [case for case in self.every_case() if (case.task, case.role) not in unless]
        return [*self.earlier.high_rewards(cases, self.forced), *self.earlier.flaky(cases)]

    def _all_rewards(self) -> dict[str, dict[str, float | None]]:
        by_task: dict[str, dict[str, float | None]] = {}
        for case in chain(*self.cases.values()):
            rewards = [v.reward for v in self._valid(case) if v.result == PASSED]
            if rewards := rewards + self._rewards.get(case, []):
                by_task.setdefault(case.task, {})[case.role] = _worst(case, rewards)
        return by_task

    def _problem(self, code: str, case: Case, message: str) -> Problem:
        return self.checked.source.tasks[case.task].own(Problem(code, "", message))

    def _why(self, case: Case, was_run: bool) -> str:
        if passes := len(self._valid(case)):
            return f"it has {passes} of {self._repeat} passes"
        if known := self.ledger.by_key.get(case.key):
            last = max(known, key=lambda verdict: verdict.run)
            changed = last.changed_inputs(self._inputs_of(case))
            if changed:
                return f"{' and '.join(changed)} changed"
            return "its reward is not on record" if last.result == PASSED else "it failed last time"
        if not was_run:
            return "no pass is on record"
        if not any(other.key in self.ledger.by_key for other in self.cases[case.task]):
            return "the settings, Harbor, or what the agent or the verifier sees, changed"
        if case.role == "nop":  # All that it sees is in each of the other keys.
            return "it was not reached"
        return "the solution changed" if case.role == "oracle" else "it is new, or changed"

    def _why_not_passed(self, task_id: str) -> str:
        """Say why a task that has not failed has not passed either, or "" if it has passed."""
        cases, reasons = self.cases[task_id], []
        for case in cases:
            valid = self._valid(case)
            reasons += [r.reason for r in self._results.get(case, ()) if isinstance(r, Skip)]
            reasons += [verdict.note for verdict in valid if verdict.result == SKIPPED]
            if len(valid) < self._repeat:
                reasons.append("not reached")
        if cases[0].role != "oracle":
            reasons.append("no solution")
        return reasons[0] if reasons else ""

    def _valid(self, case: Case) -> list[Verdict]:
        valid = self.ledger.valid(case.key, self._inputs_of(case), this_run=self.forced)
        if case.role == "nop":  # Release 0.3 stored no reward, and nop's pass hides a partial one.
            return [one for one in valid if one.reward is not None or one.result != PASSED]
        return valid

    def _inputs_of(self, case: Case) -> Inputs:
        return self.inputs.of(case) if self.inputs else {}

    def _at_source(self, case: Case, problem: Problem) -> Problem:
        with collecting([]):  # If the source has changed since, the task itself is the place.
            plan, base = self.checked.plan(case.task), self.checked.reader.options.base
            problem = at_its_cause(at_wrong_answer(problem, plan, case.role), plan, "/tests", base)
        return self.checked.source.tasks[case.task].own(problem)


def _worst(case: Case, rewards: list[float | None]) -> float | None:
    """Give the oracle's lowest reward in repeated trials, and any other case's highest."""
    known = [reward for reward in rewards if reward is not None]
    return (min if case.role == "oracle" else max)(known, default=None)
