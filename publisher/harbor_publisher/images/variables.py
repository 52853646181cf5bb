"""Quotes and variables in a word of a Dockerfile, as the builder resolves them."""

import re
from collections.abc import Iterator, Mapping

from ..model import compose_text

UNKNOWN = compose_text.UNKNOWN
"""The stand-in for text that only the build knows, such as the value of TARGETARCH."""

_TOKEN = re.compile(r"\$\{\w*+(?::?[-+?])?|\$\w++|\\.|.", re.DOTALL)
_OPENING = re.compile(r"\$\{(\w*+)(.*)")
_LONGEST = 1000


def expand(word: str, values: Mapping[str, str], unset: str | None = None) -> str:
    """Expand `word`. A variable that `values` lacks has the value `unset`."""
    tokens = iter(_TOKEN.findall(word))
    texts = [""]  # The whole word, and then the argument of each `${` that is still open.
    openings: list[str] = []
    in_double_quotes = False
    for token in tokens:
        if token.startswith("${"):
            openings.append(token)
            texts.append("")
        elif token == "}" and openings:
            argument = texts.pop()
            opening = _OPENING.fullmatch(openings.pop())
            assert opening
            texts[-1] += _substitute(values.get(opening[1], unset), opening[2], argument)
        elif token == '"':
            in_double_quotes = not in_double_quotes
        elif token == "'" and not in_double_quotes:
            texts[-1] += "".join(_up_to_quote(tokens))
        elif token.startswith("$") and token != "$":
            value = values.get(token[1:], unset)
            texts[-1] += value or ""
        else:
            texts[-1] += token[-1]
        texts[-1] = texts[-1][:_LONGEST]
    return UNKNOWN if openings else texts[0]


def may_equal(expanded: str, text: str) -> bool:
    """Return whether some values of its unknown parts would make `expanded` equal `text`."""
    first, *rest = expanded.split(UNKNOWN)
    if not rest:
        return first == text
    if not text.startswith(first):
        return False
    at = len(first)
    for part in rest[:-1]:
        if (found := text.find(part, at)) < 0:
            return False
        at = found + len(part)
    return text[at:].endswith(rest[-1])


def _substitute(value: str | None, operator: str, argument: str) -> str:
    """Give the value of `${NAME<operator><argument>}`."""
    if not operator:  # An argument is then a pattern, as in `${NAME%.*}`.
        return UNKNOWN if argument else value or ""
    if operator.endswith("?"):
        return value or ""
    if value and not value.strip(UNKNOWN):
        return UNKNOWN
    is_set = bool(value) if operator.startswith(":") else value is not None
    if operator.endswith("+"):
        return argument if is_set else ""
    return (value or "") if is_set else argument


def _up_to_quote(tokens: Iterator[str]) -> Iterator[str]:
    for token in tokens:
        if token == "'":
            return
        yield token
