"""A verdict is the stored result of a check, a grade or a trial.

Its key is a digest of the settings and of all the files that the run could see. A key holds no
path, so it serves every clone, branch and dataset. Two sets of verdicts merge by union.
"""

import os
import time
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

PASSED, FAILED = "passed", "failed"
BROKE = "broke"
"""The environment failed, which says nothing of the task."""
SKIPPED = "skipped"
"""The case cannot be run here. The note says why."""
OLD_RUN = "0"
"""The run of each pass that release 0.1 or 0.2 stored, since they kept only keys."""
_CLEARING_PASSES = 5
"""A run of `doit -a` with this many passes, and nothing else, ends a task's being flaky."""

Inputs = Mapping[str, list[str]]
"""The digests of what a trial saw outside its task, by name. An image has several."""
_UNKNOWN: Inputs = {}


class Verdict(NamedTuple):
    key: str
    run: str
    """Later runs sort higher."""
    serial: int
    """A number that tells the verdicts of one run apart."""
    result: str
    forced: bool = False
    """The run was `doit -a`, after which earlier passes no longer count."""
    task: str = ""
    note: Any = None
    """A trial or a grade has a dict of "reward" and "inputs" here. Release 0.3 stored neither."""

    @property
    def reward(self) -> float | None:
        return self.note.get("reward") if isinstance(self.note, dict) else None

    @property
    def inputs(self) -> Inputs:
        return self.note.get("inputs", _UNKNOWN) if isinstance(self.note, dict) else _UNKNOWN

    def changed_inputs(self, now: Inputs) -> list[str]:
        """Name the inputs that are known on both sides, and differ."""
        then = self.inputs
        if then == now:
            return []
        return [name for name in then if name in now and set(then[name]).isdisjoint(now[name])]


def note_of(reward: float | None, inputs: Inputs) -> dict[str, Any]:
    return {"reward": reward, "inputs": dict(inputs)} if inputs else {"reward": reward}


class Ledger:
    """A ledger holds the verdicts of one command, and says which of them still count."""

    def __init__(self, verdicts: Iterable[Verdict] = ()) -> None:
        self.by_key: dict[str, list[Verdict]] = {}
        self.dropped: set[str] = set()
        """The state must delete the verdicts of these keys."""
        self.run = ""
        self._serial = 0
        self.merge(verdicts)

    def merge(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            known = self.by_key.setdefault(verdict.key, [])
            # `add_inputs` makes a second copy of a verdict, and the fuller one is kept.
            same = (at for at, other in enumerate(known) if other[:-1] == verdict[:-1])
            if (at := next(same, None)) is None:
                known.append(verdict)
            elif len(verdict.inputs) > len(known[at].inputs):
                known[at] = verdict

    def add(
        self, key: str, result: str, forced: bool = False, task: str = "", note: Any = None
    ) -> Verdict:
        self.run = self.run or self._next_run()
        self._serial += 1
        verdict = Verdict(key, self.run, self._serial, result, forced, task, note)
        self.merge([verdict])
        return verdict

    def add_inputs(self, key: str, now: Inputs) -> None:
        """Record today's inputs in the verdicts that lack them, so that a later change is seen."""
        if all(now.keys() <= verdict.inputs.keys() for verdict in self.by_key.get(key, ())):
            return
        for verdicts in self._runs(key, now):
            self.merge(v._replace(note=note_of(v.reward, {**now, **v.inputs})) for v in verdicts)

    def drop(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.dropped.add(key)
            self.by_key.pop(key, None)

    def valid(self, key: str, now: Inputs = _UNKNOWN, this_run: bool = False) -> list[Verdict]:
        """List the passes and skips that count, which are those of the runs since a failure."""
        known = self.by_key.get(key, [])
        if len(known) == 1 and known[0].result == PASSED and not this_run:  # The commonest case.
            return [] if known[0].changed_inputs(now) else known
        found: list[Verdict] = []
        for verdicts in self._runs(key, now):
            if verdicts[0].forced:
                found = []
            if any(verdict.result == FAILED for verdict in verdicts):
                found = []
            else:
                found += [verdict for verdict in verdicts if verdict.result != BROKE]
        return [verdict for verdict in found if not this_run or verdict.run == self.run]

    def was_played(self, key: str, now: Inputs) -> bool:
        """Tell whether any trial with these inputs has passed or failed."""
        known = self.by_key.get(key, ())
        return any(one.result != BROKE and not one.changed_inputs(now) for one in known)

    def values_of(self, name: str) -> set[str]:
        """Collect every value that an input has had."""
        verdicts = (verdict for known in self.by_key.values() for verdict in known)
        return {value for verdict in verdicts for value in verdict.inputs.get(name, ())}

    def last_run(self, key: str) -> str:
        """Name the last run that passed or failed the case, or "" if there is none."""
        return max((one.run for one in self.by_key.get(key, ()) if one.result != BROKE), default="")

    def has_failures(self) -> bool:
        return any(verdict.result == FAILED for known in self.by_key.values() for verdict in known)

    def history(
        self, key: str, now: Inputs = _UNKNOWN, from_first_pass: bool = False
    ) -> tuple[int, int]:
        """Count the passes and the failures. A forced run that passes throughout starts anew."""
        results: list[str] = []
        for verdicts in self._runs(key, now):
            of_run = [verdict.result for verdict in verdicts]
            if verdicts[0].forced and set(of_run) == {PASSED} and len(of_run) >= _CLEARING_PASSES:
                results = []
            if results or PASSED in of_run or not from_first_pass:
                results += of_run
        return results.count(PASSED), results.count(FAILED)

    def last_failure(self, key: str, now: Inputs = _UNKNOWN) -> Verdict | None:
        """Return the latest failure, unless a later run has passed."""
        for verdicts in self._runs(key, now)[::-1]:
            for verdict in verdicts:
                if verdict.result == FAILED:
                    return verdict
            if any(verdict.result == PASSED for verdict in verdicts):
                break
        return None

    def has_failed_in_this_run(self, key: str) -> bool:
        return any((v.run, v.result) == (self.run, FAILED) for v in self.by_key.get(key, []))

    def _runs(self, key: str, now: Inputs) -> list[list[Verdict]]:
        """Group the verdicts that had these inputs by run, the oldest first.

        An input that is not known now is taken to be what it last was.
        """
        found: list[Verdict] = []
        in_order = sorted(self.by_key.get(key, []), key=lambda one: one.run)
        for verdict in reversed(in_order):
            if not verdict.changed_inputs(now):
                found.append(verdict)
                now = {**verdict.inputs, **now}
        return [list(same) for _, same in groupby(reversed(found), lambda one: one.run)]

    def _next_run(self) -> str:
        """Name a run by the time, but after every known run, since clocks differ."""
        runs = (verdict.run for known in self.by_key.values() for verdict in known)
        after = int(max(runs, default=OLD_RUN)[:12], 16) + 1
        return f"{max(time.time_ns() // 1_000_000, after):012x}{os.urandom(4).hex()}"
