"""Find the values that a rendered file would not hold as the text that the row has."""

import ast
import json
import os
import re
import tomllib
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from ..base.problems import Problem
from ..base.shell import Context, contexts, is_shell_script
from .template import Slot, Text

_PLAIN_WORDS = re.compile(r"(\w+( \w+)*|-?\d+(\.\d+)?)?")
_SHELL_WORD = r"[\w@%+=:,./-]"
_SAFE_IN_SHELL = {
    Context.ARGUMENT: re.compile(rf"({_SHELL_WORD}+( {_SHELL_WORD}+)*)?"),
    Context.WORD: re.compile(rf"{_SHELL_WORD}*"),
    # Quoted text is often a program for `sh -c` or `python`, so no kind of quote is safe in it.
    Context.QUOTED: re.compile(r"""[^$`'"\\\n]*"""),
    Context.HEREDOC: re.compile(r"""[^$`'"\\\n]*"""),
    Context.COMMENT: re.compile(r"[^\n]*"),
}
_MARK = "7319046528817"
"""This stands in for a value. In each language, a number is valid in a string and outside one."""


def changed_values(
    path: str, text: Text, values: Mapping[Slot, str], fields: Mapping[str, Any]
) -> Iterator[Problem]:
    """Yield a problem for each value whose meaning the language of the file could change."""
    name, first_line = os.path.basename(path), text.literals[0].partition("\n")[0]
    suffix = os.path.splitext(name)[1]
    if first_line.startswith("#!") and "python" in first_line:
        suffix = ".py"
    if suffix in _PARSERS:
        found = _in_data(path, _PARSERS[suffix], text, values, fields)
    elif suffix in (".sh", ".bash") or "Dockerfile" in name or is_shell_script(first_line):
        found = _in_shell(path, text, values)
    else:
        return
    yield from (problem._replace(entry=path) for problem in dict.fromkeys(found))


def _in_shell(path: str, text: Text, values: Mapping[Slot, str]) -> Iterator[Problem]:
    places = zip(text.slots, _shell_contexts(tuple(text.literals)), strict=True)
    for index, (slot, context) in enumerate(places):
        value = values[slot]
        if slot.filter == "shell":
            if context is Context.QUOTED and value.startswith("'"):
                message = f"{slot.key!r} is quoted twice in {path}, so its quotes become text"
                yield Problem("value-in-shell", "", message)
        elif slot.filter:
            continue
        elif context is Context.COMMAND and _is_whole_line(text, index):
            if value.partition("\n")[0].endswith("\r"):  # The value is meant to be code.
                message = f"{slot.key!r} brings CRLF line ends into {path}, which then breaks"
                yield Problem("crlf-script", "", message, help="take the \\r out of the value")
        elif not _SAFE_IN_SHELL.get(context, _SAFE_IN_SHELL[Context.ARGUMENT]).fullmatch(value):
            message = f"{slot.key!r} goes raw into {path}, where the shell may read it as code"
            advice = f"write {{{{ {slot.key} | shell }}}}, outside any quotes"
            yield Problem("value-in-shell", "", message, help=advice)


@lru_cache(maxsize=64)
def _shell_contexts(literals: tuple[str, ...]) -> list[Context]:
    """Say where in the script each placeholder stands."""
    offsets, length = [], 0
    for literal in literals[:-1]:
        offsets.append(length + len(literal.encode()))
        length = offsets[-1] + len("x")
    return contexts("x".join(literals).encode(), offsets)


def _in_data(
    path: str,
    parse: Callable[[str], Any],
    text: Text,
    values: Mapping[Slot, str],
    fields: Mapping[str, Any],
) -> Iterator[Problem]:
    """A value is unchanged if the parsed file has it wherever it would have a mark."""
    raw = [slot for slot in dict.fromkeys(text.slots) if not slot.filter]
    if not raw:
        return

    def scalars(replaced: Mapping[Slot, str]) -> list[Any] | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                return list(_scalars(parse(text.joined({**values, **replaced}))))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None

    parses = scalars({}) is not None
    suspects = [slot for slot in raw if not (parses and _PLAIN_WORDS.fullmatch(values[slot]))]
    for slot in suspects:
        others = {other: "0" for other in suspects if other != slot}
        marked = scalars(others | {slot: _MARK})
        if marked is None:
            continue  # The value is a name, or the template itself does not parse.
        real = scalars(others)
        lines = [_is_whole_line(text, at) for at, one in enumerate(text.slots) if one == slot]
        is_code = int(_MARK) in marked and (all(lines) or not isinstance(fields[slot.key], str))
        expected = [str(scalar).replace(_MARK, values[slot]) for scalar in marked]
        if real is None:
            effect = "which then does not parse"
        elif not is_code and expected != list(map(str, real)):
            effect = "where it is read as another value"
        else:
            continue
        message = f"{slot.key!r} goes raw into {path}, {effect}"
        advice = f"write {{{{ {slot.key} | json }}}}, outside any quotes"
        yield Problem("value-breaks-file", "", message, help=advice)


def _is_whole_line(text: Text, index: int) -> bool:
    before, after = text.literals[index], text.literals[index + 1]
    starts = before.rstrip(" \t").endswith("\n") or (index == 0 and not before.strip())
    is_last = index == len(text.slots) - 1
    return starts and (after.lstrip(" \t").startswith("\n") or (is_last and not after.strip()))


def _scalars(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _scalars(item)
    else:
        yield value


def _python_constants(code: str) -> list[Any]:
    found = [node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant)]
    return [value.decode("latin-1") if isinstance(value, bytes) else value for value in found]


def _yaml_documents(text: str) -> list[Any]:
    import yaml

    try:
        return list(yaml.safe_load_all(text))
    except yaml.YAMLError as error:
        raise ValueError from error


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".json": json.loads,
    ".jsonl": lambda text: [json.loads(line) for line in text.split("\n") if line.strip()],
    ".toml": tomllib.loads,
    ".yaml": _yaml_documents,
    ".yml": _yaml_documents,
    ".py": _python_constants,
}
