"""Errors and warnings are plain values, which one exception carries."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

_MOST_FAULTS = 5


class Problem(NamedTuple):
    """An error or a warning. Its message names no task, so equal causes compare equal."""

    code: str
    path: str
    """The path is absolute. "" stands for the task, whose place is filled in for the report."""
    message: str
    line: int = 1
    task: str = ""
    help: str = ""
    """A replacement for the code's usual help line."""
    detail: str = ""
    entry: str = ""
    """`silence=` patterns are matched with this path in the task, if there is one."""
    job_folder: str = ""
    """A failed trial's files are kept here."""
    denied: bool = False
    """Whether the command refuses what is otherwise only a warning, as a release does."""

    @property
    def full_detail(self) -> str:
        folder = f"job folder: {self.job_folder}" if self.job_folder else ""
        return "\n".join(filter(None, [self.detail, folder]))


class PublishError(ValueError):
    """A publish was refused, and the output is as it was."""


class Refused(Exception):
    """The exception that carries problems from a step to the code that reports them."""

    @property
    def problems(self) -> list[Problem]:
        return list(self.args)


def refused(code: str, path: str, message: str, line: int = 1, help: str = "") -> Refused:
    return Refused(Problem(code, path, message, line, help=help))


def raise_any(problems: list[Problem]) -> None:
    if problems:
        raise Refused(*problems)


@contextmanager
def collecting(problems: list[Problem]) -> Iterator[None]:
    """Add a refusal to `problems` and go on, so that one run reports every fault."""
    try:
        yield
    except Refused as refusal:
        problems += refusal.problems


@contextmanager
def os_errors(code: str, path: str) -> Iterator[None]:
    """Turn an `OSError` into a refusal at the file that it names, else at `path`."""
    try:
        yield
    except OSError as error:
        named = error.filename if isinstance(error.filename, str) else ""
        where = named if named.startswith("/") else path
        raise refused(code, where, error.strerror or str(error)) from error


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def field_errors(errors: list[Any]) -> dict[str, str]:
    """Map each field of a pydantic error to its message."""
    return {".".join(map(str, error["loc"])): " ".join(error["msg"].split()) for error in errors}


def one_line(faults: dict[str, str]) -> str:
    """Join the first few faults. A manifest can have one for each of a thousand tasks."""
    said = [f"{field}: {fault}" if field else fault for field, fault in faults.items()]
    if len(said) > _MOST_FAULTS:
        said[_MOST_FAULTS:] = [f"and {len(said) - _MOST_FAULTS:,} more"]
    return "; ".join(said)
