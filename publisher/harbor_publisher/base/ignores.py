"""Patterns in the syntax of .gitignore."""

import re
from collections.abc import Callable, Iterable, Sequence


class Rules:
    """One file's patterns. As in git, a line that is no valid pattern matches nothing."""

    def __init__(self, lines: Iterable[str]) -> None:
        from pathspec import GitIgnoreSpec, PathSpec

        self._lines: list[str] = []
        self.invalid: dict[int, str] = {}
        """Each line that is no valid pattern, by its number."""
        for number, line in enumerate(lines, 1):
            try:
                PathSpec.from_lines("gitignore", [line], backend="simple")
                self._lines.append(line)
            except (ValueError, re.error):
                self.invalid[number] = line
        self._flat = PathSpec.from_lines("gitignore", self._lines, backend="simple")
        self._git = GitIgnoreSpec.from_lines(self._lines, backend="simple")

    def excludes(self, path: str) -> bool:
        """Tell whether Harbor's packager would drop `path`. The last line that matches decides."""
        return self._flat.match_file(path)

    def verdict(self, path: str) -> bool | None:
        """Return True if `path` is ignored, False if a `!` line keeps it, or else None."""
        return self._git.check_file(path).include

    def hidden_part(self, path: str) -> str | None:
        """Return the outermost part of `path` that git would ignore, or None."""
        return next(filter(self.verdict, descent(path)), None)

    def negations(self, paths: Sequence[str]) -> list[str]:
        """Return the `!` lines that bring `paths` back, for git and for Harbor."""
        lines: list[str] = []
        rules = self
        for path in paths:
            for part in descent(path):
                # In Harbor's matcher, only the second line brings a folder back from a bare `*`.
                for line in (f"!/{part}", f"!/{part}**"):
                    if rules.verdict(part) or (part == path and rules.excludes(part)):
                        lines.append(line)
                        rules = Rules([*self._lines, *lines])
        return lines


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    if not patterns:
        return lambda path: False
    rules = Rules(patterns)
    return lambda path: bool(rules.verdict(path))


def descent(path: str) -> list[str]:
    """List a path's folders and then the path: `a/b/c` gives `a/`, `a/b/` and `a/b/c`."""
    return [*(path[: slash.end()] for slash in re.finditer("/", path)), path]
