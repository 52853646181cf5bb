"""Find the values that a rendered file would not hold as the text that the row has."""

import ast
import json
import os
import re
import tomllib
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..base.problems import Problem
from ..base.shell import is_shell_script
from .shell_values import IN_A_FILE, changed_in_shell
from .template import Slot, Text

_COMPOSE_FILE = re.compile(r"(docker-)?compose\b.*\.ya?ml")
_COMPOSE_VARIABLE = re.compile(r"\$[A-Za-z_{$]")
_WITH_JSON_STRINGS = (".js", ".mjs", ".cjs", ".ts", ".go", ".rs", ".java", ".c", ".cc", ".cpp")
"""Languages that have no parser here, but whose strings have escapes as JSON's do."""
_KEEPS_ITS_SPELLING = re.compile(
    r"true|false|0|-?[1-9][0-9]{0,17}|-?(0|[1-9][0-9]*)\.([0-9]*[1-9]|0)"
)
_NUMBER_IN_YAML_1_2 = re.compile(r"[-+]?(0o[0-7]+|[0-9_]*\.?[0-9][0-9_]*\.?([eE][-+]?[0-9]+)?)")
"""PyYAML reads YAML 1.1, for which some of these are text. Docker Compose does not."""
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_IN_JSON = "put the value in a .json file, and load that file"
_NOT_PARSED = (SyntaxError, ValueError, RecursionError, MemoryError)
_MARK = "7319046528817"
"""The stand-in for a value. In each language, a number is valid in a string and outside one."""


def changed_values(
    path: str, text: Text, values: Mapping[Slot, str], fields: Mapping[str, Any]
) -> Iterator[Problem]:
    """Yield a problem for each value whose meaning the language of the file could change."""
    name, first_line = os.path.basename(path), text.literals[0].partition("\n")[0]
    suffix = os.path.splitext(name)[1]
    if first_line.startswith("#!") and "python" in first_line:
        suffix = ".py"
    found: list[Problem] = []
    if suffix == ".py":
        found += _in_python(path, text, values, fields)
    if _COMPOSE_FILE.fullmatch(name):
        found += _in_compose(path, values)
    if suffix in _PARSERS:
        found += _in_data(path, _PARSERS[suffix], text, values, fields)
    elif suffix in (".sh", ".bash") or is_shell_script(first_line):
        found += changed_in_shell(path, text, values, is_dockerfile=False)
    elif "Dockerfile" in name:
        found += changed_in_shell(path, text, values, is_dockerfile=True)
    elif suffix in _WITH_JSON_STRINGS:
        found += _in_strings(path, text, values)
    elif suffix in _SEPARATORS:
        found += _in_table(path, _SEPARATORS[suffix], text, values)
    elif suffix == ".sql":
        found += _in_sql(path, text, values)
    yield from (problem._replace(entry=path) for problem in dict.fromkeys(found))


def _in_strings(path: str, text: Text, values: Mapping[Slot, str]) -> Iterator[Problem]:
    """Without a parser, only a placeholder that fills a whole string is sure to be in one."""
    for slot, before, after in zip(text.slots, text.literals, text.literals[1:], strict=False):
        quote = before[-1:]
        is_string = quote in ("'", '"') and after.startswith(quote)
        if is_string and not slot.filter and {quote, "\\", "\n"} & set(values[slot]):
            yield _breaks(path, slot, "where it is read as another value")


def _in_table(
    path: str, separator: str, text: Text, values: Mapping[Slot, str]
) -> Iterator[Problem]:
    is_quoted = False
    for slot, before in zip(text.slots, text.literals, strict=False):
        is_quoted ^= before.count('"') % 2 == 1
        value = values[slot]
        if slot.filter == "json" and not is_quoted and re.fullmatch(r'"[^\\]*"', value):
            continue  # With no escape in it, a string of JSON is a quoted field.
        if '"' in value or (slot.filter == "shell" and value.startswith("'")):
            yield _breaks(path, slot, "where its quote is read as the file's own", _IN_JSON)
        elif not is_quoted and {separator, "\n", "\r"} & set(value):
            advice = f'write "{{{{ {slot.key} }}}}", in double quotes'
            yield _breaks(path, slot, "where it is read as several fields", advice)


def _in_sql(path: str, text: Text, values: Mapping[Slot, str]) -> Iterator[Problem]:
    """Find the values with a quote. One that stands alone on its line is taken for code."""
    for index, slot in enumerate(text.slots):
        value = values[slot]
        if slot.filter and value.startswith(("'", '"')):  # The filter has added the outer ones.
            value = value[1:-1]
        if {"'", '"'} & set(value) and not text.is_whole_line(index):
            yield _breaks(path, slot, "where its quote can end a string", IN_A_FILE)


def _in_compose(path: str, values: Mapping[Slot, str]) -> Iterator[Problem]:
    for slot in sorted(values):
        if _COMPOSE_VARIABLE.search(values[slot]):
            yield _breaks(path, slot, "where Compose takes its $ for a variable", IN_A_FILE)


def _in_python(
    path: str, text: Text, values: Mapping[Slot, str], fields: Mapping[str, Any]
) -> Iterator[Problem]:
    """JSON's true, false and null are no words of Python, unless the file defines them."""
    for slot in dict.fromkeys(text.slots):
        if any(one is None or isinstance(one, bool) for one in _scalars(fields[slot.key])):
            lacking = _undefined_json_words(text.joined(values))
            if lacking > _undefined_json_words(text.joined({**values, slot: "0"})):
                yield _breaks(path, slot, "and Python has no true, false or null", _IN_JSON)


def _undefined_json_words(code: str) -> int:
    try:
        with warnings.catch_warnings(action="ignore"):
            names = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)]
    except _NOT_PARSED:
        return 0
    defined = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return sum(name.id in {"true", "false", "null"} - defined for name in names)


def _in_data(
    path: str,
    parse: Callable[[str], Any],
    text: Text,
    values: Mapping[Slot, str],
    fields: Mapping[str, Any],
) -> Iterator[Problem]:
    """A value is unchanged if the parsed file has it wherever it would have a mark."""

    def scalars(replaced: Mapping[Slot, str]) -> list[Any] | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                return list(_scalars(parse(text.joined({**values, **replaced}))))
        except _NOT_PARSED:
            return None

    whole = scalars({})
    slots = dict.fromkeys(text.slots)
    for slot in slots:
        # In a file that does not parse, each value is tried alone, to find those at fault.
        others = {other: "0" for other in slots if other != slot} if whole is None else {}
        marked = scalars(others | {slot: _MARK})
        if marked is None:
            continue  # The value is a name, or the template itself does not parse.
        real = scalars(others) if others else whole
        is_alone = all(text.is_whole_line(at) for at, one in enumerate(text.slots) if one == slot)
        is_literal = slot.filter or not isinstance(fields[slot.key], str)
        is_code = int(_MARK) in marked and (is_alone or is_literal)
        expected = [str(scalar).replace(_MARK, values[slot]) for scalar in marked]
        has_no_better_filter = slot.filter == "shell" or (slot.filter and is_code)
        advice = IN_A_FILE if has_no_better_filter else ""
        if real is None:
            yield _breaks(path, slot, "which then does not parse", advice)
        elif not is_code and expected != list(map(str, real)):
            yield _breaks(path, slot, "where it is read as another value", advice)


def _breaks(path: str, slot: Slot, effect: str, advice: str = "") -> Problem:
    how = f"with `| {slot.filter}`" if slot.filter else "raw"
    advice = advice or f"write {{{{ {slot.key} | json }}}}, outside any quotes"
    message = f"{slot.key!r} goes {how} into {path}, {effect}"
    return Problem("value-breaks-file", "", message, help=advice)


def _scalars(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _scalars(item)
    else:
        yield value


def _python_leaves(code: str) -> Iterator[Any]:
    """Yield each constant with its sign, and each name, since a value may be meant for one."""
    signed = set()
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number) as operand):
                signed.add(operand)
                yield -number
            case ast.Constant(value) if node not in signed:
                yield value.decode("latin-1") if isinstance(value, bytes) else value
            case ast.Name(name):
                yield name


def _yaml_scalars(text: str) -> list[Any]:
    """List each scalar as its text, or as None if some reader of YAML would change that text."""
    import yaml

    try:
        events = list(yaml.parse(text, yaml.CSafeLoader))
    except yaml.YAMLError as error:
        raise ValueError from error
    resolver = yaml.resolver.Resolver()
    found: list[Any] = []
    for event in (event for event in events if isinstance(event, yaml.ScalarEvent)):
        value, is_plain = event.value, event.implicit[0]
        if is_plain and _KEEPS_ITS_SPELLING.fullmatch(value):
            value = int(value) if value.isdigit() else value
        elif is_plain:
            is_text = resolver.resolve(yaml.ScalarNode, value, event.implicit).endswith(":str")
            value = value if is_text and not _NUMBER_IN_YAML_1_2.fullmatch(value) else None
        found.append(value)
    return found


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".json": json.loads,
    ".jsonl": lambda text: [json.loads(line) for line in text.split("\n") if line.strip()],
    ".toml": tomllib.loads,
    ".yaml": _yaml_scalars,
    ".yml": _yaml_scalars,
    ".py": lambda text: list(_python_leaves(text)),
}
