"""A layer is one folder's files, by the paths at which they are published."""

import os
from collections.abc import Callable, Container
from functools import partial
from stat import S_ISREG
from typing import NamedTuple

from ..base.ignores import matcher
from ..base.listing import Listing, identity
from ..base.problems import Problem, raise_any, refused
from ..base.reading import MAX_DATA
from ..model.entries import FOLDER, Entries, Entry, copies, hashed, require_plain, sha256_of
from ..model.layout import is_leftover, rendered_name
from ..source.covered import meant_name
from ..source.reader import Reader
from ..source.rows import ROWS_FILE
from .template import PLACEHOLDER

_MOST_IN_MEMORY = 16_384
"""A shared file up to this size is kept in memory. A larger one is hashed once, and cloned."""
_NEVER_COPIED = ("task.toml", "task_data.json")


class Layer(NamedTuple):
    entries: Entries
    """The keys are published paths."""
    templates: set[str]
    """The paths that are still to be rendered."""
    kind: str
    """One of "shared", "own" and "row"."""
    warnings: list[Problem]


def verbatim_test(reader: Reader) -> Callable[[str], bool]:
    """Return a function that tells whether the file at a path in a task is only to be copied."""
    matches = reader.once(("verbatim",), partial(matcher, reader.options.verbatim))
    return lambda path: matches(path) and (rendered_name(path) or path) not in _NEVER_COPIED


def large_digests(reader: Reader, kind: str, path: str) -> dict[tuple[str, object], str]:
    """Hash the files of a shared layer that are too large to keep in memory, once a run."""
    digests: dict[tuple[str, object], str] = {}
    for name, status in reader.shared(f"{kind}:{path}").items():
        if S_ISREG(status.st_mode) and status.st_size > _MOST_IN_MEMORY:
            file = f"{path}/{name}" if name else path
            if (key := (file, identity(status))) not in reader.digests:
                reader.digests[key] = sha256_of(Entry(status.st_mode, file))
            digests[key] = reader.digests[key]
    return digests


def shared_layer(reader: Reader, kind: str, path: str, into: str, listing: Listing) -> Layer:
    entries, warnings = _placed(path, into, listing) if into else authored(path, listing, True)
    large = {file: digest for (file, _), digest in large_digests(reader, kind, path).items()}
    for name, entry in entries.items():
        if entry.origin in large:
            entries[name] = entry._replace(sha256=large[entry.origin])
        elif S_ISREG(entry.mode):
            entries[name] = entry._replace(data=entry.read(MAX_DATA))
    layer = make_layer(reader, hashed(entries), warnings, "own" if kind == "template" else "shared")
    if (
        into in layer.entries
        and S_ISREG(listing[""].st_mode)
        and rendered_name(os.path.basename(path))
        and not verbatim_test(reader)(into)
    ):
        layer.templates.add(into)
    return layer


def _placed(path: str, into: str, listing: Listing) -> tuple[Entries, list[Problem]]:
    parts, top = into.split("/"), listing[""]
    entries = {"/".join(parts[:length]): Entry(FOLDER, "") for length in range(1, len(parts))}
    entries[into] = Entry(top.st_mode, path, None, top.st_size)
    entries |= {f"{into}/{name}": entry for name, entry in copies(path, listing).items()}
    require_plain(entries)
    return entries, _drop_bytecode(entries)


def _drop_bytecode(entries: Entries) -> list[Problem]:
    """Gym's format never publishes a .pyc file. Outside __pycache__, the task may need it."""
    message = "a publish leaves out every .pyc file, so the task would lack this one"
    return [
        Problem("dropped-bytecode", entries.pop(path).origin, message, entry=path)
        for path in list(entries)
        if path.endswith(".pyc")
    ]


def authored(folder: str, listing: Listing, shared: bool = False) -> tuple[Entries, list[Problem]]:
    """Return the entries to publish, and a problem for each file that would be left out."""
    entries = copies(folder, listing)
    warnings = _drop_bytecode(entries)
    for name in [name for name in entries if meant_name(name)]:
        origin, meant = entries.pop(name).origin, meant_name(name) or name
        if meant in entries or (meant == ROWS_FILE and (shared or not _has_placeholders(entries))):
            continue
        if (rendered_name(meant) or meant) in ("task.toml", "instruction.md"):
            raise refused("wrong-case", origin, f"{name} must be named {meant}")
        message, advice = f"{name} is not {meant}, so it is not published", ""
        if meant == ROWS_FILE:
            message = f"{name} gives no rows, so the folder is published as one task"
            advice = f"write the rows to {ROWS_FILE}, one JSON object a line"
        warnings.append(Problem("left-behind", origin, message, help=advice, entry=name))
    require_plain(entries | {"": Entry(listing[""].st_mode, folder)})
    return entries, warnings


def _has_placeholders(entries: Entries) -> bool:
    """Tell whether a folder was meant to be a template. If not, its tasks.csv is only a note."""
    return any(
        S_ISREG(entry.mode) and _has_placeholder(entry)
        for path, entry in entries.items()
        if path in ("instruction.md", "task.toml") or rendered_name(os.path.basename(path))
    )


def make_layer(
    reader: Reader, files: Entries, warnings: list[Problem], kind: str, plain: Container[str] = ()
) -> Layer:
    """Make a layer in which each template file has the name that it is published under."""
    layer, problems = Layer({}, set(), kind, warnings), []
    is_verbatim = verbatim_test(reader)
    for path, entry in files.items():
        folder, name = os.path.split(path)
        rendered = rendered_name(name) if S_ISREG(entry.mode) and path not in plain else None
        if rendered and is_verbatim(path):
            rendered = None
        if rendered and is_leftover(rendered):
            continue
        path = os.path.join(folder, rendered or name)
        if other := layer.entries.get(path):
            names = os.path.join(folder, os.path.basename(other.origin)), name
            message = f"{names[0]} and {names[1]} would both become {path}"
            problems.append(Problem("path-clash", entry.origin, message))
        if rendered and path == "task_data.json":
            message = "task_data.json holds the fields, so it cannot be made from them"
            problems.append(Problem("bad-template", entry.origin, message, help="remove it"))
        layer.entries[path] = entry
        if rendered:
            layer.templates.add(path)
        if rendered and kind != "own" and path != "task.toml" and not _has_placeholder(entry):
            message = f"{name} has no placeholder, yet it is published as {rendered}"
            layer.warnings.append(Problem("renamed-file", entry.origin, message))
    raise_any(problems)
    return layer


def _has_placeholder(entry: Entry) -> bool:
    return bool(PLACEHOLDER.search(entry.text(MAX_DATA)))
