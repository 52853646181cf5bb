"""Values that a shell script or a Dockerfile would read as something else."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from ..base.problems import Problem
from ..base.shell import Context, Place, places
from .template import Slot, Text

IN_A_FILE = "put the value in a file of its own, such as value.template.txt, and read that file"

_WORD = r"[\w@%+=:,./\x80-\U0010ffff-]*"
# Quoted text is often a program for `sh -c` or `python`, so no kind of quote is safe in it.
_NO_QUOTES = r"""[^$`'"\\\n]*"""
_NOT_EXPANDED = r"([^$`\\]|\\[^$`\\\n])*"
_JSON_WORD = rf'{_WORD}|"([^$`\\]|\\["\\])*"'
_ANYTHING = r"(?s:.*)"

_SAFE = {
    # Each context has a pattern for a raw value, one for `| json` and one for `| shell`.
    Context.COMMAND: (_WORD, _JSON_WORD, _ANYTHING),
    Context.ARGUMENT: (_WORD, _JSON_WORD, _ANYTHING),
    Context.ASSIGNMENT: (_WORD, _JSON_WORD, _ANYTHING),
    Context.WORD: (_WORD, _JSON_WORD, _ANYTHING),
    Context.SINGLE_QUOTED: (_NO_QUOTES, "[^']*", "[^']*"),
    Context.DOUBLE_QUOTED: (_NO_QUOTES, r'[^$`"\\]*', "[^']*"),
    Context.HEREDOC: (_NO_QUOTES, _NOT_EXPANDED, _NOT_EXPANDED),
    Context.QUOTED_HEREDOC: (_NO_QUOTES, _ANYTHING, _ANYTHING),
    Context.COMMENT: (".*", ".*", ".*"),
    Context.UNKNOWN: (_WORD, _ANYTHING, _ANYTHING),
}
_FILTERS = ("", "json", "shell")
_HEREDOCS = (Context.HEREDOC, Context.QUOTED_HEREDOC)
_WORDS = (Context.COMMAND, Context.ARGUMENT, Context.WORD)
_EXEC_FORM = re.compile(r"\s*(RUN|CMD|ENTRYPOINT|SHELL|COPY|ADD|HEALTHCHECK.*CMD)( +--\S+)* +\[")


def changed_in_shell(
    path: str, text: Text, values: Mapping[Slot, str], is_dockerfile: bool
) -> Iterator[Problem]:
    for index, place in enumerate(_places(tuple(text.literals))):
        slot, is_alone = text.slots[index], text.is_whole_line(index)
        value, in_heredoc = values[slot], place.context in _HEREDOCS
        advice = f"write {{{{ {slot.key} | shell }}}}, outside any quotes"
        if not slot.filter and is_alone and place.context is Context.COMMAND:
            if value.partition("\n")[0].endswith("\r"):  # The value is meant to be code.
                message = f"{slot.key!r} brings CRLF line ends into {path}, which then breaks"
                yield Problem("crlf-script", "", message, help="take the \\r out of the value")
            continue
        if in_heredoc:
            is_safe = _is_safe_in_heredoc(slot, value, place, is_alone)
            advice = (
                f"write {{{{ {slot.key} }}}} alone in a heredoc that starts with <<'EOF',"
                f" or set a variable to {{{{ {slot.key} | shell }}}} above the heredoc"
            )
        elif is_dockerfile and _is_in_exec_form(text, index):
            is_safe = slot.filter == "json" or bool(re.fullmatch(_NO_QUOTES, value))
            advice = f"write {{{{ {slot.key} | json }}}}, outside any quotes"
        elif is_dockerfile and "\n" in value:  # No quote keeps a line end in an instruction.
            is_safe, advice = False, IN_A_FILE
        elif not value and place.context in _WORDS:  # The word must not vanish.
            is_safe = bool(
                text.literals[index][-1:].strip() or text.literals[index + 1][:1].strip()
            )
        else:
            is_safe = _is_safe(slot, value, place)
        if not is_safe:
            how = f"with `| {slot.filter}`" if slot.filter else "raw"
            message = f"{slot.key!r} goes {how} into {path}, where it may be read as other text"
            yield Problem("value-in-shell", "", message, help=advice)


def _is_safe(slot: Slot, value: str, place: Place) -> bool:
    return bool(re.fullmatch(_SAFE[place.context][_FILTERS.index(slot.filter)], value))


def _is_safe_in_heredoc(slot: Slot, value: str, place: Place, is_alone: bool) -> bool:
    lines = value.split("\n")
    if place.delimiter in lines or (place.strips_tabs and any(x.startswith("\t") for x in lines)):
        return False
    if is_alone and slot.filter == "shell" and value.startswith("'"):
        return False  # Its quotes would become text.
    # With a quote in the heredoc, the line may be inside a string of some program.
    is_text = place.context is Context.QUOTED_HEREDOC and is_alone and not place.has_quotes
    return is_text or _is_safe(slot, value, place)


def _is_in_exec_form(text: Text, index: int) -> bool:
    """Tell whether a placeholder is in a Dockerfile's instruction that is written as JSON."""
    before = "x".join(text.literals[: index + 1]).replace("\\\n", " ")
    return bool(_EXEC_FORM.match(before.rpartition("\n")[2]))


@lru_cache(maxsize=64)
def _places(literals: tuple[str, ...]) -> list[Place]:
    """Say where in the script each placeholder stands."""
    offsets, length = [], 0
    for literal in literals[:-1]:
        offsets.append(length + len(literal.encode()))
        length = offsets[-1] + len("x")
    return places("x".join(literals).encode(), offsets)
