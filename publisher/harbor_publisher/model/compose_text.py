"""The syntax of the files that Docker Compose reads: YAML, files of variables, and `${NAME}`."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from ..base.reading import MAX_NESTING

UNKNOWN = "\0"
"""Text that only the machine which plays the task can give."""

_TOKEN = re.compile(r"\$\$|\$(\{?+)([A-Za-z_]\w*+)(:?[-+?])?|\}|[^$}]++|\$", re.ASCII)
_ASSIGNMENT = re.compile(
    r"""\#.*+ | (?:export[ \t]++)?([\w.\[\]-]++)[ \t]*+
    (?:[=:][ \t]*+(?: '((?:\\.|[^'\\])*+)' | "((?:\\(?s:.)|[^"\\])*+)" | (.*+) ))?""",
    re.VERBOSE,
)
_NULLS = ("", "~", "null", "Null", "NULL")
_LONGEST_VALUE = 4096


class Text(str):
    """A value of a compose file, with its variables filled in."""

    path: str
    line: int
    written: str
    variables: list[str]
    """The names in `written`."""


class Table(dict[str, Any]):
    """A mapping of a compose file."""

    replaces: frozenset[str] = frozenset()
    """The keys with `!reset` or `!override`, which are not merged with an earlier file's."""

    def over(self, lower: "Table") -> "Table":
        """Merge this table into an earlier one."""
        merged = Table({key: lower[key] for key in lower if key not in self.replaces})
        merged.replaces = self.replaces | lower.replaces
        for key, value in self.items():
            if isinstance(value, Table) and isinstance(merged.get(key), Table):
                merged[key] = value.over(merged[key])
            elif value is not None or key not in merged:
                merged[key] = value
        return merged


class Unparsable(Exception):
    """A fault in a file's YAML. The arguments are its cause and its line."""


def filled(written: str, values: Mapping[str, str], path: str, line: int) -> Text:
    """Fill in the variables. One that `values` lacks gives its default, or else UNKNOWN."""
    texts: list[list[str]] = [[]]  # The whole text, and then the argument of each open `${`.
    openings, names = [], []
    for found in _TOKEN.finditer(written):
        brace, name, operator = found.groups("")
        if name:
            names.append(name)
        if brace:
            openings.append((name, operator))
            texts.append([])
        elif name:
            texts[-1].append(_substitute(values.get(name), "", "") + operator)
        elif found[0] == "}" and openings:
            (name, operator), argument = openings.pop(), "".join(texts.pop())
            texts[-1].append(_substitute(values.get(name), operator, argument))
        else:
            texts[-1].append("$" if found[0] == "$$" else found[0])
    text = Text(UNKNOWN if openings else "".join(texts[0]))
    text.path, text.line, text.written, text.variables = path, line, written, names
    return text


def _substitute(value: str | None, operator: str, argument: str) -> str:
    is_set = value is not None and (bool(value.strip(UNKNOWN)) or not operator.startswith(":"))
    if operator.endswith("+"):
        return argument if is_set else ""
    if operator.endswith("-") and not is_set:
        return argument
    return UNKNOWN if value is None or len(value) > _LONGEST_VALUE else value


def assignments(text: str) -> Iterator[tuple[str, str, int]]:
    """Yield each name of a file of variables, with its line and a value that is to be filled in."""
    line, counted = 1, 0
    for found in _ASSIGNMENT.finditer(text):
        name, single_quoted, double_quoted, plain = found.groups()
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        if single_quoted is not None:
            yield name, single_quoted.replace("$", "$$"), line
        elif double_quoted is not None:
            yield name, double_quoted, line
        elif plain is not None:
            yield name, plain.partition(" #")[0].strip(), line
        elif name:
            yield name, f"${{{name}}}", line


def documents(text: str, fill: Callable[[str, int], Text]) -> list[Any]:
    """Parse YAML into tables, lists, None and texts. `fill` makes a value's text, at a line."""
    events = iter(_events(text))
    anchors: dict[str, Any] = {}

    def node(event: Any, is_key: bool = False) -> Any:
        kind, line = type(event).__name__, event.start_mark.line + 1
        if kind == "AliasEvent":
            if event.anchor not in anchors:
                raise Unparsable(f"the anchor {event.anchor:.60} is not defined", line)
            return anchors[event.anchor]
        value: Any = None
        if kind == "SequenceStartEvent":
            value = [node(item) for item in inner()]
        elif kind == "MappingStartEvent":
            value = table()
        elif is_key:
            value = fill(event.value.replace("$", "$$"), line)
        elif not (event.implicit[0] and event.value in _NULLS):
            value = fill(event.value, line)
        anchors[event.anchor] = value
        return value

    def inner() -> Iterator[Any]:
        while not type(event := next(events)).__name__.endswith("EndEvent"):
            yield event

    def table() -> Table:
        own, inherited, tagged = Table(), Table(), set[str]()
        for start in inner():
            key, event = node(start, is_key=True), next(events)
            value, tag = node(event), getattr(event, "tag", None)
            if not isinstance(key, Text):
                raise Unparsable("a key is no text", start.start_mark.line + 1)
            if tag in ("!reset", "!override"):
                tagged.add(key)
            if key == "<<":
                for other in reversed(value if isinstance(value, list) else [value]):
                    if isinstance(other, Table):
                        inherited.update(other)
                        tagged |= other.replaces
            elif tag != "!reset":
                own[key] = value
        inherited.update(own)
        inherited.replaces = frozenset(tagged)
        return inherited

    starts = (event for event in events if type(event).__name__ == "DocumentStartEvent")
    return [node(next(events)) for _ in starts]


@lru_cache(maxsize=8)
def _events(text: str) -> list[Any]:
    """Parse with libyaml. Compose's parser is a port of it, and PyYAML's own refuses a tab."""
    import yaml

    events, depth = [], 0
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            events.append(event)
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise Unparsable("it is nested too deeply", event.start_mark.line + 1)
    except yaml.MarkedYAMLError as error:
        raise Unparsable(error.problem, error.problem_mark.line + 1) from None
    except yaml.YAMLError:
        raise Unparsable("it holds a character that YAML does not allow", 1) from None
    return events
