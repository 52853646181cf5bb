"""Placeholders, in template files and in the strings of task.template.toml."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..base.problems import Problem, Refused, raise_any, refused
from ..base.reading import MAX_RENDERED, RespelledFloat, too_large
from ..base.toml_edit import with_each_value

PLACEHOLDER = re.compile(r"\{\{\s*(?:task_data\.)?([^\W\d]\w*)\s*(?:\|\s*(shell|json)\s*)?\}\}")


class Slot(NamedTuple):
    key: str
    filter: str
    """The filter is "" for a raw value."""


class Text(NamedTuple):
    """A template's text is `literals[0]`, the value for `slots[0]`, `literals[1]`, and so on."""

    literals: list[str]
    slots: list[Slot]

    def joined(self, values: Mapping[Slot, str]) -> str:
        pieces = zip(self.literals, [*(values[slot] for slot in self.slots), ""], strict=True)
        return "".join(literal + value for literal, value in pieces)

    def is_whole_line(self, index: int) -> bool:
        """Tell whether a placeholder stands alone on its line."""
        before, after = self.literals[index], self.literals[index + 1]
        starts = before.rstrip(" \t").endswith("\n") or (index == 0 and not before.strip())
        is_last = index == len(self.slots) - 1
        return starts and (after.lstrip(" \t").startswith("\n") or (is_last and not after.strip()))


def parse(text: str, path: str) -> Text:
    literals, slots, done = [], [], 0
    while (start := text.find("{{", done)) >= 0:
        while text.startswith("{{{", start):  # A brace beside a placeholder is text.
            start += 1
        if not (found := PLACEHOLDER.match(text, start)):
            end = text.find("}}", start)
            message = f"{text[start : end + 2]:.60} is not a placeholder"
            line = text.count("\n", 0, start) + 1
            raise refused("bad-template", path, "{{ is never closed" if end < 0 else message, line)
        literals.append(text[done:start])
        slots.append(Slot(found[1], found[2] or ""))
        done = found.end()
    return Text([*literals, text[done:]], slots)


class Filler:
    """One task's fields as text for placeholders, with a limit on how much text that makes."""

    def __init__(self, task_id: str, fields: dict[str, Any], is_row: bool) -> None:
        self.fields = {"task_id": task_id} | fields
        self._owner = "the row" if is_row else "task_data.json"
        self._size = 0
        self.problems: list[Problem] = []
        """Each number that was written with another spelling than its row's has a problem here."""

    def values(self, text: Text, name: str) -> dict[Slot, str]:
        """Return the text for each placeholder. `name` is the template file's, for messages."""
        self._require_fields(text, name)
        for key in dict.fromkeys(slot.key for slot in text.slots):
            if (number := _respelled(self.fields[key])) is not None:
                message = f"a number in {key!r} would be written into {name} with another spelling"
                detail = f"{number.spelling:.40} becomes {json.dumps(number)}"
                self.problems.append(Problem("respelled-number", "", message, detail=detail))
        return self._render(text, name)

    def _render(self, text: Text, name: str) -> dict[Slot, str]:
        values = {slot: _spelled(self.fields[slot.key], slot.filter) for slot in set(text.slots)}
        sizes = {slot: len(_utf8(value, name)) for slot, value in values.items()}
        self._size += sum(sizes[slot] for slot in text.slots)
        if self._size > MAX_RENDERED:
            raise too_large("", "what the row renders", MAX_RENDERED)
        return values

    def toml(self, text: str, path: str, name: str) -> str:
        """Values are filled after parsing, so that none can break the file."""

        def filled(value: Any) -> Any:
            if isinstance(value, str):
                return self._string(value, text, path, name)
            if isinstance(value, dict):
                return {key: filled(item) for key, item in value.items()}
            return [filled(item) for item in value] if isinstance(value, list) else value

        result = with_each_value(
            text, "{{", lambda value: _without_nulls(filled(value), name), path
        )
        _utf8(result, name)
        return result

    def _require_fields(self, text: Text, name: str) -> None:
        missing = dict.fromkeys(slot.key for slot in text.slots if slot.key not in self.fields)
        lacks = [f"{self._owner} lacks {key!r}, used in {name}" for key in missing]
        raise_any([Problem("missing-field", "", message) for message in lacks])

    def _string(self, value: str, whole: str, path: str, name: str) -> Any:
        try:
            text = parse(value, path)
        except Refused as refusal:
            # Only a fault is worth a search of the whole file for its line.
            above = whole.count("\n", 0, max(whole.find(value.partition("\n")[0]), 0))
            raise Refused(*(p._replace(line=p.line + above) for p in refusal.problems)) from None
        if text.literals != ["", ""] or text.slots[0].filter:
            return text.joined(self.values(text, name))
        self._require_fields(text, name)
        self._render(text, name)  # The value keeps its type, but counts toward the limit.
        return self.fields[text.slots[0].key]


def _respelled(value: Any) -> RespelledFloat | None:
    """Return the first number in a value that JSON would write with another spelling."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return next((found for found in map(_respelled, value) if found is not None), None)
    return value if isinstance(value, RespelledFloat) else None


def _spelled(value: Any, filter: str) -> str:
    if filter == "json":
        return json.dumps(value, ensure_ascii=False)
    text = value if isinstance(value, str) else json.dumps(value)
    if filter == "shell" and "\0" in text:
        raise refused("bad-row", "", "a shell word cannot hold NUL", help="remove the \\u0000")
    return shlex.quote(text) if filter == "shell" else text


def _without_nulls(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item, name) for key, item in value.items() if item is not None}
    if isinstance(value, list) and None in value:
        message = f"an array in {name} would hold a null, which TOML does not have"
        raise refused("bad-row", "", message, help="give it a value, or take it out")
    return [_without_nulls(item, name) for item in value] if isinstance(value, list) else value


def _utf8(text: str, name: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        message = f"a value for {name} holds half of a surrogate pair"
        raise refused("bad-row", "", message, help="fix the \\u escape") from None
