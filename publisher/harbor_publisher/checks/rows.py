"""The check for placeholders in files that are not rendered."""

import os
from collections.abc import Iterator
from functools import partial

from ..base.problems import Problem
from ..base.reading import MIB
from ..model.entries import Entry
from ..model.layout import rendered_name
from ..model.plan import Plan
from ..plan.template import PLACEHOLDER
from ..source.reader import Reads


def unrendered(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """Only a placeholder that names a field counts: other tools have templates of their own."""
    if not reads.task.row:
        return
    found = [
        (entry.origin, {key: 1 for key, _ in PLACEHOLDER.findall(path)})
        for path, entry in plan.authored.items()
        if "{{" in path
    ]
    for path in plan.authored.keys() - plan.rendered - {"task.toml"}:
        entry = plan.entries[path]
        found.append(
            (entry.origin, reads.reader.once(("keys", entry.origin), partial(_keys_at, entry)))
        )
    for file, text in plan.config_files:
        if not rendered_name(os.path.basename(file)):
            found.append((file, _keys_in(text)))
    for file, keys in found:
        for key in keys.keys() & {*plan.fields, "task_id"}:
            message = f"{{{{ {key} }}}} is published as it stands, not as the row's value"
            yield Problem("unrendered", file, message, keys[key])


def _keys_at(entry: Entry) -> dict[str, int]:
    return _keys_in(entry.text(MIB))


def _keys_in(text: str) -> dict[str, int]:
    """Map each placeholder's key to the first line that has it."""
    lines: dict[str, int] = {}
    line, counted = 1, 0
    for found in PLACEHOLDER.finditer(text):
        line += text.count("\n", counted, found.start())
        counted = found.start()
        lines.setdefault(found[1], line)
    return lines
