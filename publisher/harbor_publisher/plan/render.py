"""Render a task's template files, with a warning where a raw value does harm."""

import ast
import json
import os
import re
import tomllib
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from ..base.problems import Problem, collecting, raise_any
from ..base.reading import MAX_DATA, decode
from ..model.entries import Entry
from ..model.layout import SCRIPT_PATH
from ..model.plan import Plan
from ..source.reader import Reads
from .template import Filler, Slot, Text, parse

_SHELL_SYNTAX = re.compile(r"""[$`'"\\\n]""")
_PARSERS: dict[str, Callable[[str], object]] = {
    ".json": json.loads,
    ".toml": tomllib.loads,
    ".py": ast.parse,
}


def render_files(plan: Plan, reads: Reads, filler: Filler) -> None:
    problems: list[Problem] = []
    for path in sorted(plan.rendered - {"task.toml"}):
        entry = plan.entries[path]
        with collecting(problems):
            # A shared file has its digest already, and is parsed once.
            load = partial(_parsed, entry)
            text = reads.reader.once(("text", entry.origin), load) if entry.sha256 else load()
            name = os.path.join(os.path.dirname(path), os.path.basename(entry.origin))
            values = filler.values(text, name)
            plan.entries[path] = Entry(
                entry.mode, entry.origin, text.joined(values).encode(), entry.size
            )
            plan.problems += _harm(path, text, values)
    raise_any(problems)


def read_text(entry: Entry, limit: int) -> str:
    """As Gym reads a template: with LF line ends."""
    return decode(entry.read(limit), entry.origin).replace("\r\n", "\n").replace("\r", "\n")


def _parsed(entry: Entry) -> Text:
    return parse(read_text(entry, MAX_DATA), entry.origin)


def _harm(path: str, text: Text, values: Mapping[Slot, str]) -> Iterator[Problem]:
    raw = [slot for slot in dict.fromkeys(text.slots) if not slot.filter]
    suffix = os.path.splitext(path)[1]
    for slot in raw if suffix == ".sh" else ():
        if _SHELL_SYNTAX.search(values[slot]):
            message = f"{slot.key!r} goes raw into {path}, where the shell may read it as code"
            yield Problem("value-in-shell", "", message)
        if _is_played(path) and ("\r\n" in values[slot] or values[slot].endswith("\r")):
            message = f"{slot.key!r} brings CRLF line ends into {path}, which then breaks"
            cure = f"take the \\r out of the value, or write {{{{ {slot.key} | shell }}}}"
            yield Problem("crlf-script", "", message, help=cure)
    if raw and suffix in _PARSERS and not _parses(suffix, text.joined(values)):
        harmless = {**values, **dict.fromkeys(raw, "0")}
        if _parses(suffix, text.joined(harmless)):
            guilty = (s for s in raw if not _parses(suffix, text.joined(harmless | {s: values[s]})))
            message = (
                f"{next(guilty, raw[0]).key!r} goes raw into {path}, which then does not parse"
            )
            yield Problem("value-breaks-file", "", message)


def _is_played(path: str) -> bool:
    """Whether Harbor runs the file as a test, a solution or a wrong answer."""
    return bool(SCRIPT_PATH.fullmatch(path) or re.fullmatch(r"wrong/[^/]+/solve\.sh", path))


def _parses(suffix: str, text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            _PARSERS[suffix](text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
