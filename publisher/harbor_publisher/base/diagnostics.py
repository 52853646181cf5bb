"""Problems as people read them: one cause once, with its places and its cure."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .codes import ERRORS, WARNINGS
from .problems import Problem

MOST_CAUSES = 50
MOST_PLACES = {"error": 10, "warning": 3}


class Cause(NamedTuple):
    """Problems that differ only in where they are."""

    severity: str
    code: str
    message: str
    help: str
    problems: list[Problem]


def causes(problems: Iterable[Problem], strict: bool = False) -> list[Cause]:
    """Group `problems`, errors first, in an order that does not depend on who found them."""
    groups: dict[tuple[str, str, str], list[Problem]] = {}
    for problem in sorted(set(problems), key=lambda p: (p.code not in ERRORS, p.path, p.line, p)):
        groups.setdefault((problem.code, problem.message, problem.help), []).append(problem)
    return [
        Cause(
            "warning" if code not in ERRORS and not strict else "error",
            code,
            message,
            cure or ERRORS.get(code) or WARNINGS[code],
            members,
        )
        for (code, message, cure), members in groups.items()
    ]


def render(found: list[Cause], base: str) -> Iterator[str]:
    """The lines for `found`, with paths relative to `base`."""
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
            if (detail := first.detail.partition("job folder: ")[0]) not in details:
                yield from (printable(f"      | {line}") for line in first.detail.splitlines())
            details.add(detail)
        if len(shown) < len(places):
            yield f"      and {len(places) - len(shown):,} more: {len(cause.problems):,} in all"
        yield printable(f"  help: {cause.help}")
    if len(found) > MOST_CAUSES:
        yield f"and {len(found) - MOST_CAUSES:,} more causes; format=json lists them all"


def place(path: str, line: int, base: str) -> str:
    return relative(path, base) + ("" if os.path.isdir(path) else f":{line}")


def relative(path: str, base: str) -> str:
    """`path` from `base`, unless all that they share is the file system's root."""
    return path if os.path.commonpath([path, base]) == "/" else os.path.relpath(path, base)


def printable(text: str) -> str:
    """One line that cannot steer a terminal or a CI log, whatever users put in `text`."""
    text = text.replace("##[", "##\\x5b")  # GitHub obeys ##[command] anywhere in a line.
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in rejoined(text))


def rejoined(text: str) -> str:
    """`text` with the UTF-8 that an ASCII locale left as escapes in file names made whole."""
    try:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")
