"""A template folder, parsed once and rendered for each row."""

import json
import os
import re
from stat import S_ISREG
from typing import Any, NamedTuple

from ..base.entries import Entries, Entry
from ..base.names import is_harbor_name, to_text
from ..base.problems import Problem, collecting, raise_any, refused
from ..base.reading import (
    MAX_DATA,
    MAX_RENDERED,
    MAX_TASK_TOML,
    decode,
    lookup,
    parse_toml,
    too_large,
)
from ..base.toml_edit import line_of, with_values
from ..source.covered import is_leftover, rendered_name

PLACEHOLDER = re.compile(r"\{\{\s*(?:task_data\.)?([^\W\d]\w*)\s*\}\}")
_SHELL_SYNTAX = re.compile(r"""[$`'"\\\n]""")


class Text(NamedTuple):
    """A template file: `literals[0]`, the value of `keys[0]`, `literals[1]`, and so on."""

    literals: list[str]
    keys: list[str]


class Template:
    def __init__(self, files: Entries) -> None:
        self._entries: Entries = {}
        self._texts: dict[str, Text] = {}
        problems: list[Problem] = []
        for path, entry in files.items():
            with collecting(problems):
                self._add(path, entry)
        raise_any(problems)

        config = self._entries["task.toml"]
        text = _read_text(config, MAX_TASK_TOML)
        self.config = parse_toml(text, config.origin)
        name = lookup(self.config, "task", "name")
        if name and isinstance(name, str) and not is_harbor_name(name):
            message = f"the template's name {name!r} is not a Harbor name"
            raise refused("bad-name", config.origin, message, line_of(text, "task", "name"))
        self._org = name.partition("/")[0] if name and isinstance(name, str) else None
        self._around_name = [text]
        if self._org is not None:
            mark = os.urandom(16).hex()
            self._around_name = with_values(text, {("task", "name"): mark}).split(mark)

    def render(
        self, task_id: str, fields: dict[str, Any]
    ) -> tuple[Entries, dict[str, Any], list[Problem]]:
        """One row's entries, its parsed task.toml and its warnings."""
        name = "" if self._org is None else f"{self._org}/{to_text(task_id)}"
        if name and not is_harbor_name(name):
            raise refused("bad-name", "", f"{self._org}/<task_id> is not a Harbor name")
        values = self._values(fields)
        texts = {"task.toml": name.join(self._around_name)}
        warnings = []
        for path, (literals, keys) in self._texts.items():
            pieces = zip(literals, [*(values[key] for key in keys), ""], strict=True)
            texts[path] = "".join(literal + value for literal, value in pieces)
            for key in dict.fromkeys(keys if path.endswith(".sh") else ()):
                if _SHELL_SYNTAX.search(values[key]):
                    message = f"{key!r} goes raw into {path}, where the shell may read it as code"
                    warnings.append(Problem("value-in-shell", "", message))
        entries = dict(self._entries)
        for path, text in texts.items():
            try:
                entries[path] = entries[path]._replace(data=text.encode())
            except UnicodeEncodeError:
                message = f"a value for {path} holds half of a surrogate pair"
                raise refused("bad-row", "", message, help="mend the \\u escape") from None
        named = {"task": self.config["task"] | {"name": name}} if name else {}
        return entries, self.config | named, warnings

    def _values(self, fields: dict[str, Any]) -> dict[str, str]:
        """The text of each field that a placeholder names."""
        used = [(path, key) for path, text in self._texts.items() for key in text.keys]
        raise_any(
            [
                Problem("missing-field", "", f"the row lacks {key!r}, used in {self._source(path)}")
                for path, key in dict.fromkeys(used)
                if key not in fields
            ]
        )
        values = {
            key: fields[key] if isinstance(fields[key], str) else json.dumps(fields[key])
            for key in {key for _, key in used}
        }
        sizes = {key: len(value.encode(errors="surrogatepass")) for key, value in values.items()}
        if sum(sizes[key] for _, key in used) > MAX_RENDERED:
            raise too_large("", "what the row renders", MAX_RENDERED)
        return values

    def _source(self, path: str) -> str:
        return os.path.join(os.path.dirname(path), os.path.basename(self._entries[path].origin))

    def _add(self, path: str, entry: Entry) -> None:
        folder, name = os.path.split(path)
        rendered = rendered_name(name) if S_ISREG(entry.mode) else None
        if rendered and is_leftover(rendered):
            return
        path = os.path.join(folder, rendered or name)
        if path == "task_data.json":
            message = "a template's task data are its rows, so it cannot have this file"
            raise refused("bad-template", entry.origin, message, help="move it into the rows")
        if path in self._entries:
            message = f"{self._source(path)} and {name} would both become {path}"
            raise refused("path-clash", entry.origin, message)
        self._entries[path] = entry
        if rendered:
            self._texts[path] = _parse(_read_text(entry, MAX_DATA), entry.origin)


def _read_text(entry: Entry, limit: int) -> str:
    return decode(entry.read(limit), entry.origin).replace("\r\n", "\n").replace("\r", "\n")


def _parse(text: str, path: str) -> Text:
    literals, keys, done = [], [], 0
    while (start := text.find("{{", done)) >= 0:
        while text.startswith("{{{", start):  # A brace beside a placeholder is text.
            start += 1
        found = PLACEHOLDER.match(text, start)
        if not found:
            end = text.find("}}", start)
            message = (
                "{{ is never closed"
                if end < 0
                else f"{text[start : end + 2]:.60} is not a placeholder"
            )
            raise refused("bad-template", path, message, text.count("\n", 0, start) + 1)
        literals.append(text[done:start])
        keys.append(found[1])
        done = found.end()
    return Text([*literals, text[done:]], keys)
