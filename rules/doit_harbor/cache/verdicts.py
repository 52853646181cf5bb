"""What judges have said, by a digest of the judge and of what it judged.

A key holds no path or time, so it serves every clone, branch and dataset. Each dataset keeps its
own in the row of one command, and so `doit forget trial` drops the passes of trials.
"""

from collections.abc import Collection, Iterable
from typing import Any

from .records import KEY, OLD_KEY, Store, save

_OLD = 4000
"""Kept at least beyond those in use, so that going back to another branch repeats little."""


class Verdicts:
    def __init__(self, store: Store, targets: Iterable[str]) -> None:
        self._store = store
        self._rows = {target: self._load(target) for target in targets}
        self.known: dict[str, Any] = {}
        """The findings of each pass, over all datasets. A judge adds to it, and takes out."""
        for row in self._rows.values():
            self.known |= row

    def keep(self, target: str, in_use: Collection[str], whole: bool) -> None:
        """Save a dataset's verdicts. Old ones are pruned only if `in_use` is the `whole` of it."""
        old = [key for key in self._rows[target] if key not in in_use]
        if whole:
            old = old[-(_OLD + 2 * len(in_use)) :]
        for name, row in self._rows.items():
            keys = [*old, *in_use] if name == target else row
            kept = {key: self.known[key] for key in keys if key in self.known}
            if kept != row:
                self._rows[name] = kept
                save(self._store, name, kept)

    def _load(self, target: str) -> dict[str, Any]:
        if isinstance(row := self._store.get(target, KEY), dict):
            return row
        old = self._store.get(target, OLD_KEY)
        return dict.fromkeys(old.split()) if isinstance(old, str) else {}
