"""The command line's variables."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harbor_publisher.base.names import inside
from harbor_publisher.base.problems import Problem

from .declare import suggestion

_YIELDING = ("only", "workspace", "against")
"""A dodo.py that reads one of these keeps it for itself."""
NAMES = ("source", "output", "strict", "format", *_YIELDING)
FORMATS = ("text", "json", "github", "markdown")
_OURS = ("doit_harbor", "harbor_publisher")
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Variables(NamedTuple):
    source: str | None
    output: str | None
    strict: bool | None
    format: str
    only: list[str]
    workspace: str | None
    against: str | None
    problems: list[Problem]


def read_variables(given: dict[str, str], dodo: str, datasets: int) -> Variables:
    """Faults become problems, not exceptions, so that the user's own tasks still run."""
    base = os.path.dirname(dodo)
    given = {
        name: value
        for name, value in given.items()
        if not (name in _YIELDING and any(b"get_var" in code for code in _naming(name, base)))
    }
    problems = [
        Problem("bad-variable", dodo, m, help=cure) for m, cure in _faults(given, base, datasets)
    ]

    def path(name: str) -> str | None:
        # A shell leaves the ~ in `output=~/x` alone, unless it is bash.
        return os.path.expanduser(given[name]) if given.get(name) else None

    return Variables(
        source=path("source") if datasets == 1 else None,
        output=path("output") if datasets == 1 else None,
        strict=_FLAGS.get(given.get("strict", "").lower()),
        format=given["format"] if given.get("format") in FORMATS else "text",
        only=[pattern for pattern in given.get("only", "").split(",") if pattern],
        workspace=path("workspace"),
        against=path("against"),
        problems=problems,
    )


def _faults(given: dict[str, str], base: str, datasets: int) -> Iterator[tuple[str, str]]:
    for name, value in sorted(given.items()):
        if name not in NAMES:
            if (meant := suggestion(name, NAMES)) and not _naming(name, base):
                yield f"nothing reads the variable {name}=", f"use {meant}="
        elif name == "strict" and value.lower() not in _FLAGS:
            yield f"strict={value} is neither on nor off", "use strict=1 or strict=0"
        elif name == "format" and value not in FORMATS:
            yield f"format={value} is no format", f"use format={'|'.join(FORMATS)}"
        elif not value.strip(","):
            yield f"{name}= is empty", f"give it a value, or leave {name}= out"
        elif name in ("source", "output") and datasets > 1:
            cure = "change the Dataset in dodo.py; `doit publish:<name>` picks one"
            yield f"{name}= is for one dataset, but {datasets} are declared", cure


def _naming(name: str, folder: str) -> list[bytes]:
    """The code of dodo.py and of the modules in its folder, where that has `name` in quotes."""
    quoted = re.compile(b"[\"']" + re.escape(os.fsencode(name)) + b"[\"']")
    modules = [m for key, m in sys.modules.items() if key.partition(".")[0] not in _OURS]
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    own = [
        file for file in files if file and inside(file, folder) and "/site-packages/" not in file
    ]
    return list(
        filter(quoted.search, (Path(file).read_bytes() for file in own if os.path.isfile(file)))
    )
