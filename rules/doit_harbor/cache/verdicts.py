"""The state's file holds each verdict of a command as a record of its own.

A record is held by the targets that use it, such as `trial:full`. Forgetting a target drops its
verdicts for every dataset, since they are verdicts of the content.
"""

import json
import time
from collections.abc import Collection, Iterable
from typing import Any

from doit_harbor_state import change_verdicts, read_verdicts
from harbor_publisher.proof.verdicts import OLD_RUN, PASSED, Ledger, Verdict

from .records import OLD_KEYS, Store, save

_SPARE_KEYS = 4000
"""At least this many unused keys are kept, so that going back to a branch repeats little."""
_SAVE_SECONDS = 1


class VerdictStore:
    def __init__(self, store: Store, file: str, command: str, targets: list[str]) -> None:
        self._store, self._file, self._command, self._targets = store, file, command, targets
        self.ledger = Ledger()
        self._held: dict[str, dict[str, list[Verdict]]] = {}
        """The verdicts of each target by key, the oldest first."""
        self._added: list[tuple[str, Verdict]] = []
        self._removed: list[tuple[str, Verdict]] = []
        self._saved_at = time.monotonic()
        self.read()

    def read(self) -> None:
        """Load the verdicts. This changes nothing in the state until the next `save`."""
        self._held = {}
        for target, texts in read_verdicts(self._file, self._command).items():
            held = self._held[target] = {}
            array = b"[" + b",".join(texts) + b"]"  # One call parses much quicker than many.
            for verdict in map(Verdict._make, json.loads(array)):
                held.setdefault(verdict.key, []).append(verdict)
            self.ledger.merge(verdict for found in held.values() for verdict in found)
        for target in self._targets:
            self.ledger.merge(old := list(self._old_passes(target)))
            self._hold(target, old)

    def add(self, target: str, verdict: Verdict, at_once: bool = False) -> None:
        """Store a verdict. Unless `at_once`, it is saved with others within a second."""
        self._hold(target, [verdict])
        if at_once or time.monotonic() > self._saved_at + _SAVE_SECONDS:
            self.save()

    def distrust_all(self) -> None:
        """Drop the verdicts of earlier runs, so that what fails now cannot pass later on one."""
        by_key = self.ledger.by_key
        self.ledger.drop([key for key, known in by_key.items() if known[0].run != self.ledger.run])
        self._let_go_of_dropped()

    def forget(self, target: str | None) -> None:
        """Drop the verdicts that a target holds, or with None all of the command's."""
        self.ledger.drop(list(self._held.get(target, ()) if target else self.ledger.by_key))
        self.save()

    def findings(self) -> dict[str, Any]:
        """Return the findings of each check that passed. A check's failure is never stored."""
        return {key: known[0].note for key, known in self.ledger.by_key.items()}

    def add_findings(self, target: str, findings: dict[str, Any]) -> None:
        for key, found in findings.items():
            if key not in self.ledger.by_key:
                self.add(target, self.ledger.add(key, PASSED, note=found))

    def use(self, target: str, keys: Collection[str], whole: bool) -> None:
        """Make the target hold these keys. If they are all that it uses, prune older ones."""
        known = self.ledger.by_key
        held = self._held.setdefault(target, {})
        for key in keys:
            if known.get(key) != held.get(key):
                self._hold(target, known.get(key, ()))
        old = [key for key in held if key not in keys] if whole else []
        excess = max(0, len(old) - _SPARE_KEYS - 2 * len(keys))
        for key in old[:excess]:
            self._removed += [(target, verdict) for verdict in held.pop(key)]

    def save(self) -> None:
        self._let_go_of_dropped()
        added = [(t, one) for t, one in self._added if one in self._held[t].get(one.key, ())]
        if added or self._removed:
            change_verdicts(self._file, _rows(added), _rows(self._removed))
        for target in {target for target, _ in self._added}:
            save(self._store, target, True)  # This clears the passes that the row had held.
        self._added, self._removed, self._saved_at = [], [], time.monotonic()

    def _let_go_of_dropped(self) -> None:
        for key in self.ledger.dropped:
            for target, held in self._held.items():
                self._removed += [(target, verdict) for verdict in held.pop(key, ())]
        self.ledger.dropped.clear()

    def _hold(self, target: str, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            held = self._held.setdefault(target, {}).setdefault(verdict.key, [])
            if verdict not in held:
                held.append(verdict)
                self._added.append((target, verdict))

    def _old_passes(self, target: str) -> Iterable[Verdict]:
        """Read the passes that earlier formats kept in the target's row, as a dict or as words."""
        for key in OLD_KEYS:
            row = self._store.get(target, key)
            passes = dict.fromkeys(row.split()) if isinstance(row, str) else row
            for old, note in passes.items() if isinstance(passes, dict) else ():
                yield Verdict(old, OLD_RUN, 0, PASSED, note=note or [])


def _rows(verdicts: list[tuple[str, Verdict]]) -> list[tuple[str, bytes]]:
    return [(target, json.dumps(verdict).encode()) for target, verdict in verdicts]
