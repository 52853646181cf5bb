"""What earlier trials say against a dataset's tasks, whether or not this run plays them."""

from collections.abc import Callable, Iterable, Iterator

from ..base.diagnostics import count
from ..base.problems import Problem
from ..pipeline import Checked
from .cases import Case, example_passes
from .inputs import CONTENT, ENVIRONMENT, TrialInputs
from .verdicts import Inputs, Ledger

_Index = dict[str, dict[str, list[str]]]
"""The keys under which each content was played, by environment."""


class Findings:
    def __init__(
        self, checked: Checked, ledger: Ledger, passing: float, inputs: TrialInputs | None
    ) -> None:
        """`inputs` is None for grades, which have neither an environment nor a history."""
        self._checked, self._ledger, self._passing = checked, ledger, passing
        self._inputs = inputs
        self._inputs_of: Callable[[Case], Inputs] = inputs.of if inputs else lambda case: {}
        self.former_keys: dict[Case, list[str]] = {}
        """A case's keys under another Harbor or with no name, since 0.4 recorded no `CONTENT`."""

    def high_rewards(self, cases: Iterable[Case], this_run: bool) -> Iterator[Problem]:
        """Report a high reward of nop or the example.

        They are stored as passes, so changing `silence` needs no replay.
        """
        needs_no_work, index = set(), self._keys_by_content()
        for case in cases:
            if case.role not in ("nop", "example") or case.task in needs_no_work:
                continue
            for key, inputs, where in self._on_record(case, index):
                if case.role == "nop" and self._ledger.last_failure(key, inputs):
                    needs_no_work.add(case.task)  # Its example comes next, and is not to blame.
                verdicts = self._ledger.valid(key, inputs, this_run)
                rewards = (verdict.reward for verdict in verdicts if verdict.reward is not None)
                if (reward := max(rewards, default=None)) is None:
                    continue
                if case.role == "nop" and reward > 0:
                    yield self._problem(
                        "nop-scores", case, f"doing nothing scored {reward:g}{where}"
                    )
                elif case.role == "example" and reward >= self._passing:
                    yield example_passes(self._checked, case.task)

    def flaky(self, cases: Iterable[Case]) -> Iterator[Problem]:
        """Report a case that has both passed and failed in this environment."""
        # A grade is not a trial, and only `doit -a trial` clears this problem.
        if not self._inputs or not self._ledger.has_failures():
            return
        index = self._keys_by_content()
        for case in cases:
            key, inputs, _ = next(self._on_record(case, index))
            # No verdict shows which secret a trial had, and a wrong one fails a sound task.
            passes, failures = self._ledger.history(key, inputs, self._inputs.has_secret(case))
            if passes and failures:
                counts = f"passed {count(passes, 'time')} and failed {count(failures, 'time')}"
                message = f"with the same content, the {case.role} trial has {counts}"
                yield self._problem("flaky", case, message)

    def failures(self, cases: Iterable[Case]) -> Iterator[Problem]:
        """Report a case that failed on its reward when it was last played."""
        if not self._ledger.has_failures():
            return
        index = self._keys_by_content()
        for case in cases:
            for key, inputs, where in self._on_record(case, index):
                if last := self._ledger.last_failure(key, inputs):
                    reward = "" if last.reward is None else f", with the reward {last.reward:g}"
                    message = f"the task has not changed since its {case.role} trial failed"
                    yield self._problem("trial-failed", case, f"{message}{where}{reward}")

    def _on_record(self, case: Case, index: _Index) -> Iterator[tuple[str, Inputs, str]]:
        """Yield the key and the inputs of the trials that count, and words for their environment.

        This environment's come first. If the case was never played here as it would be today, they
        are its last ones, so a failure is still known in a shell that lacks a variable, after an
        upgrade of Harbor, and under a new name. Other environments count until it passes here.
        """
        ledger, now = self._ledger, self._inputs_of(case)
        elsewhere = dict(index.get(now[CONTENT][0], {})) if now else {}
        here = elsewhere.pop(now[ENVIRONMENT][0], ()) if now else ()
        if ledger.was_played(case.key, now):
            yield case.key, now, ""
        else:
            keys = [case.key, *here, *self.former_keys.get(case, ())]
            yield max(keys, key=ledger.last_run), {}, ""
        if elsewhere and not ledger.valid(case.key, now):
            for name, keys in elsewhere.items():
                yield max(keys, key=ledger.last_run), {}, f" in {name}"

    def _keys_by_content(self) -> _Index:
        found: _Index = {}
        for key, verdicts in self._ledger.by_key.items():
            if inputs := next((one.inputs for one in verdicts if CONTENT in one.inputs), None):
                by_environment = found.setdefault(inputs[CONTENT][0], {})
                by_environment.setdefault(inputs[ENVIRONMENT][0], []).append(key)
        return found

    def _problem(self, code: str, case: Case, message: str) -> Problem:
        return self._checked.source.tasks[case.task].own(Problem(code, "", message))
