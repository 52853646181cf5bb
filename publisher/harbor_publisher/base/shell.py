"""The syntax of shell scripts, and how the shell reads a place in one."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MOST_PARSED = 16_384
"""The parser takes quadratic time on some texts, so a script of more bytes is not parsed."""

_SHEBANG = re.compile(r"#!\s*\S*(/|env\s+)(ba|da)?sh\b")


class Context(Enum):
    COMMAND = auto()
    """The text is a command's name."""
    ARGUMENT = auto()
    ASSIGNMENT = auto()
    WORD = auto()
    """The text is unquoted, and must be exactly one word, as in a test."""
    SINGLE_QUOTED = auto()
    DOUBLE_QUOTED = auto()
    HEREDOC = auto()
    QUOTED_HEREDOC = auto()
    """The heredoc's delimiter is quoted, so the shell expands nothing in it."""
    COMMENT = auto()
    UNKNOWN = auto()


class Place(NamedTuple):
    """How the shell reads a place. All but the context are about its heredoc."""

    context: Context
    delimiter: str = ""
    strips_tabs: bool = False
    has_quotes: bool = False


_CONTEXT_OF_NODE = {
    "command_name": Context.COMMAND,
    "command": Context.ARGUMENT,
    "variable_assignment": Context.ASSIGNMENT,
    "test_command": Context.WORD,
    "file_redirect": Context.WORD,
    "string": Context.DOUBLE_QUOTED,
    "raw_string": Context.SINGLE_QUOTED,
    "ansi_c_string": Context.DOUBLE_QUOTED,
    "heredoc_body": Context.HEREDOC,
    "comment": Context.COMMENT,
    "arithmetic_expansion": Context.DOUBLE_QUOTED,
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


def command_nodes(top: "Node") -> Iterator["Node"]:
    """Yield the simple commands at any depth, in the order of the text."""
    nodes = [top]
    while nodes:
        node = nodes.pop()
        if node.type == "command":
            yield node
        nodes += reversed(node.named_children)


def commands(script: str) -> Iterator[list[str]]:
    """Yield the words of each simple command as they are written, if the script parses.

    A subshell is put between `pushd .` and `popd`, since a `cd` in it ends with it.
    """
    root = parse(script.encode())
    nodes: list[Node | None] = [root] if root else []
    while nodes:
        if (node := nodes.pop()) is None:
            yield ["popd"]
            continue
        if node.type == "subshell":
            yield ["pushd", "."]
            nodes.append(None)
        elif node.type == "command":
            words = node.children_by_field_name("name") + node.children_by_field_name("argument")
            yield [(word.text or b"").decode() for word in words]
        nodes += reversed(node.named_children)


def places(script: bytes, offsets: Iterable[int]) -> list[Place]:
    """Say how the shell reads the byte at each offset."""
    root = parse(script)
    return [_place(root, offset) if root else Place(Context.UNKNOWN) for offset in offsets]


def _place(root: "Node", offset: int) -> Place:
    node = root.descendant_for_byte_range(offset, offset + 1)
    while node and node.type not in _CONTEXT_OF_NODE:
        node = node.parent
    if node and node.parent and node.type == "heredoc_body":
        return _in_heredoc(node.parent)
    return Place(_CONTEXT_OF_NODE[node.type] if node else Context.ARGUMENT)


def _in_heredoc(redirect: "Node") -> Place:
    parts = {child.type: (child.text or b"").decode() for child in redirect.children}
    start, body = parts.get("heredoc_start", ""), parts["heredoc_body"]
    delimiter = re.sub(r"""['"\\]""", "", start)
    context = Context.HEREDOC if delimiter == start else Context.QUOTED_HEREDOC
    return Place(context, delimiter, "<<-" in parts, "'" in body or '"' in body)


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))
