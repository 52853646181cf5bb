"""A task is its layers, lowest first: each shared one, its folder or template, its row's folder."""

import os
from collections.abc import Iterator
from functools import partial
from stat import S_ISDIR, S_ISREG

from ..base.problems import Problem, collecting, raise_any, refused
from ..base.reading import MAX_DATA
from ..model.entries import Entry
from ..model.layout import rendered_name
from ..model.plan import Plan
from ..options import Options
from ..source.discover import TaskSource
from ..source.reader import Reader, Reads
from ..source.rows import parse_fields, read_fields
from .config import merge_config
from .layer import Layer, authored, make_layer, shared_layer, verbatim_test
from .render import render_files
from .template import PLACEHOLDER, Filler


def compose(plan: Plan, reads: Reads) -> None:
    """Gather the author's files, the task's fields and its task.toml. This is the first phase."""
    layers = _stack(plan, reads)
    _merge_files(plan, layers)
    if reads.options.verbatim:
        is_verbatim = verbatim_test(reads.reader)
        copied = plan.entries.keys() - plan.rendered
        files = [path for path in copied if S_ISREG(plan.entries[path].mode)]
        plan.verbatim = {plan.entries[path].origin for path in files if is_verbatim(path)}
    filler = Filler(reads.task.id, plan.fields, reads.task.row is not None)
    problems: list[Problem] = []
    with collecting(problems):
        merge_config(plan, reads, layers, filler)
    with collecting(problems):
        render_files(plan, reads, filler)
    plan.problems += dict.fromkeys(filler.problems)
    raise_any(problems)


def _stack(plan: Plan, reads: Reads) -> list[Layer]:
    """Return the task's layers, and put its fields in the plan."""
    task, reader = reads.task, reads.reader
    layers = []
    for kind, path, into in shared_inputs(task, reader):
        load = partial(shared_layer, reader, kind, path, into, reads.shared(kind, path))
        layers.append(reader.once((kind, path, into), load))
    if task.row:
        plan.fields = read_fields(task.place[0], task.row, plan.problems)
        if task.has_row_folder:
            files = authored(task.row_folder, reads.own_folder("layer", task.row_folder))
            layers.append(make_layer(reader, *files, "row"))
        for layer in layers:
            if layer.kind != "shared" and (data := layer.entries.get("task_data.json")):
                message = "a template's task data are its rows, so it cannot have this file"
                raise refused("bad-template", data.origin, message, help="move it into the rows")
        return layers

    composed = bool(layers) or task.config != "task.toml"
    listing = reads.own_folder("layer" if composed else "task", task.folder)
    entries, warnings = authored(task.folder, listing)
    for files_of in (entries, *(layer.entries for layer in reversed(layers))):
        if data := files_of.get("task_data.json"):
            plan.fields = parse_fields(data.read(MAX_DATA), data.origin, plan.problems)
            plan.fields_file = data.origin
            break
    if not composed:
        return [Layer(entries, set(), "own", warnings)]
    # A task folder's file may be another tool's template, which Gym's format copies as it is.
    names = {*plan.fields, "task_id"}
    plain = {path for path, entry in entries.items() if not _uses(entry, names)} - {task.config}
    for path in [path for path in plain if "/" not in path and rendered_name(path)]:
        del entries[path]
    return [*layers, make_layer(reader, entries, warnings, "own", plain)]


def _merge_files(plan: Plan, layers: list[Layer]) -> None:
    """Put the layers' files in the plan. A higher layer's file wins."""
    problems = []
    for layer in layers:
        plan.problems += layer.warnings
        plan.has_own_tests |= layer.kind == "own" and "tests" in layer.entries
        for path, entry in layer.entries.items():
            lower = plan.entries.get(path)
            if lower and S_ISDIR(lower.mode) != S_ISDIR(entry.mode):
                message = f"{path} is a file in one layer, and a folder in another"
                other = f"the other is {os.path.relpath(lower.origin or _made_for(layers, path))}"
                origin = entry.origin or _made_for(layers, path)
                problems.append(Problem("path-clash", origin, message, detail=other))
            elif entry.origin or not lower:
                plan.entries[path] = entry
        plan.rendered = plan.rendered - layer.entries.keys() | layer.templates
    raise_any(problems)
    plan.entries.pop("task_data.json", None)
    plan.rendered.discard("task_data.json")


def _made_for(layers: list[Layer], folder: str) -> str:
    """Return the source of a file in a folder that exists only because `into` names it."""
    entries = (item for layer in layers for item in layer.entries.items())
    return next(e.origin for path, e in entries if path.startswith(f"{folder}/") and e.origin)


def shared_inputs(task: TaskSource, reader: Reader) -> Iterator[tuple[str, str, str]]:
    """Yield the kind, path and `into` of each layer that other tasks may take too."""
    for layer in (reader.options.shared[index] for index in task.layers):
        yield "whole" if layer.into else "layer", layer.path, layer.into
    if task.row:
        yield "template", task.folder, ""


def _uses(entry: Entry, fields: set[str]) -> bool:
    """Tell whether this is a template file with a placeholder for one of `fields`."""
    if not (S_ISREG(entry.mode) and rendered_name(os.path.basename(entry.origin))):
        return False
    text = entry.text(MAX_DATA)
    return any(found[1] in fields for found in PLACEHOLDER.finditer(text))


def fields_file(task: TaskSource, options: Options) -> str:
    """Find the task_data.json of the highest layer that has one, without planning the task."""
    if task.row:
        return ""
    files = [f"{task.folder}/task_data.json"]
    for layer in (options.shared[index] for index in reversed(task.layers)):
        if layer.into in ("", "task_data.json"):
            files.append(layer.path if layer.into else f"{layer.path}/task_data.json")
    return next(filter(os.path.isfile, files), "")
