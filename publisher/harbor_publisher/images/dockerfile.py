"""A parser that reads a Dockerfile as BuildKit does, in linear time and without recursion."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from ..base.reading import as_text

_DIRECTIVE = re.compile(r"\s*+#\s*+(syntax|escape|check)\s*+=(.+)", re.IGNORECASE)
_STRINGS = re.compile(r'\[(?:\s*+"(?:[^"\\]++|\\.)*+"\s*+,?)*+\s*+\]')
# Each closing quote is optional, so that an open one does not start a second scan.
_WORD = re.compile(r"""(?:\d*+<<-?\s*+)?(?:[^\s"'\\]++|\\.?|"(?:[^"\\]++|\\.)*+"?|'[^']*+'?)++""")
_HEREDOC = re.compile(r"\d*+<<(-?+)\s*+([^<]+)")
_QUOTING = re.compile(r"""\\(.)|["']""")
_FLAG = re.compile(r"""--(?:"[^"]*+"|'[^']*+'|\S)*+""")
_FLAGS = re.compile(rf"(?:{_FLAG.pattern}\s*+)*+")
_EXPANDED = re.compile(r"""[$"'\\`]""")


class Instruction(NamedTuple):
    name: str
    """The name, in capitals."""
    value: str
    """The rest, with continued lines joined, and without the text of heredocs."""
    line: int
    last_line: int = 0
    """The last line of its continued lines and heredocs."""


@lru_cache(maxsize=32)
def instructions(data: bytes) -> list[Instruction]:
    """List every instruction, including the ARGs before the first FROM."""
    lines = [line.rstrip("\r") for line in as_text(data).split("\n")]
    escape, heredocs = _escape(lines), _Heredocs(lines)
    found = []
    at = 0
    while at < len(lines):
        first = at
        if _is_skipped(lines[at]):
            at += 1
            continue
        text, last = _joined(lines, first, escape)
        if words := text.split(None, 1):
            name, value = words[0].upper(), "".join(words[1:]).strip()
            if _takes_heredocs(name, value):
                last = heredocs.last_line(value, last)
            found.append(Instruction(name, value, first + 1, last + 1))
        at = last + 1
    return found


def stages(data: bytes, target: str = "") -> list[list[Instruction]]:
    """List the instructions of each stage, starting with its FROM, up to the stage `target`."""
    found: list[list[Instruction]] = []
    for instruction in instructions(data):
        if instruction.name == "FROM":
            if found and found[-1][0].value.lower().split()[-2:] == ["as", target.lower()]:
                break
            found.append([])
        if found:
            found[-1].append(instruction)
    return found


def flags(instruction: Instruction) -> list[str]:
    """List the `--name=value` words that open an instruction."""
    return _split_flags(instruction.value)[0]


def arguments(instruction: Instruction) -> str:
    """Return what follows an instruction's flags."""
    return _split_flags(instruction.value)[1]


def without_onbuild(instruction: Instruction) -> Instruction:
    """Return the instruction that an ONBUILD adds to later builds, and any other unchanged."""
    if instruction.name != "ONBUILD" or not instruction.value:
        return instruction
    name, *rest = instruction.value.split(None, 1)
    return instruction._replace(name=name.upper(), value="".join(rest))


def operands(instruction: Instruction) -> list[str]:
    """List the sources and the destination of a COPY or ADD, as written, without heredocs."""
    rest = arguments(instruction)
    return json_form(rest) or [word for word in _WORD.findall(rest) if not _HEREDOC.fullmatch(word)]


def copy_sources(instruction: Instruction) -> list[str] | None:
    """List the paths and globs of the build context that a COPY or ADD names, as written.

    URLs, heredocs and `--from` sources are not in the context, so they are left out. The result
    is empty for any other instruction, and None if a variable or quoting hides the paths.
    """
    options, rest = _split_flags(instruction.value)
    if instruction.name not in ("COPY", "ADD") or any(o.startswith("--from=") for o in options):
        return []
    words = operands(instruction)
    if json_form(rest) is None and any(len(word.split()) > 1 for word in words):
        return None  # The builder splits a quoted space too.
    sources = words[:-1]
    if any(map(_EXPANDED.search, sources)):
        return None
    return [source for source in sources if "://" not in source and not source.startswith("git@")]


def _split_flags(value: str) -> tuple[list[str], str]:
    found = _FLAGS.match(value)
    assert found, "the pattern matches an empty text"
    return _FLAG.findall(found[0]), value[found.end() :]


def json_form(text: str) -> list[str] | None:
    """Return the words of arguments that are written as a JSON list."""
    if _STRINGS.fullmatch(text):
        with suppress(ValueError):
            return list(json.loads(text))
    return None


def _escape(lines: list[str]) -> str:
    """Return the character that continues a line. Directives count only at the very top."""
    for line in lines:
        if not (found := _DIRECTIVE.match(line)):
            break
        if found[1].lower() == "escape" and found[2].strip() == "`":
            return "`"
    return "\\"


def _is_skipped(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _joined(lines: list[str], first: int, escape: str) -> tuple[str, int]:
    """Return an instruction's text and its last line's index. Blank lines do not end it."""
    parts, last = [], first
    for at in range(first, len(lines)):
        if _is_skipped(lines[at]):
            continue
        line, last = lines[at].rstrip(" \t"), at
        if not line.endswith(escape) or line.endswith(escape * 2):
            parts.append(line)
            break
        parts.append(line[:-1])
    return "".join(parts), last


def _takes_heredocs(name: str, value: str) -> bool:
    if "<<" not in value:
        return False
    if name == "ONBUILD":
        inner, *rest = value.split(None, 1)
        name, value = inner.upper(), "".join(rest)
    return name in ("RUN", "COPY", "ADD") and json_form(_split_flags(value)[1]) is None


class _Heredocs:
    """Where heredocs end. One that never ends is plain text, as in older builders."""

    def __init__(self, lines: list[str]) -> None:
        # The key is the dash of `<<-`, which lets tabs stand before the closing word.
        self._lines = {"": lines, "-": [line.lstrip("\t") for line in lines]}
        self._last = {
            dash: {line: at for at, line in enumerate(texts)} for dash, texts in self._lines.items()
        }

    def last_line(self, value: str, last: int) -> int:
        """Return the index of the last heredoc's closing line. `value` ends at line `last`."""
        for word in _WORD.findall(value):
            if found := _HEREDOC.fullmatch(word):
                dash, closing = found[1], _QUOTING.sub(r"\1", found[2])
                if self._last[dash].get(closing, -1) > last:
                    last = self._lines[dash].index(closing, last + 1)
        return last
