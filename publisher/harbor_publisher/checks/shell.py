"""What a script runs, as its syntax tree shows it. What is in doubt is left out."""

import posixpath
import re
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from ..base.reading import as_text
from ..base.shell import command_nodes, parse

if TYPE_CHECKING:
    from tree_sitter import Node

_UNKNOWN = "\0"
"""The stand-in for the part of a word that the shell works out when it runs."""
_PYTHON = re.compile(r"python(3(\.\d+)?)?")
_WRAPPERS = {"env", "exec", "nice", "poetry", "sudo", "time", "timeout", "uv", "uvx", "xvfb-run"}
_WRAPPER_OPTIONS = {"--with", "-w", "--from", "--python", "-p"}
"""Each of these takes a value that may look like a program."""
_PYTHON_SWITCH = re.compile(r"-[bBEIOPqsSu]+")
_SHELL_SWITCH = re.compile(r"-[eluvx]+")
_PYTEST_SWITCH = re.compile(r"-[lqsvx]+|-r\w+|--(verbose|quiet|exitfirst|no-header)|--[\w-]+=.*")
_NEVER_FAILS = {"echo", "printf", "true", ":", "set"}
_MAY_UNDO_ERREXIT = {"trap", "source", ".", "eval", "shopt"}


class Run(NamedTuple):
    """A script runs this file."""

    line: int
    file: str
    by: str
    """One of "python", "pytest" and "shell"."""


class Script(NamedTuple):
    runs: list[Run]
    unreached_test: int | None
    """The line of an `if` on `$?`, which `set -e` lets the script reach only after a success."""


@lru_cache(maxsize=64)
def read_script(text: str) -> Script:
    if not (root := parse(text.encode())):
        return Script([], None)
    runs = [
        Run(_line(command), file, by)
        for command in command_nodes(root)
        for by, file in _files_run(_words(command))
        if _UNKNOWN not in file
    ]
    return Script(runs, _unreached_test(root, text.partition("\n")[0]))


def _text(node: "Node") -> str:
    return as_text(node.text or b"")


def _line(node: "Node") -> int:
    return node.start_point[0] + 1


def _words(command: "Node") -> list[str]:
    name = command.child_by_field_name("name")
    words = [*(name.children if name else ()), *command.children_by_field_name("argument")]
    return [
        "".join(map(_literal, word.children if word.type == "concatenation" else [word]))
        for word in words
    ] or [_UNKNOWN]


def _literal(node: "Node") -> str:
    text = _text(node)
    if node.type == "raw_string":
        return text[1:-1]
    if node.type == "string" and not re.search(r"[$`\\]", text):
        return text[1:-1]
    if node.type in ("word", "number") and not re.search(r"[\\*?[{~]", text):
        return text
    return _UNKNOWN


def _files_run(words: list[str]) -> list[tuple[str, str]]:
    """List the files that one command runs, each with the program that runs it."""
    if posixpath.basename(words[0]) in _WRAPPERS:
        words = _unwrapped(words)
    if not words:
        return []
    program, arguments = posixpath.basename(words[0]), words[1:]
    if program == "pytest":
        return _pytest_files(arguments)
    if _PYTHON.fullmatch(program):
        arguments = _without_switches(arguments, _PYTHON_SWITCH)
        if arguments[:2] == ["-m", "pytest"]:
            return _pytest_files(arguments[2:])
        return [("python", file) for file in arguments[:1] if not file.startswith("-")]
    if program in ("bash", "sh"):
        arguments = _without_switches(arguments, _SHELL_SWITCH)
        return [("shell", file) for file in arguments[:1] if not file.startswith("-")]
    return [("shell", words[0])] if "/" in words[0] else []


def _unwrapped(words: list[str]) -> list[str]:
    """Return the command that `timeout`, `uv run` or the like starts, if that one runs files."""
    for at in range(1, len(words)):
        word, before = words[at], words[at - 1]
        program = posixpath.basename(word)
        if before in _WRAPPER_OPTIONS:
            continue
        if program in ("pytest", "bash", "sh") or _PYTHON.fullmatch(program):
            return words[at:]
        if before == "run" and word.endswith(".py"):
            return ["python", *words[at:]]
        is_setting = word.startswith("-") or "=" in word or word[:1].isdigit()
        if not (is_setting or word in _WRAPPERS or word == "run" or before.startswith("-")):
            break  # Another program, whose arguments may be anything.
    return []


def _without_switches(arguments: list[str], switch: re.Pattern[str]) -> list[str]:
    first = next((at for at, word in enumerate(arguments) if not switch.fullmatch(word)), None)
    return [] if first is None else arguments[first:]


def _pytest_files(arguments: list[str]) -> list[tuple[str, str]]:
    """List pytest's files. A word after an option may be its value, as in `--ignore broken.py`."""
    files = [
        word.partition("::")[0]
        for before, word in pairwise(["", *arguments])
        if not word.startswith("-")
        and (not before.startswith(("-", _UNKNOWN)) or _PYTEST_SWITCH.fullmatch(before))
    ]
    return [("pytest", file) for file in files if file.endswith(".py")]


def _unreached_test(root: "Node", first_line: str) -> int | None:
    """Only statements at the top count: a subshell or a function has a `set -e` of its own."""
    exits = first_line.startswith("#!") and _sets_errexit(first_line[2:].split()[1:2])
    may_fail = False
    for statement in root.children:
        if statement.type in ("comment", ";"):
            continue
        if exits and may_fail and _tests_status(statement):
            return _line(statement)
        if _may_ensure_a_reward(statement):
            return None
        words = _plain_command(statement)
        may_fail = bool(words) and words[0] not in _NEVER_FAILS
        if words[:1] == ["set"]:
            exits = exits or _sets_errexit(words[1:])
    return None


def _sets_errexit(arguments: list[str]) -> bool:
    for before, word in pairwise(["", *arguments]):
        if before.startswith("-") and before.endswith("o"):
            if word == "errexit":
                return True
        elif not re.fullmatch("-[A-Za-z]+", word):
            return False  # The rest are the script's arguments.
        elif "e" in word:
            return True
    return False


def _may_ensure_a_reward(statement: "Node") -> bool:
    """Tell whether a statement may write a reward beforehand, or change what a failure does."""
    if re.search(r"reward\.(txt|json)", _text(statement)):
        return True
    for name, *arguments in map(_words, command_nodes(statement)):
        if name in _MAY_UNDO_ERREXIT:
            return True
        if name == "set" and any(word.startswith(("+", _UNKNOWN)) for word in arguments):
            return True
    return False


def _plain_command(statement: "Node") -> list[str]:
    """Return the words of a statement that is one command, with no `|`, `&&`, `||` or `!`."""
    if statement.type == "redirected_statement":
        # The parser puts what follows a heredoc's opening on its line inside the redirection.
        inner = {part.type for child in statement.children[1:] for part in child.children}
        if inner & {"pipeline", "&&", "||"}:
            return []
        statement = statement.children[0]
    return _words(statement) if statement.type == "command" else []


def _tests_status(statement: "Node") -> bool:
    """Tell whether a statement is an `if` that starts by comparing `$?` with 0."""
    if statement.type == "redirected_statement":
        statement = statement.children[0]
    if statement.type != "if_statement":
        return False
    words = [word.strip('"') for word in _text(statement.children[1]).split()[:4]]
    return (
        len(words) == 4
        and words[0] in ("[", "[[", "test")
        and words[1] == "$?"
        and words[2] in ("-eq", "-ne", "=", "==", "!=")
        and words[3] == "0"
    )
