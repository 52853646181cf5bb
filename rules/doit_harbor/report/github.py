"""GitHub Actions workflow annotations."""

import os
from collections.abc import Iterator

from harbor_publisher.base.diagnostics import MOST_CAUSES, Cause, printable, relative

from .outcome import Outcome

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def annotations(outcome: Outcome, found: list[Cause], base: str) -> Iterator[str]:
    """One for each cause, at its first place, and one for each change that `status` found."""
    base = os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or base)
    for cause in found[:MOST_CAUSES]:
        first, *others = cause.problems
        lines = [f"task {first.task}: {cause.message}" if first.task else cause.message]
        lines += first.detail.splitlines()
        lines += [f"and {len(others):,} more like it"] if others else []
        lines.append(f"help: {cause.help}")
        yield _command(cause.severity, relative(first.path, base), first.line, cause.code, lines)
    for change in () if outcome.published else outcome.changes[:MOST_CAUSES]:
        lines = [f"a publish would {change.action} {change.entry}: {change.reason}"]
        yield _command("notice", relative(change.path, base), change.line, "out-of-date", lines)


def _command(level: str, file: str, line: int, title: str, lines: list[str]) -> str:
    file = printable(file.translate(_IN_PROPERTY))
    message = "\n".join(map(printable, lines)).translate(_IN_MESSAGE)
    return f"::{level} file={file},line={line},title={title}::{message}"
