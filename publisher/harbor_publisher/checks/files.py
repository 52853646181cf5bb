"""Checks for files that Harbor's loader accepts, and that fail a run later."""

import json
import re
from collections.abc import Iterator
from stat import S_ISDIR, S_ISREG

from ..base.problems import Problem, first_line
from ..base.reading import MAX_DATA, MAX_RENDERED, MAX_SCRIPT
from ..images.context import ignore_file
from ..model.containers import verifier_containers
from ..model.entries import Entries, is_file
from ..model.layout import is_trajectory, without_step
from ..model.plan import Plan
from ..model.schema import step_prefixes
from ..plan.packaging import HARBORIGNORE, rules_in
from ..source.reader import Reads

_COMMENT = re.compile(r"(?s:<!--.*?(?:-->|\Z))|^#.*canary.*|\ufeff", re.IGNORECASE | re.MULTILINE)
_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\s+(ext-.*\s+)*oid sha256:\w+\s+size \d+\s*"
)


def unparsable_gitignore(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """Find bad lines. Harbor's packager raises on one, and `harbor run` then plays no task."""
    if not (rules := rules_in(plan.entries, ".gitignore")):
        return
    entry = plan.entries[".gitignore"]
    try:
        (data := entry.read(MAX_SCRIPT)).decode()
    except UnicodeDecodeError as error:
        message = "Harbor cannot read the .gitignore: it is not UTF-8 text"
        yield Problem(
            "bad-ignore-file", entry.origin, message, data.count(b"\n", 0, error.start) + 1
        )
    for line, text in rules.invalid.items():
        message = "Harbor cannot parse this line of the .gitignore"
        yield Problem("bad-ignore-file", entry.origin, message, line, detail=text[:120])


def lfs_pointers(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for entry in plan.authored.values():
        if entry.size < 1024 and _LFS_POINTER.fullmatch(entry.head(1024)):
            message = "a Git LFS pointer stands in for the file, so the task runs on a text stub"
            yield Problem("lfs-pointer", entry.origin, message)


def texts(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """Check instructions, READMEs and trajectories, most of which Harbor's loader never reads."""
    instructions = [f"{prefix}instruction.md" for prefix in step_prefixes(plan.config)]
    for path, entry in plan.authored.items():
        is_instruction = path in instructions
        if not (is_instruction or path == "README.md" or is_trajectory(path)):
            continue
        if entry.size > MAX_DATA:
            continue
        try:
            text = (data := entry.read(MAX_RENDERED)).decode()
        except UnicodeDecodeError as error:
            if path != "instruction.md":
                effect = "`harbor publish` fails" if path == "README.md" else "trials fail"
                line = data.count(b"\n", 0, error.start) + 1
                yield Problem("not-utf8", entry.origin, f"it is not UTF-8 text, so {effect}", line)
            continue
        if is_instruction and not _COMMENT.sub("", text).strip():
            message = "the instruction is empty but for comments, so an agent is told nothing"
            yield Problem("empty-instruction", entry.origin, message)
        elif path.endswith(".json"):
            try:
                json.loads(text)
            except (ValueError, RecursionError) as error:
                message = f"the trajectory is not JSON, so real agents fail: {first_line(error)}"
                yield Problem("bad-trajectory", entry.origin, message, getattr(error, "lineno", 1))


def steps_without_solve(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for path in filter(_is_step_solution, plan.entries):
        if S_ISDIR(plan.entries[path].mode) and not _solves(plan.entries, path):
            message = "a step's solution/ has no solve.sh, so the oracle fails at that step"
            yield Problem("step-without-solve", plan.entries[path].origin, message)


def solution_without_solve(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """A step with no solution/ of its own gets the task's. A .gitkeep alone is no solution."""
    steps = [f"{prefix}solution" for prefix in step_prefixes(plan.config) if prefix]
    if _solves(plan.entries, "solution") or (steps and all(s in plan.entries for s in steps)):
        return
    if any(path.startswith("solution/") and "/." not in path for path in plan.authored):
        message = "solution/ has no solve.sh or answer.md, so the oracle has nothing to run"
        yield Problem("solution-without-solve", plan.entries["solution"].origin, message)


def hidden_generated(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """Find each ignore file that would keep a generated file from Harbor."""
    for file in (".gitignore", f"tests/{HARBORIGNORE}", f"solution/{HARBORIGNORE}"):
        if not (rules := rules_in(plan.entries, file)):
            continue
        folder = file[: file.rfind("/") + 1]
        paths = [
            path.removeprefix(folder)
            for path, entry in plan.entries.items()
            if path in plan.generated and path.startswith(folder) and S_ISREG(entry.mode)
        ]
        if hidden := list(filter(rules.hidden_part if folder else rules.excludes, paths)):
            message = f"{file} hides the generated {folder}{hidden[0]}, so Harbor would lose it"
            advice = f"add to the end of {file}, one a line: {' '.join(rules.negations(paths))}"
            yield Problem("hidden-generated-file", plan.entries[file].origin, message, help=advice)


def hidden_from_image(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """A separate verifier's image is built from tests/, and must get the shim."""
    if plan.verifier and verifier_containers(plan.entries, plan.config):
        file, rules = ignore_file(plan.entries, "tests")
        needed = [
            path.removeprefix("tests/")
            for path in sorted(plan.generated - {"tests/Dockerfile"})
            if path.startswith("tests/") and is_file(plan.entries, path)
        ]
        if hidden := list(filter(rules.excludes, needed)):
            message = f"{file} keeps the generated {hidden[0]} out of the image"
            advice = "add to its end, one a line: !.ng !test.sh"
            yield Problem("hidden-generated-file", plan.entries[file].origin, message, help=advice)


def has_solution(entries: Entries) -> bool:
    """Tell whether Harbor's oracle has anything to run."""
    return _solves(entries, "solution") or any(map(_is_step_solution, entries))


def _is_step_solution(path: str) -> bool:
    return path != "solution" and without_step(path) == "solution"


def _solves(entries: Entries, folder: str) -> bool:
    return is_file(entries, f"{folder}/solve.sh") or is_file(entries, f"{folder}/solve.bat")
