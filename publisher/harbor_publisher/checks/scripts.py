"""Checks that parse test.sh and solve.sh, and never run them. In doubt, they are silent."""

import ast
import re
import shutil
import subprocess
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache

from ..base.problems import Problem, os_errors
from ..base.reading import MIB, as_text
from ..base.shell import Context, is_shell_script, places
from ..model.entries import Entry, is_file
from ..model.layout import is_script
from ..model.plan import Plan
from ..source.reader import Reads
from .shell import read_script

_OTHER_PYTHON = re.compile(
    r"Missing parentheses|f-string|must be parenthesized|"
    r"\br?tr?[\"']|(def|class)\s+\w+\[|^\s*(type|lazy)\s",
    re.MULTILINE,
)


def line_ends(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """A template is read with LF line ends, so only a value can bring others into its script."""
    for path, entry in _script_files(plan):
        if path not in plan.rendered and (line := _crlf_line(entry.head(MIB))):
            effect = "writes no reward" if path.endswith("test.sh") else "scores 0 with no error"
            message = f"the script has CRLF line ends, so it breaks and the trial {effect}"
            yield Problem("crlf-script", entry.origin, message, line)


def _crlf_line(script: bytes) -> int | None:
    """Find the first CRLF that ends code. One in a heredoc, as in a patch, is only data."""
    if script.partition(b"\n")[0].endswith(b"\r"):
        return 1
    offsets = [found.start() for found in re.finditer(b"\r\n", script)]
    if not offsets:
        return None
    # The parser takes a CR for white space, where the shell takes it for part of a word.
    for offset, place in zip(offsets, places(script.replace(b"\r", b"x"), offsets), strict=True):
        if place.context in (Context.COMMAND, Context.ARGUMENT, Context.ASSIGNMENT, Context.WORD):
            return script.count(b"\n", 0, offset) + 1
    return None


def shell_syntax(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for _, entry, text in _shell_scripts(plan):
        if fault := _bash_error(text):
            yield Problem(
                "script-syntax", entry.origin, f"bash cannot parse it: {fault[1]}", fault[0]
            )


def exit_before_reward(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for _, entry, text in parsable_tests(plan):
        if line := read_script(text).unreached_test:
            message = "`set -e` ends the script before this line, so a failure gets no reward"
            yield Problem("exit-before-reward", entry.origin, message, line)


def python_syntax(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """Check the files under /tests that a test.sh runs with Python or pytest."""
    files = set()
    for path, _, text in parsable_tests(plan):
        for run in read_script(text).runs:
            if run.by != "shell" and run.file.startswith("/tests/") and run.file.endswith(".py"):
                # A step's tests are uploaded over the task's.
                of_step = path.removesuffix("tests/test.sh") + run.file[1:]
                files.add(of_step if of_step in plan.authored else run.file[1:])
    for file in sorted(files & plan.authored.keys()):
        yield from _python_syntax(plan.entries[file])


def parsable_tests(plan: Plan) -> Iterator[tuple[str, Entry, str]]:
    """Yield each test.sh in which bash finds no syntax error."""
    for path, entry, text in _shell_scripts(plan):
        if path.endswith("test.sh") and not _bash_error(text):
            yield path, entry, text


def _shell_scripts(plan: Plan) -> Iterator[tuple[str, Entry, str]]:
    """Yield the author's scripts that are for a shell. One with CRLF has an error of its own."""
    for path, entry in _script_files(plan):
        data = entry.head(MIB)
        text = as_text(data)
        is_shell = is_shell_script(text) or not text.startswith("#!")
        if len(data) < MIB and is_shell and "\0" not in text and not _crlf_line(data):
            yield path, entry, text


def _script_files(plan: Plan) -> Iterator[tuple[str, Entry]]:
    """Yield each test.sh and solve.sh that the author wrote, wrong answers included."""
    for path in filter(is_script, plan.authored):
        yield path, plan.entries[path]
    for name, entries in plan.wrong.items():
        if is_file(entries, "solution/solve.sh"):
            yield f"wrong/{name}/solve.sh", entries["solution/solve.sh"]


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
        # The image's Python may be newer or older than this one, and know other syntax.
        if not _OTHER_PYTHON.search(f"{error.msg}\n{error.text}"):
            return error.lineno or 1, error.msg
    except (ValueError, RecursionError, MemoryError):
        pass
    return None


@lru_cache(maxsize=64)
def _bash_error(text: str) -> tuple[int, str] | None:
    if not (bash := _bash()):
        return None
    done = _run([bash, "-O", "extglob", "-n"], text)
    found = re.findall(r"line (\d+): (?!warning|`)(.*)", as_text(done.stderr))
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
    """Find a bash. The bash 3 of macOS will not do: it refuses what a container's would run."""
    if bash := shutil.which("bash"):
        return None if _run([bash, "-c", "((BASH_VERSINFO >= 4))"]).returncode else bash
    return None


def _run(command: list[str], text: str = "") -> subprocess.CompletedProcess[bytes]:
    with os_errors("write-failed", command[0]):
        return subprocess.run(
            command, input=text.encode(), capture_output=True, env={}, check=False
        )
