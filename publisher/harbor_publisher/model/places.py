"""The source paths behind the built paths that Harbor or a script prints."""

import os
import re

from ..base.problems import Problem
from .plan import Plan
from .summary import Finding

_OUR_FRAME = re.compile(
    r'^( *)File "(?:[^"]*/run_verifier\.py|<frozen [^"]*)".*\n(?:\1 .*\n)*', re.M
)
_KEY_IN_MESSAGE = re.compile(r"Unknown field '([^']+)'|^([\w.[\]]+): ")


def in_source(text: str, plan: Plan, folder: str, own: str, base: str) -> str:
    """Replace each path in the built `folder` with its source. Any other goes under `own`."""

    def source(found: re.Match[str]) -> str:
        path = found[1].lstrip("/")
        entry = plan.entries.get(path)
        origin = entry.origin if entry and entry.origin else os.path.join(own, path)
        return os.path.relpath(origin, base or ".")

    return re.sub(re.escape(folder) + r"((?:/[^\s:'\"`,;()/]*[^\s:'\"`,;()/.])*)", source, text)


def at_its_cause(problem: Problem, plan: Plan, tests: str, base: str) -> Problem:
    """Place a problem at the last line of its traceback that is in the folder `tests`."""

    def frame(found: re.Match[str]) -> str:
        nonlocal problem
        entry = plan.entries.get(f"tests/{found[1]}")
        if not entry or not entry.origin:
            return found[0]
        if problem.code == "no-reward":
            problem = problem._replace(path=entry.origin, line=int(found[2]))
        return f"{os.path.relpath(entry.origin, base or '.')}:{found[2]}"

    text = _OUR_FRAME.sub("", f"{problem.detail}\n")
    # Frames come last, since the author's paths that they get may end in the same words.
    outside_frames = rf'(?<!File ")(?<![\w./-]){re.escape(tests)}/(\.ng/)?verifier\.py'
    text = re.sub(outside_frames, "verifier.py", text)
    text = re.sub(rf'File "{re.escape(tests)}/([^"]+)", line (\d+)', frame, text)
    return problem._replace(detail=text.rstrip("\n"))


def at_wrong_answer(problem: Problem, plan: Plan, role: str) -> Problem:
    if problem.code != "wrong-passed":
        return problem
    return problem._replace(path=plan.wrong[role.removeprefix("wrong/")]["solution"].origin)


def placed(finding: Finding, plan: Plan, advice: str = "") -> Problem:
    entry = plan.entries.get(finding.path)
    file, line = entry.origin if entry else "", finding.line or 1
    if finding.path == "task.toml":
        named = _KEY_IN_MESSAGE.search(finding.message)
        parts = re.findall(r"[^.[\]]+", named[1] or named[2]) if named else []
        file, line = plan.where(*(int(part) if part.isdecimal() else part for part in parts))
    elif finding.path in plan.generated and entry is not plan.verifier:
        line = 1
    return Problem(finding.code, file, finding.message, line, help=advice)
