"""The printed form of problems: each cause once, with its places and its help line."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .codes import DENIED, ERRORS, SILENCEABLE
from .problems import Problem
from .silence import setting_for

MOST_CAUSES = 50
MOST_PLACES = {"error": 10, "warning": 3}


class Cause(NamedTuple):
    """A cause groups the problems that differ only in where they are."""

    severity: str
    code: str
    message: str
    help: str
    problems: list[Problem]


def causes(problems: Iterable[Problem], strict: bool = False) -> list[Cause]:
    """Group `problems`, errors first, in an order that does not depend on who found them."""
    groups: dict[tuple[str, str, str], list[Problem]] = {}
    found = set(problems)
    found -= {problem._replace(denied=False) for problem in found if problem.denied}
    for problem in sorted(found, key=lambda p: (not is_error(p), p.path, p.line, p)):
        groups.setdefault((problem.code, problem.message, problem.help), []).append(problem)
    return [
        Cause(
            "error" if strict or is_error(members[0]) else "warning",
            code,
            message,
            _help(members),
            members,
        )
        for (code, message, _), members in groups.items()
    ]


def is_error(problem: Problem) -> bool:
    """Tell whether a problem that is not silenced stops a build that is not strict."""
    return problem.code in ERRORS or problem.code in DENIED or problem.denied


def _help(problems: list[Problem]) -> str:
    code = problems[0].code
    text = problems[0].help or ERRORS.get(code) or SILENCEABLE[code]
    if code == "git-failed":  # The fault is the repository's, whichever tasks have met it.
        return f'{text}; to go on without git, set silence={{"{code}": ["*"]}}'
    can_allow = is_error(problems[0]) and code not in ERRORS
    return f"{text}; if it is intended, set {setting_for(problems)}" if can_allow else text


def render(found: list[Cause], base: str) -> Iterator[str]:
    """Yield the lines that show `found`, with paths relative to `base`."""
    for cause in found[:MOST_CAUSES]:
        yield printable(f"{cause.severity}[{cause.code}]: {cause.message}")
        places: dict[tuple[str, int], list[Problem]] = {}
        for problem in cause.problems:
            places.setdefault((problem.path, problem.line), []).append(problem)
        shown = list(places.values())[: MOST_PLACES[cause.severity]]
        details = set()
        for first, *others in shown:
            more = f" and {len(others):,} more" if others else ""
            task = f" (task {first.task}{more})" if first.task else ""
            yield printable(f"  --> {place(first.path, first.line, base)}{task}")
            if first.detail not in details:
                yield from (printable(f"      | {line}") for line in first.full_detail.splitlines())
            details.add(first.detail)
        if len(shown) < len(places):
            yield f"      and {len(places) - len(shown):,} more: {len(cause.problems):,} in all"
        yield printable(f"  help: {cause.help}")
    if len(found) > MOST_CAUSES:
        yield f"and {len(found) - MOST_CAUSES:,} more causes; format=json lists them all"


def place(path: str, line: int, base: str) -> str:
    return relative(path, base) + ("" if os.path.isdir(path) else f":{line}")


def relative(path: str, base: str) -> str:
    """Return `path` relative to `base`, unless they share only the file system's root."""
    return path if os.path.commonpath([path, base]) == "/" else os.path.relpath(path, base)


def printable(text: str) -> str:
    """Escape `text`, so that it is one line and cannot steer a terminal or a CI log."""
    text = text.replace("##[", "##\\x5b")  # GitHub obeys ##[command] anywhere in a line.
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")
