"""What a task's .gitignore and .harborignore files hide, by Harbor's rules."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from stat import S_ISREG

from .names import to_text
from .plan import Entries, is_file
from .problems import Problem
from .reading import MAX_SCRIPT

HARBORIGNORE = ".harborignore"
_HARBORIGNORE_SCOPE = re.compile(r"(steps/[^/]+/)?(tests|solution)/")


class Rules:
    """One file's patterns. As in git, a line that is no valid pattern matches nothing."""

    def __init__(self, lines: Iterable[str]) -> None:
        from pathspec import GitIgnoreSpec, PathSpec

        valid = []
        for line in lines:
            with suppress(ValueError, re.error):
                PathSpec.from_lines("gitignore", [line])
                valid.append(line)
        self._lines = valid
        self._flat = PathSpec.from_lines("gitignore", valid)
        self._git = GitIgnoreSpec.from_lines(valid)

    def lists(self, path: str) -> bool:
        """As Harbor's packager reads a .gitignore: the last line that matches decides."""
        return self._flat.match_file(to_text(path))

    def verdict(self, path: str) -> bool | None:
        """True if `path` is hidden, False if a `!` line brings it back, None if no line says."""
        return self._git.check_file(to_text(path)).include

    def hidden_part(self, path: str) -> str | None:
        """As git reads it: the outermost hidden folder of `path`, else `path` if it is hidden."""
        return next(filter(self.verdict, _descent(path)), None)

    def cure(self, paths: Sequence[str]) -> list[str]:
        """The `!` lines that bring `paths` back, for git and for Harbor."""
        lines: list[str] = []
        rules = self
        for path in paths:
            for part in _descent(path):
                # In Harbor's matcher, only the second line brings a folder back from a bare `*`.
                for line in (f"!/{part}", f"!/{part}**"):
                    if rules.verdict(part) or (part == path and rules.lists(part)):
                        lines.append(line)
                        rules = Rules([*self._lines, *lines])
        return lines


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    if not patterns:
        return lambda path: False
    rules = Rules(patterns)
    return lambda path: bool(rules.verdict(path))


def rules_in(entries: Entries, path: str) -> Rules | None:
    return _parse(entries[path].read(MAX_SCRIPT)) if is_file(entries, path) else None


def hidden_generated(entries: Entries, generated: Entries) -> Iterator[Problem]:
    """A problem for each ignore file that would keep a generated file from Harbor."""
    for file in (".gitignore", f"tests/{HARBORIGNORE}", f"solution/{HARBORIGNORE}"):
        if not (rules := rules_in(entries, file)):
            continue
        folder = file[: file.rfind("/") + 1]
        paths = [
            path.removeprefix(folder)
            for path, entry in generated.items()
            if path.startswith(folder) and S_ISREG(entry.mode)
        ]
        if hidden := list(filter(rules.hidden_part if folder else rules.lists, paths)):
            message = f"{file} hides the generated {folder}{hidden[0]}, so Harbor would lose it"
            cure = f"add to the end of {file}, one a line: {' '.join(rules.cure(paths))}"
            yield Problem("hidden-generated-file", entries[file].origin, message, help=cure)


def has_harborignore(entries: Entries) -> bool:
    return any(path.endswith(f"/{HARBORIGNORE}") for path in entries)


def packaged(entries: Entries) -> list[str]:
    """The files that the newest Harbor puts in a task's package."""
    files = [path for path in entries if path != ".gitignore" and S_ISREG(entries[path].mode)]
    if gitignore := rules_in(entries, ".gitignore"):
        files = [path for path in files if not gitignore.lists(path)]
    if has_harborignore(entries):
        folders = {
            path.removesuffix(HARBORIGNORE): rules
            for path in entries
            if path.endswith(f"/{HARBORIGNORE}")
            and _HARBORIGNORE_SCOPE.match(path)
            and (rules := rules_in(entries, path))
        }
        files = [path for path in files if not _harbor_ignores(path, folders)]
    return files


def _harbor_ignores(path: str, folders: dict[str, Rules]) -> bool:
    above: list[str] = []
    for part in _descent(path):
        if part.rstrip("/").endswith(f"/{HARBORIGNORE}"):
            return True
        verdicts = [folders[folder].verdict(part.removeprefix(folder)) for folder in above]
        if next((verdict for verdict in reversed(verdicts) if verdict is not None), False):
            return True
        if part in folders:
            above.append(part)
    return False


def _descent(path: str) -> list[str]:
    """`a/`, `a/b/`, `a/b/c` for `a/b/c`."""
    return [*(path[: slash.end()] for slash in re.finditer("/", path)), path]


@lru_cache(maxsize=64)
def _parse(data: bytes) -> Rules:
    return Rules(data.decode(errors="surrogateescape").splitlines())
