"""The statements and keys in a text of valid TOML."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from .reading import TOML_STRING

KeyPath = tuple[str | int, ...]

_TOKEN = re.compile(TOML_STRING + r"| \#[^\n]* | [\[\]{}\n]", re.VERBOSE | re.DOTALL)
_KEY = re.compile(rf"""(?: {TOML_STRING} | [^"'=\]] )+""", re.VERBOSE | re.DOTALL)


class Statement(NamedTuple):
    """A header, a key with its value, a comment or a blank line, with its line end."""

    text: str
    kind: str
    path: KeyPath
    """The path starts at the root. An entry of a root array has its index: ("tasks", 0, "name")."""
    key: KeyPath = ()
    """A key statement spells out this part of `path`."""


def statements(text: str) -> Iterator[Statement]:
    table: KeyPath = ()
    last_index: dict[str | int, int] = {}
    for piece in _pieces(text):
        start = piece.lstrip(" \t\r\n")
        if not start or start[0] == "#":
            yield Statement(piece, "comment" if start else "blank", table)
        elif start[0] == "[":
            first, *rest = _key(start.lstrip("["))
            if start.startswith("[[") and not rest:
                last_index[first] = last_index.get(first, -1) + 1
            table = (first, last_index[first], *rest) if first in last_index else (first, *rest)
            yield Statement(piece, "header", table)
        else:
            key = _key(start)
            yield Statement(piece, "key", table + key, key)


@lru_cache(maxsize=8)
def lines_of(text: str) -> dict[KeyPath, int]:
    lines: dict[KeyPath, int] = {}
    line = 1
    for statement in statements(text):
        for length in range(1, len(statement.path) + 1):
            lines.setdefault(statement.path[:length], line)
        line += statement.text.count("\n")
    return lines


def line_in(lines: Mapping[KeyPath, int], *path: str | int) -> int:
    return next((lines[path[:n]] for n in range(len(path), 0, -1) if path[:n] in lines), 1)


def around_value(statement: str) -> tuple[str, str]:
    """Return the text before a key statement's value, and the comment and line end after it."""
    key = _KEY.match(statement)
    assert key, "the text was parsed before"
    end = len(statement)
    for token in _TOKEN.finditer(statement):
        if token[0][0] == "#" and statement[token.end() : token.end() + 2] in ("", "\n"):
            end = token.start()
    return f"{key[0]}= ", statement[len(statement[:end].rstrip()) :]


def _pieces(text: str) -> Iterator[str]:
    """Split at each line end that is outside every string and bracket."""
    start = depth = 0
    for token in _TOKEN.finditer(text):
        first = token[0][0]
        depth += (first in "[{") - (first in "]}")
        if first == "\n" and depth == 0:
            yield text[start : token.end()]
            start = token.end()
    if start < len(text):
        yield text[start:]


def _key(start: str) -> KeyPath:
    found = _KEY.match(start)
    assert found, "the text was parsed before"
    return _parts(found[0])


@lru_cache(maxsize=256)
def _parts(key: str) -> KeyPath:
    parts: list[str] = []
    value: Any = tomllib.loads(f"{key}=0")
    while isinstance(value, dict):
        ((part, value),) = value.items()
        parts.append(part)
    return tuple(parts)
