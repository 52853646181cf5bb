"""Edits of valid TOML that keep every other byte.

tomlkit regroups separated arrays of tables and moves comments between tables, so it is given
one statement at a time, and the rest of the text never passes through it. Each result is parsed
and compared with what was meant; `file` is where a difference is reported.
"""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

from .problems import Refused, refused
from .reading import lookup
from .toml_lines import KeyPath, Statement, around_value, statements


def without_root_key(text: str, name: str, file: str = "") -> str:
    """Remove a key of the root table. Comments directly above another table's header stay."""
    kept: list[str] = []
    comments: list[str] = []
    for statement in statements(text):
        if statement.path[:1] != (name,):
            kept += [*comments, statement.text]
            comments = []
        elif statement.kind == "comment":
            comments.append(statement.text)
        else:
            comments = []
    return _checked(text, {(name,): None}, "".join(kept), file)


def with_values(text: str, values: Mapping[KeyPath, Any], file: str = "") -> str:
    """Set keys in tables that exist, or remove those whose value is None.

    A new key goes below the last one of its table, and a new table at the end.
    """
    pieces = list(statements(text))
    holders = {piece.path: at for at, piece in enumerate(pieces) if piece.kind == "key"}
    edits: dict[int, dict[KeyPath, Any]] = {}
    fresh: dict[KeyPath, Any] = {}
    for path, value in values.items():
        at = next((holders[start] for start in _starts(path) if start in holders), None)
        (fresh if at is None else edits.setdefault(at, {}))[path] = value
    result = [_edited(piece, edits.get(at, {}), file) for at, piece in enumerate(pieces)]
    for at, piece in enumerate(pieces):
        if piece.kind != "comment" and any(start in fresh for start in _starts(piece.path)):
            result[at] = ""
            while piece.kind == "header" and at and pieces[at - 1].kind == "comment":
                result[at := at - 1] = ""
    return _checked(text, values, _with_new_keys(pieces, result, dict(_leaves(fresh)), text), file)


def with_each_value(text: str, mark: str, change: Callable[[Any], Any], file: str = "") -> str:
    """Pass the value of each key statement that holds `mark` through `change`; None removes it."""
    result = []
    for piece in statements(text):
        edits = {}
        if piece.kind == "key" and mark in piece.text:
            old = lookup(tomllib.loads(piece.text), *map(str, piece.key))
            if repr(new := change(old)) != repr(old):
                edits[piece.path] = new
        result.append(_edited(piece, edits, file))
    return "".join(result)


def changes_between(
    old: dict[str, Any], new: dict[str, Any], path: KeyPath = ()
) -> Iterator[tuple[KeyPath, Any]]:
    """Yield the keys and values that turn `old` into `new`, which has lost no key."""
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            yield from changes_between(old[key], value, (*path, key))
        elif repr(old.get(key)) != repr(value):
            yield (*path, key), value


def value_text(value: Any) -> str:
    """Write a value on one line. tomlkit's escapes vary by version, and tomllib refuses some."""
    if isinstance(value, dict):
        pairs = ", ".join(f"{key_text([key])} = {value_text(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(value_text, value))}]"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)


def key_text(path: Iterable[str | int]) -> str:
    parts = map(str, path)
    return ".".join(
        part if re.fullmatch("[A-Za-z0-9_-]+", part) else value_text(part) for part in parts
    )


def _edited(piece: Statement, values: Mapping[KeyPath, Any], file: str) -> str:
    """Return a key statement with new values at or below its own path."""
    if not values:
        return piece.text
    if values.get(piece.path, "") is None:
        return ""
    edits = {piece.key + path[len(piece.path) :]: value for path, value in values.items()}
    # tomlkit fails on some dotted keys in an inline table, by any exception or by wrong text.
    with suppress(Exception):
        return _checked(piece.text, edits, _edited_in_place(piece.text, edits), file)
    try:
        value = lookup(_meant(piece.text, edits), *map(str, piece.key))
    except (LookupError, TypeError):
        raise _not_edited(values, file) from None
    before, after = around_value(piece.text)
    return _checked(piece.text, edits, f"{before}{value_text(value)}{after}", file)


def _edited_in_place(statement: str, values: Mapping[KeyPath, Any]) -> str:
    import tomlkit

    document = tomlkit.parse(statement)
    for path in _in_order(values):
        *parents, last = path
        table: Any = document
        for parent in parents:
            table = table[parent]
        if (value := values[path]) is None:
            del table[last]
            continue
        new, old = value_text(value), getattr(table.get(last), "as_string", str)()
        if isinstance(value, str) and re.fullmatch(r"[\w./:-]+", value) and old[:1] in ("'", '"'):
            quote = old[:3] if old[:3] in ("'''", '"""') else old[0]
            new = f"{quote}{value}{quote}"
        table[last] = tomlkit.value(new)
    return document.as_string()


def _in_order(values: Mapping[KeyPath, Any]) -> list[KeyPath]:
    """Order edits from the end of an array, so that a removal moves no entry still to edit."""
    return sorted(values, reverse=True) if None in values.values() else list(values)


def _checked(text: str, values: Mapping[KeyPath, Any], result: str, file: str) -> str:
    """Return `result` if it parses as `text` with these values, and refuse it otherwise."""
    removed = [path for path, value in values.items() if value is None]
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        if _comparable(tomllib.loads(result), removed) == _comparable(
            _meant(text, values), removed
        ):
            return result
    raise _not_edited(values, file)


def _not_edited(values: Mapping[KeyPath, Any], file: str) -> Refused:
    keys = ", ".join(map(key_text, values))
    message = f"{keys:.200} cannot be changed without harm to the rest of the TOML"
    advice = "write its table under a [header] of its own, with one key a line"
    return refused("bad-toml", file, message, help=advice)


def _meant(text: str, values: Mapping[KeyPath, Any]) -> dict[str, Any]:
    """Parse the text, and set or remove the values in the result."""
    data = tomllib.loads(text)
    for path in _in_order(values):
        *parents, last = path
        holder: Any = data
        for parent in parents:
            if isinstance(holder, dict):
                holder.setdefault(parent, {})
            holder = holder[parent]
        if values[path] is not None:
            holder[last] = values[path]
        elif isinstance(last, int) or last in holder:
            del holder[last]
    return data


def _comparable(data: dict[str, Any], removed: list[KeyPath]) -> str:
    """Write a value so that order does not count, nan equals nan, and 1 is not 1.0 or true."""
    # A table or an array that loses its last entry may vanish with it.
    above = {start for path in removed for start in _starts(path[:-1])}
    for path in sorted(above, key=len, reverse=True):
        holder = lookup(data, *map(str, path[:-1]))
        if isinstance(holder, dict) and holder.get(path[-1]) in ({}, []):
            del holder[path[-1]]
    return json.dumps(data, sort_keys=True, default=repr)


def _with_new_keys(
    pieces: list[Statement], result: list[str], new: Mapping[KeyPath, Any], like: str
) -> str:
    anchors: dict[KeyPath, int] = {}  # The last statement of each table that has one.
    for at, piece in enumerate(pieces):
        if result[at] and piece.kind in ("key", "header"):
            header = len(piece.path) - len(piece.key)
            anchors |= {piece.path[:n]: at for n in range(header, max(len(piece.path), header + 1))}
    tables: dict[KeyPath, str] = {}
    for path, value in new.items():
        table = path[:-1]
        if (at := anchors.get(table, -1)) >= 0:
            key = path[len(pieces[at].path) - len(pieces[at].key) :]
            result[at] = append(result[at], f"{key_text(key)} = {value_text(value)}\n", like)
        else:
            tables[table] = f"{tables.get(table, '')}{key_text(path[-1:])} = {value_text(value)}\n"
    if at_root := tables.pop((), ""):
        # Below the comments that open the file, unless they belong to the first header.
        opening = [piece.kind for piece in takewhile(lambda piece: not piece.path, pieces)]
        result.insert(
            opening.index("blank") + 1 if "blank" in opening else 0, append("", at_root, like)
        )
    text = "".join(result)
    for table, keys in tables.items():
        gap = "\n" if text else ""
        text = append(text, f"{gap}[{key_text(table)}]\n{keys}", like)
    return text


def _leaves(values: Mapping[KeyPath, Any]) -> Iterator[tuple[KeyPath, Any]]:
    for path, value in values.items():
        if isinstance(value, dict) and value:
            yield from _leaves({(*path, key): item for key, item in value.items()})
        elif value is not None:
            yield path, value


def _starts(path: KeyPath) -> Iterator[KeyPath]:
    return (path[:length] for length in range(1, len(path) + 1))


def append(text: str, more: str, like: str) -> str:
    """Put `more` on lines of its own after `text`, with the line ends of `like`."""
    end = "\r\n" if like[: like.find("\n") + 1].endswith("\r\n") else "\n"
    return text + (end if text and not text.endswith("\n") else "") + more.replace("\n", end)
