"""Checks for tests that need the solution, so that no agent can pass them."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress

from ..base.problems import Problem
from ..base.reading import MIB, as_text
from ..base.shell import Context, is_shell_script, places
from ..model.layout import in_solution, without_step
from ..model.plan import Plan
from ..source.reader import Reads
from .scripts import parsable_tests
from .shell import Run, read_script

_TEST_NAME = re.compile(r"(^|[_-])tests?[_.-]")
_SOLVE = "/solution/solve.sh"
_STARTS_A_WORD = re.compile(rb"""(?:(?<![^\s"'`=;&|(<])|(?<=:-))/solution/solve\.sh(?![\w.-]*\w)""")
_UNQUOTED = (Context.COMMAND, Context.ARGUMENT, Context.ASSIGNMENT, Context.WORD)
_ARCHIVES = (".tar", ".gz", ".tgz", ".xz", ".bz2", ".zst", ".zip", ".bundle")


def tests_in_solution(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for path, entry, text in parsable_tests(plan):
        runs = read_script(text).runs
        tests = {posixpath.basename(run.file): run for run in reversed(runs) if _is_test(run)}
        present = {posixpath.basename(p) for p in plan.entries if not in_solution(p)}
        if not (absent := tests.keys() - present):
            continue
        for name in sorted(absent & _brought_by_solution(plan)):
            # Any other mention in the script may make the file, or test whether it is there.
            only_run = text.count(name) == sum(run.file.count(name) for run in runs)
            if only_run and not _may_come_from_elsewhere(plan, name, path):
                run = tests[name]
                message = f"it runs {run.file}, which only solution/ has, so only the oracle passes"
                yield Problem("test-in-solution", entry.origin, message, run.line)


def solution_in_tests(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """Find tests that use /solution/solve.sh, which Harbor uploads only for the oracle."""
    tests = {p: one for p, one in plan.authored.items() if without_step(p).startswith("tests/")}
    files = {entry.origin: (path, entry) for path, entry in tests.items()}
    if plan.verifier:
        files[plan.verifier.origin] = "verifier.py", plan.verifier
    for path, entry in files.values():
        suffix = posixpath.splitext(path)[1]
        script = entry.head(MIB) if suffix in (".py", ".sh", ".bash", "") else b""
        lines = _lines_in_code(script, suffix) if _SOLVE.encode() in script else []
        if lines:
            message = f"it uses {_SOLVE}, which only the oracle gets, so no agent can pass"
            advice = "test what the agent leaves behind, and keep what the test needs in tests/"
            yield Problem("test-in-solution", entry.origin, message, min(lines), help=advice)


def _lines_in_code(script: bytes, suffix: str) -> list[int]:
    """List the lines on which the path is in neither a comment nor a docstring."""
    first_line = as_text(script.partition(b"\n")[0])
    if suffix == ".py" or (first_line.startswith("#!") and "python" in first_line):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            return list(_lines_in_python(script))
    elif not (suffix or is_shell_script(first_line)):
        return []
    offsets = [found.start() for found in _STARTS_A_WORD.finditer(script)]
    lines = []
    for offset, place in zip(offsets, places(script, offsets), strict=True):
        before = script[script.rfind(b"\n", 0, offset) + 1 : offset]
        is_comment = place.context is Context.COMMENT or before.lstrip().startswith(b"#")
        # A quote may also close the start of the word, as in "$APP"/solution/solve.sh.
        continues = before.endswith((b'"', b"'")) and place.context in _UNQUOTED
        if not (is_comment or continues):
            lines.append(script.count(b"\n", 0, offset) + 1)
    return lines


def _lines_in_python(code: bytes) -> Iterator[int]:
    with warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(code)))
    unused = {node.value for node in nodes if isinstance(node, ast.Expr)}
    # A string that continues another, as in f"{app}/solution/solve.sh", starts no word.
    later = {part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values[1:]}
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in unused:
            text = f"x{node.value}" if node in later else node.value
            if _STARTS_A_WORD.search(text.encode(errors="replace")):
                yield node.lineno


def _is_test(run: Run) -> bool:
    """Tell whether a file is a test. Any other may be the agent's work, or come from the image."""
    if run.file == _SOLVE:
        return False  # The other check reports it.
    if run.by == "pytest" or run.file.startswith(("/tests/", "/solution/")):
        return True
    folder, name = posixpath.split(run.file)
    return bool(_TEST_NAME.search(name)) or posixpath.basename(folder) in ("test", "tests")


def _brought_by_solution(plan: Plan) -> set[str]:
    """Collect the names of the solution's files, and of the files that its patches create."""
    names = set()
    for path in filter(in_solution, plan.authored):
        names.add(posixpath.basename(path))
        if path.endswith((".patch", ".diff", ".sh")):
            text = plan.entries[path].text(MIB)
            created = re.findall(r"^--- /dev/null.*\n\+\+\+ (\S+)", text, re.MULTILINE)
            names.update(map(posixpath.basename, created))
    return names


def _may_come_from_elsewhere(plan: Plan, name: str, script: str) -> bool:
    """Tell whether the agent may be asked to write the file, or the image or tests may make it."""
    # Without its suffix, as a module or a test may be named.
    mention = re.compile(rb"\b%b\b" % re.escape(posixpath.splitext(name)[0].encode()))
    for path, entry in plan.authored.items():
        if path in (script, "README.md") or in_solution(path):
            continue
        if path.endswith(_ARCHIVES) or mention.search(entry.head(MIB)):
            return True
    return False
