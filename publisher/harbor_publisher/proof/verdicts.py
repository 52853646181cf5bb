"""What judges have said, by a digest of the judge and of all that it could see.

A key holds no path, so it serves every clone, branch and dataset. A verdict is never changed, so
two sets of them merge by union.
"""

import os
import time
from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

PASSED, FAILED = "passed", "failed"
BROKE = "broke"
"""The environment failed, which says nothing of the task."""
SKIPPED = "skipped"
"""This judge cannot tell. The note says why."""
OLD_RUN = "0"
"""Of the passes in a state of doit-harbor 0.1 or 0.2, which kept only their keys."""
_CLEARING_PASSES = 5


class Verdict(NamedTuple):
    key: str
    run: str
    """Later runs sort higher."""
    serial: int
    """Tells the verdicts of one run apart."""
    result: str
    forced: bool = False
    """By `doit -a`, after which earlier passes no longer count."""
    task: str = ""
    note: Any = None


class Ledger:
    """The verdicts of one kind of judge."""

    def __init__(self, verdicts: Iterable[Verdict] = ()) -> None:
        self.by_key: dict[str, list[Verdict]] = {}
        self.dropped: set[str] = set()
        """The keys whose passes a store must forget."""
        self.run = ""
        self._serial = 0
        self.merge(verdicts)

    def merge(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            known = self.by_key.setdefault(verdict.key, [])
            if verdict not in known:
                known.append(verdict)

    def add(
        self, key: str, result: str, forced: bool = False, task: str = "", note: Any = None
    ) -> Verdict:
        self.run = self.run or self._next_run()
        self._serial += 1
        verdict = Verdict(key, self.run, self._serial, result, forced, task, note)
        self.merge([verdict])
        return verdict

    def drop(self, keys: Iterable[str]) -> None:
        """Failures that still count stay, since forgetting a pass makes no task less flaky."""
        for key in keys:
            self.dropped.add(key)
            failures = [verdict for verdict in self._uncleared(key) if verdict.result == FAILED]
            self.by_key.pop(key, None)
            self.merge(failures)

    def standing(self, key: str, this_run: bool = False) -> list[Verdict]:
        """The passes and skips that count: those of the runs after the last failure."""
        known = self.by_key.get(key, [])
        if len(known) == 1 and known[0].result == PASSED and not this_run:
            return known  # By far the commonest case.
        found: list[Verdict] = []
        for verdicts in self._runs(key):
            if verdicts[0].forced:
                found = []
            if any(verdict.result == FAILED for verdict in verdicts):
                found = []
            else:
                found += [verdict for verdict in verdicts if verdict.result != BROKE]
        return [verdict for verdict in found if not this_run or verdict.run == self.run]

    def has_failures(self) -> bool:
        return any(verdict.result == FAILED for known in self.by_key.values() for verdict in known)

    def history(self, key: str) -> tuple[int, int]:
        """How often it has passed and failed."""
        results = [verdict.result for verdict in self._uncleared(key)]
        return results.count(PASSED), results.count(FAILED)

    def has_failed_in_this_run(self, key: str) -> bool:
        return any((v.run, v.result) == (self.run, FAILED) for v in self.by_key.get(key, []))

    def _uncleared(self, key: str) -> list[Verdict]:
        """A forced run that passes throughout starts anew."""
        found: list[Verdict] = []
        for verdicts in self._runs(key):
            of_run = [verdict.result for verdict in verdicts]
            if verdicts[0].forced and set(of_run) == {PASSED} and len(of_run) >= _CLEARING_PASSES:
                found = []
            found += verdicts
        return found

    def _runs(self, key: str) -> list[list[Verdict]]:
        in_order = sorted(self.by_key.get(key, []), key=lambda verdict: verdict.run)
        return [list(same) for _, same in groupby(in_order, lambda verdict: verdict.run)]

    def _next_run(self) -> str:
        """The time, but after every known run, though that machine's clock was ahead."""
        runs = (verdict.run for known in self.by_key.values() for verdict in known)
        after = int(max(runs, default=OLD_RUN)[:12], 16) + 1
        return f"{max(time.time_ns() // 1_000_000, after):012x}{os.urandom(4).hex()}"
