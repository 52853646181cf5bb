"""This module parses shell scripts, and says how the shell reads a place in one."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MOST_PARSED = 16_384
"""The parser takes quadratic time on some texts, so a script of more bytes is not parsed."""

_SHEBANG = re.compile(r"#!\s*\S*(/|env\s+)(ba|da)?sh\b")


class Context(Enum):
    COMMAND = auto()
    """The text is a command's name."""
    ARGUMENT = auto()
    WORD = auto()
    """The text is unquoted, and must be one word, as in an assignment or a test."""
    QUOTED = auto()
    HEREDOC = auto()
    COMMENT = auto()
    UNKNOWN = auto()


_CONTEXT_OF_NODE = {
    "command_name": Context.COMMAND,
    "command": Context.ARGUMENT,
    "variable_assignment": Context.WORD,
    "test_command": Context.WORD,
    "file_redirect": Context.WORD,
    "string": Context.QUOTED,
    "raw_string": Context.QUOTED,
    "ansi_c_string": Context.QUOTED,
    "heredoc_body": Context.HEREDOC,
    "comment": Context.COMMENT,
    "arithmetic_expansion": Context.ARGUMENT,
}


def is_shell_script(text: str) -> bool:
    """Tell whether the text starts with a #! line that names a shell."""
    return bool(_SHEBANG.match(text))


def parse(script: bytes) -> "Node | None":
    """Return the syntax tree, or None if the script is too long or the parser fails on it."""
    if len(script) > MOST_PARSED:
        return None
    root = _parser().parse(script).root_node
    return None if root.has_error else root


def contexts(script: bytes, offsets: Iterable[int]) -> list[Context]:
    """Say how the shell reads the byte at each offset."""
    root = parse(script)
    return [_context(root, offset) if root else Context.UNKNOWN for offset in offsets]


def _context(root: "Node", offset: int) -> Context:
    node = root.descendant_for_byte_range(offset, offset + 1)
    while node and node.type not in _CONTEXT_OF_NODE:
        node = node.parent
    return _CONTEXT_OF_NODE[node.type] if node else Context.ARGUMENT


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))
