"""Checks of test.sh and solve.sh, which are parsed and never run. In doubt, they are silent."""

import ast
import os
import posixpath
import re
import shutil
import subprocess
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache

from ..base.problems import Problem, os_errors
from ..base.reading import MIB
from ..images.dockerfile import without_heredocs
from ..model.entries import Entry
from ..model.layout import SCRIPT_PATH
from ..model.plan import Plan
from ..source.reader import Reads

_SHELL = re.compile(r"(?!#!)|#!\s*\S*(/|env\s+)(ba|da)?sh\b")
_SETS_E = re.compile(r"set\s+(-\w+\s+)*(-[a-zA-Z]*e|-o\s+errexit)|#!\S+\s+-[a-z]*e")
_UNSURE_OF_E = re.compile(r"\btrap\b|\bset\s+(\S+\s+)*\+|reward\.(txt|json)|^\s*(source|\.)\s")
_TESTS_STATUS = re.compile(r"""if\s+(\[\[?|test)\s+"?\$\?"?\s+(-eq|-ne|==?|!=)\s+"?0\b""")
_NOT_PLAIN = re.compile(r"\||&&|&$|^[\s!})]|^(fi|done|esac|then|else|do|echo|EOF)\b")
_NEWER_PYTHON = re.compile(
    r"f-string|must be parenthesized|\br?tr?[\"']|(def|class)\s+\w+\[|^\s*(type|lazy)\s",
    re.MULTILINE,
)
_RUNS = re.compile(r"(?:^|[\s/;&|(])(?:python3?(?:\.\d+)?|pytest|bash|sh|uv run)\s([^;&|<>]*)")


def line_ends(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for path in filter(SCRIPT_PATH.fullmatch, plan.authored):
        entry = plan.entries[path]
        before, found, _ = entry.head(MIB).partition(b"\r\n")
        if found:
            effect = "writes no reward" if path.endswith("test.sh") else "scores 0 with no error"
            message = f"the script has CRLF line ends, so it breaks and the trial {effect}"
            yield Problem("crlf-script", entry.origin, message, before.count(b"\n") + 1)


def shell_syntax(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for path, entry, text in _scripts(plan):
        if (fault := _bash_error(text)) and not _blamed_on_a_value(plan, path):
            yield Problem(
                "script-syntax", entry.origin, f"bash cannot parse it: {fault[1]}", fault[0]
            )


def exit_before_reward(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for path, entry, text in _scripts(plan):
        exits, previous = False, ""
        for number, line in _lines(text) if path.endswith("test.sh") else ():
            if exits and _TESTS_STATUS.match(line) and not _NOT_PLAIN.search(previous):
                message = "`set -e` ends the script before this line, so a failure gets no reward"
                yield Problem("exit-before-reward", entry.origin, message, number)
            if _UNSURE_OF_E.search(line):
                break
            exits, previous = exits or bool(_SETS_E.match(line)), line


def files_that_are_run(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for path, entry, text in _scripts(plan):
        step = path.rpartition("/")[0].rpartition("/")[0]
        for number, word in _run_words(text):
            found = word.removeprefix("/")
            target = plan.authored.get(posixpath.join(step, found)) or plan.authored.get(found)
            if target and word.startswith("/tests/") and word.endswith(".py"):
                yield from () if _blamed_on_a_value(plan, found) else _python_syntax(target)
            elif path.endswith("test.sh") and _only_in_solution(plan, word, text):
                message = f"it runs {word}, which only solution/ has, so only the oracle can pass"
                yield Problem("test-in-solution", entry.origin, message, number)


def _blamed_on_a_value(plan: Plan, path: str) -> bool:
    return any(p.code.startswith("value-") and f" {path}," in p.message for p in plan.problems)


def _only_in_solution(plan: Plan, word: str, script: str) -> bool:
    name = posixpath.basename(word)
    holders = {path.split("/")[0] for path in plan.authored if path.endswith(f"/{name}")}
    if holders != {"solution"} or script.count(name) > 1:
        return False
    if not word.startswith(("/tests/", "/solution/")) and not re.search("^test_|_test\\.", name):
        return False
    # The agent may be asked to write it, or the image may make it.
    others = [e for p, e in plan.authored.items() if p.endswith(("instruction.md", "Dockerfile"))]
    return not any(os.fsencode(name) in entry.head(MIB) for entry in others)


def _python_syntax(entry: Entry) -> Iterator[Problem]:
    if entry.size <= MIB and (fault := _python_error(entry.head(2 * MIB))):
        yield Problem(
            "script-syntax", entry.origin, f"Python cannot parse it: {fault[1]}", fault[0]
        )


@lru_cache(maxsize=64)
def _python_error(code: bytes) -> tuple[int, str] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(code, "", "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    except SyntaxError as error:
        # The image's Python may be newer than this one, and know more syntax.
        if not _NEWER_PYTHON.search(f"{error.msg}\n{error.text}"):
            return error.lineno or 1, error.msg
    except (ValueError, RecursionError, MemoryError):
        pass
    return None


@lru_cache(maxsize=64)
def _bash_error(text: str) -> tuple[int, str] | None:
    if not (bash := _bash()):
        return None
    done = _run([bash, "-O", "extglob", "-n"], text)
    found = re.findall(r"line (\d+): (?!warning|`)(.*)", done.stderr.decode(errors="replace"))
    if not done.returncode or not found:
        return None
    line = min(int(found[0][0]), text.rstrip().count("\n") + 1)
    # What follows an `exit` or `exec` may be data, which bash never reads.
    if any(
        re.match(r"exit\b|exec\s+[^\d<>&]|alias\s", before)
        for before in text.split("\n")[: line - 1]
    ):
        return None
    return line, found[0][1]


@cache
def _bash() -> str | None:
    """Not the bash 3 of macOS, which refuses what a container's would run."""
    if bash := shutil.which("bash"):
        return None if _run([bash, "-c", "((BASH_VERSINFO >= 4))"]).returncode else bash
    return None


def _run(command: list[str], text: str = "") -> subprocess.CompletedProcess[bytes]:
    with os_errors("write-failed", command[0]):
        return subprocess.run(
            command, input=text.encode(), capture_output=True, env={}, check=False
        )


def _scripts(plan: Plan) -> Iterator[tuple[str, Entry, str]]:
    """The author's shell scripts. One with CRLF has a warning of its own."""
    for path in filter(SCRIPT_PATH.fullmatch, plan.authored):
        data = plan.entries[path].head(MIB)
        text = data.decode(errors="replace")
        if len(data) < MIB and _SHELL.match(text) and "\r\n" not in text and "\0" not in text:
            yield path, plan.entries[path], text


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Continued lines as one, without blank lines, comments and heredocs, but with the #! line."""
    number = 1
    for line in re.split(r"(?<!\\)\n", without_heredocs(text)):
        if line.strip() and (not line.lstrip().startswith("#") or (number, line[:2]) == (1, "#!")):
            yield number, line.replace("\\\n", " ").rstrip()
        number += line.count("\n") + 1


def _run_words(text: str) -> Iterator[tuple[int, str]]:
    """The files that the script hands to Python, pytest or a shell."""
    for number, line in _lines(text):
        for arguments in () if re.match(r"\s*(echo|printf)\b", line) else _RUNS.findall(line):
            words = [word.strip("\"'").partition("::")[0] for word in arguments.split()]
            files = [word for word in words if word.endswith((".py", ".sh")) and word[0] != "-"]
            # What follows a script is its arguments, but pytest runs all that it is given.
            yield from ((number, word) for word in (files if "pytest" in line else files[:1]))
