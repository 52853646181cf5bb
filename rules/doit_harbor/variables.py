"""The command line's variables: source=, output=, strict= and format=."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from harbor_publisher.base.names import inside
from harbor_publisher.base.problems import Problem

from .declare import suggestion

NAMES = ("source", "output", "strict", "format")
FORMATS = ("text", "json", "github")
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Variables(NamedTuple):
    source: str | None
    output: str | None
    strict: bool | None
    format: str
    problems: list[Problem]


def read_variables(given: dict[str, str], dodo: str, datasets: int) -> Variables:
    """Faults become problems, not exceptions, so that the user's own tasks still run."""
    faults: list[tuple[str, str]] = []
    for name in sorted(given.keys() - set(NAMES)):
        if (meant := suggestion(name, NAMES)) and not _is_users(name, os.path.dirname(dodo)):
            faults.append((f"nothing reads the variable {name}=", f"use {meant}="))
    for name in ("source", "output"):
        if given.get(name) == "":
            faults.append((f"{name}= is empty", f"give a folder, or leave {name}= out"))
        elif name in given and datasets > 1:
            cure = "change the Dataset in dodo.py; `doit publish:<name>` picks one"
            faults.append((f"{name}= is for one dataset, but {datasets} are declared", cure))
    strict = _FLAGS.get(given.get("strict", "").lower())
    if strict is None and "strict" in given:
        faults.append(
            (f"strict={given['strict']} is neither on nor off", "use strict=1 or strict=0")
        )
    if (form := given.get("format", "text")) not in FORMATS:
        faults.append((f"format={form} is no format", f"use format={'|'.join(FORMATS)}"))
    paths = [given.get(name) if datasets == 1 else None for name in ("source", "output")]
    # A shell leaves the ~ in `output=~/x` alone, unless it is bash.
    source, output = (os.path.expanduser(path) if path else None for path in paths)
    problems = [Problem("bad-variable", dodo, message, help=cure) for message, cure in faults]
    return Variables(source, output, strict, form if form in FORMATS else "text", problems)


def _is_users(name: str, folder: str) -> bool:
    """Whether dodo.py, or a module that it imported from its folder, has `name` in quotes."""
    quoted = re.compile(b"[\"']" + re.escape(os.fsencode(name)) + b"[\"']")
    files = (getattr(module, "__dict__", {}).get("__file__") for module in sys.modules.values())
    own = [
        file for file in files if file and inside(file, folder) and "/site-packages/" not in file
    ]
    return any(quoted.search(Path(file).read_bytes()) for file in own if os.path.isfile(file))
