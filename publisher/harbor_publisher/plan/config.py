"""The task.toml files of a task's layers are merged by key, into the text of its own."""

import codecs
import os
from functools import partial
from stat import S_ISREG
from typing import Any

from ..base.problems import refused
from ..base.reading import MAX_TASK_TOML, decode, lookup, parse_toml
from ..base.toml_edit import changes_between, with_values
from ..model.entries import Entry
from ..model.layout import is_harbor_name
from ..model.plan import Plan
from ..source.reader import Reads
from .layer import Layer
from .render import read_text
from .template import Filler

Table = dict[str, Any]


def merge_config(plan: Plan, reads: Reads, layers: list[Layer], filler: Filler) -> None:
    task, own, keeps_name = reads.task, None, False
    for layer in layers:
        entry = layer.entries.get("task.toml")
        if entry is None or not S_ISREG(entry.mode):
            continue
        is_template = "task.toml" in layer.templates
        is_copied = layer.kind == "own" and not task.row and not is_template
        load = partial(_read, entry, is_copied)
        text, written = reads.reader.once(("toml", entry.origin), load) if entry.sha256 else load()
        plan.config_files.append((entry.origin, text))
        table = written
        if is_template:
            text = filler.toml(text, entry.origin, os.path.basename(entry.origin))
            table = parse_toml(text, entry.origin)
        plan.config = _merged(plan.config, table)
        if name := lookup(table, "task", "name"):
            keeps_name = layer.kind == "row" or name != lookup(written, "task", "name")
        if layer.kind == "own":
            own = entry, text, table
    if own is None:
        raise refused("unreadable", f"{task.folder}/{task.config}", "it is not a regular file")
    if task.row and plan.name:
        _name_row(plan, task.id, keeps_name)
    elif reads.options.org and _lacks_name(plan.config):
        _name(plan, reads.options.org, task.id)
    entry, text, table = own
    if changes := dict(changes_between(table, plan.config)):
        text = with_values(text, changes, entry.origin)
    plan.entries["task.toml"] = Entry(entry.mode, entry.origin, text.encode(), entry.size)


def _read(entry: Entry, is_copied: bool) -> tuple[str, Table]:
    if not is_copied:
        text = read_text(entry, MAX_TASK_TOML)
    elif (data := entry.read(MAX_TASK_TOML)).startswith(codecs.BOM_UTF8):
        message = "the file starts with a byte order mark (BOM), which Harbor cannot read"
        raise refused("bad-encoding", entry.origin, message, help="save it as UTF-8 without a BOM")
    else:
        text = decode(data, entry.origin)
    return text, parse_toml(text, entry.origin)


def _name_row(plan: Plan, task_id: str, keeps_name: bool) -> None:
    """A row is named `<org>/<id>`, unless a placeholder or its own folder has named it."""
    if not is_harbor_name(plan.name):
        file, line = ("", 1) if keeps_name else plan.where("task", "name")
        raise refused("bad-name", file, f"the name {plan.name!r} is not a Harbor name", line)
    if not keeps_name:
        _name(plan, plan.name.partition("/")[0], task_id)


def _lacks_name(config: Table) -> bool:
    """A `task` that is no table, or a name that is no string, is left for Harbor to refuse."""
    table = config.get("task", {})
    return isinstance(table, dict) and "name" not in table


def _name(plan: Plan, org: str, task_id: str) -> None:
    if not is_harbor_name(f"{org}/{task_id}"):
        raise refused("bad-name", "", f"{org}/<task_id> is not a Harbor name")
    plan.config = _merged(plan.config, {"task": {"name": f"{org}/{task_id}"}})


def _merged(lower: Table, higher: Table) -> Table:
    """Merge two tables. Tables within them merge too; for any other value, `higher` wins."""
    both = lower | higher
    for key in lower.keys() & higher.keys():
        if isinstance(lower[key], dict) and isinstance(higher[key], dict):
            both[key] = _merged(lower[key], higher[key])
    return both
