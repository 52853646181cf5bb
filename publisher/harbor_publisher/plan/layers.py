"""The first pass: the author's files, and the task's fields."""

import codecs
from typing import Any

from ..base.entries import Entries, Entry, copies, is_file, require_plain
from ..base.listing import Listing
from ..base.problems import Problem, refused
from ..base.reading import MAX_DATA, MAX_TASK_TOML, decode, parse_toml
from ..base.values import Plan
from ..source.covered import meant_name, rendered_name
from ..source.reader import Reads
from ..source.rows import ROWS_FILE, parse_fields, read_fields
from .template import Template


def compose(plan: Plan, reads: Reads) -> None:
    task = reads.task
    if task.row:
        files, plan.problems = _authored(task.folder, reads.shared("template", task.folder), True)
        template = reads.reader.once(task.folder, lambda: Template(files))
        plan.fields = read_fields(task.place[0], task.row, plan.problems)
        plan.entries, plan.config, warnings = template.render(task.id, plan.fields)
        plan.problems += warnings
        return
    plan.entries, plan.problems = _authored(task.folder, reads.own_folder("task", task.folder))
    plan.config = _config(plan.entries["task.toml"])
    if entry := plan.entries.pop("task_data.json", None):
        plan.fields = parse_fields(entry.read(MAX_DATA), entry.origin, plan.problems)
        plan.fields_file = entry.origin


def _authored(
    folder: str, listing: Listing, has_rows: bool = False
) -> tuple[Entries, list[Problem]]:
    """The covered entries, and a warning for each name that misses by its letter case."""
    entries, warnings = copies(folder, listing), []
    for name in [name for name in entries if meant_name(name)]:
        origin, meant = entries.pop(name).origin, meant_name(name) or name
        if meant in entries or (meant == ROWS_FILE and has_rows):
            continue
        if meant == ROWS_FILE:
            message = f"{name} gives no rows, so the folder is published as one task"
            cure = f"write the rows to {ROWS_FILE}: docs/templates.md has a recipe"
            warnings.append(Problem("left-behind", origin, message, help=cure))
            continue
        if (rendered_name(meant) or meant) in ("task.toml", "instruction.md"):
            raise refused("wrong-case", origin, f"{name} must be named {meant}")
        warnings.append(
            Problem("left-behind", origin, f"{name} is not {meant}, so it stays behind")
        )
    require_plain(entries)
    if not is_file(entries, "task.toml"):
        raise refused("unreadable", f"{folder}/task.toml", "it is not a regular file")
    return entries, warnings


def _config(entry: Entry) -> dict[str, Any]:
    data = entry.read(MAX_TASK_TOML)
    if data.startswith(codecs.BOM_UTF8):
        message = "the file starts with a byte order mark (BOM), which Harbor cannot read"
        raise refused("bad-encoding", entry.origin, message, help="save it as UTF-8 without a BOM")
    return parse_toml(decode(data, entry.origin), entry.origin)
