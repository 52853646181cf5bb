"""Variables are given on the command line as in Make: `doit trial only=a`."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from harbor_publisher.base.problems import Problem

from .declare import suggestion
from .users_code import variables_read

FORMATS = ("text", "json", "github", "markdown")
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def _path(text: str) -> str:
    """Expand the ~ in `output=~/x`, which every shell but bash leaves alone."""
    return os.path.expanduser(text)


def _patterns(text: str) -> list[str]:
    return [pattern for pattern in text.split(",") if pattern]


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch("[1-9][0-9]{0,5}", text) else None


def _shard(text: str) -> tuple[int, int] | None:
    number, _, shards = map(_number, text.partition("/"))
    return (number, shards) if number and shards and number <= shards else None


class Variable(NamedTuple):
    form: str
    help: str
    parse: Callable[[str], Any]
    """A parser that returns None for a wrong value."""


OF_EVERY_COMMAND = {
    "strict": Variable("1|0", "whether warnings fail the build", lambda t: _FLAGS.get(t.lower())),
    "format": Variable("|".join(FORMATS), "how to report", lambda t: t if t in FORMATS else None),
    "source": Variable("DIR", "in place of the Dataset's", _path),
    "output": Variable("DIR", "in place of the Dataset's", _path),
}
OF_SOME_COMMANDS = {
    "only": Variable("a,b*", "just the tasks with these ids or paths", _patterns),
    "workspace": Variable("DIR", "grade this folder; needs only=", _path),
    "against": Variable("DIR|REVISION", "what to compare the tasks with", _path),
    "reuse": Variable("a,b*", "declare that these tasks' old results hold", _patterns),
    "refresh": Variable("a,b*", "build the images of these tasks or bases anew", _patterns),
    "repeat": Variable("3", "play each case this many times", _number),
    "environment": Variable("podman", "in place of the declared one", str),
    "shard": Variable("3/8", "play the third of eight parts", _shard),
    "passes": Variable("DIR", "read passes from this folder, and add to it", _path),
}
"""A dodo.py that reads one of these keeps it for itself."""
VARIABLES = OF_SOME_COMMANDS | OF_EVERY_COMMAND


class Variables(NamedTuple):
    given: dict[str, str]
    """Every variable on the command line."""
    ours: frozenset[str]
    """The variables that are ours, and that the user's code does not keep for itself."""
    source: str | None = None
    output: str | None = None
    strict: bool | None = None
    format: str = "text"
    only: list[str] = []  # noqa: RUF012
    workspace: str | None = None
    against: str | None = None
    reuse: list[str] = []  # noqa: RUF012
    refresh: list[str] = []  # noqa: RUF012
    repeat: int | None = None
    environment: str | None = None
    shard: tuple[int, int] | None = None
    passes: str | None = None


def read_variables(given: dict[str, str], dodo: str, datasets: int) -> Variables:
    """Parse the variables. A wrong value counts as none, so the user's own tasks still run."""
    ours = given.keys() & VARIABLES.keys()
    if may_be_theirs := ours & OF_SOME_COMMANDS.keys():
        ours -= may_be_theirs & (variables_read(os.path.dirname(dodo)) or set())
    usable = ours if datasets == 1 else ours - {"source", "output"}
    values = {name: VARIABLES[name].parse(given[name]) for name in usable if given[name]}
    right = {name: value for name, value in values.items() if value is not None}
    return Variables(given, frozenset(ours), **right)


def wrong_variables(variables: Variables, dodo: str, datasets: int) -> Iterator[Problem]:
    def fault(message: str, hint: str) -> Problem:
        return Problem("bad-variable", dodo, message, help=hint)

    for name, text in sorted(variables.given.items()):
        if name not in VARIABLES:
            theirs, meant = variables_read(os.path.dirname(dodo)), suggestion(name, VARIABLES)
            if theirs is None or (meant and name not in theirs):
                hint = f"use {meant}=" if meant else "`doit help <command>` lists its variables"
                yield fault(f"nothing reads the variable {name}=", hint)
        elif name not in variables.ours:
            continue
        elif not text.strip(","):
            yield fault(f"{name}= is empty", f"give it a value, or leave {name}= out")
        elif VARIABLES[name].parse(text) is None:
            yield fault(f"{name}={text} is no value of it", f"use {name}={VARIABLES[name].form}")
        elif name in ("source", "output") and datasets > 1:
            hint = "change the Dataset in dodo.py; `doit publish:<name>` picks one"
            yield fault(f"{name}= is for one dataset, but {datasets} are declared", hint)
