"""Render a task's template files."""

import os
from functools import partial

from ..base.problems import Problem, collecting, raise_any
from ..base.reading import MAX_DATA, decode
from ..model.entries import Entry
from ..model.plan import Plan
from ..source.reader import Reads
from .template import Filler, Text, parse
from .values import changed_values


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
            plan.problems += changed_values(path, text, values, filler.fields)
    raise_any(problems)


def read_text(entry: Entry, limit: int) -> str:
    """Read a template as Gym does, with LF line ends."""
    return decode(entry.read(limit), entry.origin).replace("\r\n", "\n").replace("\r", "\n")


def _parsed(entry: Entry) -> Text:
    return parse(read_text(entry, MAX_DATA), entry.origin)
