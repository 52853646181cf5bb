"""Checks of what was meant to be a template."""

from collections.abc import Iterator
from functools import partial

from ..base.entries import Entry
from ..base.problems import Problem
from ..base.reading import MIB
from ..base.values import Plan
from ..plan.template import PLACEHOLDER
from ..source.reader import Reads


def unrendered(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """Only a placeholder that names a field counts: other tools have templates of their own."""
    if not reads.task.row:
        return
    for path, entry in plan.authored.items():
        found = {key: 1 for key, _ in PLACEHOLDER.findall(path)} if "{{" in path else {}
        if path not in plan.rendered:
            written = entry._replace(data=None) if path == "task.toml" else entry
            found |= reads.reader.once(("keys", entry.origin), partial(_keys_in, written))
        for key, line in found.items():
            if key in plan.fields or key == "task_id":
                message = f"{{{{ {key} }}}} is published as it stands, not as the row's value"
                yield Problem("unrendered", entry.origin, message, line)


def _keys_in(entry: Entry) -> dict[str, int]:
    """The first line of each placeholder near the top of a file."""
    text = entry.head(MIB).decode(errors="replace")
    starts = {found[1]: found.start() for found in reversed([*PLACEHOLDER.finditer(text)])}
    return {key: text.count("\n", 0, start) + 1 for key, start in starts.items()}
