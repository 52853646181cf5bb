"""This check finds tests that only the solution brings, so that no agent can pass them."""

import posixpath
import re
from collections.abc import Iterator

from ..base.problems import Problem
from ..base.reading import MIB
from ..model.layout import in_solution
from ..model.plan import Plan
from ..source.reader import Reads
from .scripts import parsable_tests
from .shell import Run, read_script

_TEST_NAME = re.compile(r"(^|[_-])tests?[_.-]")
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


def _is_test(run: Run) -> bool:
    """Tell whether a file is a test. Any other may be the agent's work, or come from the image."""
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
