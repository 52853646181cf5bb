"""`select` matches shell patterns with a task's id or path. `!` drops, and the last match wins."""

import fnmatch
import re
from collections.abc import Callable, Sequence


class Selection:
    def __init__(
        self, patterns: Sequence[str] | None, synonyms: Callable[[str], list[str]] = lambda _: []
    ) -> None:
        """None takes every task. A list that starts with `!` takes all but those that it drops."""
        self._patterns = patterns or ()
        self._default = patterns is None or any(first[0] == "!" for first in self._patterns[:1])
        self._matched: set[int] = set()
        self._ids: dict[str, list[int]] = {}
        self._globs: list[tuple[int, bool, re.Pattern[str]]] = []
        for index, given in enumerate(self._patterns):
            given = given.removeprefix("!")
            for pattern in (given, *synonyms(given)):
                self._ids.setdefault(pattern, []).append(index)
                if re.search(r"[*?[/]", pattern):
                    glob = pattern.removeprefix("./").lstrip("/")
                    glob += "*" if pattern.endswith("/") else ""
                    self._globs.append((index, "/" in pattern, re.compile(fnmatch.translate(glob))))

    def takes(self, task_id: str, paths: Sequence[str]) -> bool:
        """Tell whether a task is selected. `paths` are what `TaskSource.paths` gives."""
        if not self._patterns:
            return self._default
        names = [name for path in paths for name in (path, f"{path}/")]
        found = self._ids.get(task_id, []) + [
            index
            for index, by_path, glob in self._globs
            if any(map(glob.match, names if by_path else [task_id]))
        ]
        self._matched.update(found)
        return self._patterns[max(found)][0] != "!" if found else self._default

    def unmatched(self) -> list[str]:
        """List the patterns that no call of `takes` has matched."""
        return [text for index, text in enumerate(self._patterns) if index not in self._matched]
