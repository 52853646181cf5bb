"""Problems are shown in a pull request as annotations of GitHub Actions."""

import os
from collections.abc import Iterator

from harbor_publisher.base.diagnostics import Cause, printable, relative
from harbor_publisher.base.git import work_tree
from harbor_publisher.model.changes import Change

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


_MOST = 10
"""GitHub shows only this many of each level for a step."""


def annotations(found: list[Cause], pending: list[Change], dodo_folder: str) -> Iterator[str]:
    """Annotate each cause at its first place, and each change that `status` found."""
    top = _repository(dodo_folder)
    levels: dict[str, list[str]] = {"error": [], "warning": [], "notice": []}
    for cause in found:
        first, *others = cause.problems
        lines = [f"task {first.task}: {cause.message}" if first.task else cause.message]
        lines += first.full_detail.splitlines()
        lines += [f"and {len(others):,} more like it"] if others else []
        lines.append(f"help: {cause.help}")
        file = relative(first.path, top)
        levels[cause.severity].append(_command(cause.severity, file, first.line, cause.code, lines))
    for change in pending:
        lines = [f"a publish would {change.action} {change.entry}: {change.reason}"]
        file = relative(change.path, top)
        levels["notice"].append(_command("notice", file, change.line, "out-of-date", lines))
    for level, commands in levels.items():
        if len(commands) > _MOST:
            rest = f"::{level}::and {len(commands) - _MOST + 1:,} more; see the step's log"
            commands[_MOST - 1 :] = [rest]
        yield from commands


def _repository(folder: str) -> str:
    """Find the folder that annotations' paths start from. It may lie below the workspace."""
    return work_tree(folder) or os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or folder)


def _command(level: str, file: str, line: int, title: str, lines: list[str]) -> str:
    file = printable(file.translate(_IN_PROPERTY))
    message = "\n".join(map(printable, lines)).translate(_IN_MESSAGE)
    return f"::{level} file={file},line={line},title={title}::{message}"
