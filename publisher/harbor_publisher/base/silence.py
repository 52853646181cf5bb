"""Which warnings and denied problems the user has chosen to allow."""

import glob
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from .codes import ERRORS
from .private import private_name
from .problems import Problem

Setting = Sequence[str] | Mapping[str, Sequence[str]]
"""A user writes a list of codes, or a dict from each code to patterns."""

_MOST_PATTERNS = 10


class Silence:
    """A pattern matches a task's id or `<id>/<path>`, and a `*` in it matches a `/` too.

    A problem that belongs to no task is matched by the name of its file or folder. A .env or a
    .git is allowed only by a pattern that names it.
    """

    def __init__(self, setting: Setting = ()) -> None:
        if not isinstance(setting, Mapping):
            setting = dict.fromkeys(_listed(setting), ("*",))
        self.patterns = {code: _listed(patterns) for code, patterns in setting.items()}

    def allows(self, problem: Problem) -> bool:
        names = [_name(problem), problem.task or problem.path]
        patterns = () if problem.code in ERRORS else self.patterns.get(problem.code, ())
        return any(
            fnmatchcase(name, pattern) and _must_name(problem) in pattern.rpartition("/")[2]
            for pattern in patterns
            for name in names
        )

    def rest(self, problems: Iterable[Problem]) -> list[Problem]:
        """Return the problems that are not silenced."""
        return [problem for problem in problems if not self.allows(problem)]


def setting_for(problems: Sequence[Problem]) -> str:
    """Write a short `silence=` that allows these problems, which have one code, and little else."""
    for choice in _widening(problems):
        if len(patterns := list(dict.fromkeys(choice))) <= _MOST_PATTERNS:
            break
    return f"silence={json.dumps({problems[0].code: patterns}, ensure_ascii=False)}"


def _widening(problems: Sequence[Problem]) -> Iterator[list[str]]:
    """Yield lists of patterns that match all the problems: first files, then ever wider folders."""
    names = [glob.escape(_name(problem)).split("/") for problem in problems]
    ends = [name[-1:] if _must_name(one) else [] for name, one in zip(names, problems, strict=True)]
    for length in range(max(map(len, names)), 0, -1):
        cut = [
            name if len(name) <= length + len(end) else [*name[:length], "*", *end]
            for name, end in zip(names, ends, strict=True)
        ]
        yield ["/".join(name) for name in cut]
        yield ["/".join(["*", *name[1:]]) for name in cut]


def _must_name(problem: Problem) -> str:
    return private_name(problem.entry or problem.path) if problem.code == "private-file" else ""


def _name(problem: Problem) -> str:
    if not problem.task:
        return os.path.basename(problem.path)
    return f"{problem.task}/{problem.entry}" if problem.entry else problem.task


def _listed(texts: Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
