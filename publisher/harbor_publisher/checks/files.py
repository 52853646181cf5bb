"""Checks of a task's files: things that Harbor loads, and that cost somebody a run later."""

import re
from collections.abc import Iterator
from stat import S_ISDIR, S_ISREG

from ..base.entries import Entries, is_file
from ..base.problems import Problem
from ..base.reading import MAX_SCRIPT, MIB, lookup
from ..base.values import Plan
from ..plan.packaging import HARBORIGNORE, rules_in
from ..source.reader import Reads

_SCRIPT = re.compile(r"(steps/[^/]+/)?(tests/test|solution/solve)\.sh")
_STEP_SOLUTION = re.compile(r"steps/[^/]+/solution")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1"


def no_environment(plan: Plan, reads: Reads) -> Iterator[Problem]:
    built = any(path.startswith("environment/") for path in plan.authored)
    if not built and not lookup(plan.config, "environment", "docker_image"):
        message = (
            "the task has no environment, so `harbor run` skips it or cannot build it,"
            " and `harbor publish` fails for the whole dataset"
        )
        yield Problem("no-environment", plan.entries["task.toml"].origin, message)


def crlf_scripts(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for path in filter(_SCRIPT.fullmatch, plan.authored):
        entry = plan.entries[path]
        before, found, _ = entry.head(MIB).partition(b"\r\n")
        if found:
            effect = "writes no reward" if path.endswith("test.sh") else "scores 0 with no error"
            message = f"the script has CRLF line ends, so it breaks and the trial {effect}"
            yield Problem("crlf-script", entry.origin, message, before.count(b"\n") + 1)


def unparsable_gitignore(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """Harbor's packager raises on one, and `harbor run` then plays no task of the dataset."""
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


def private_files(plan: Plan, reads: Reads) -> Iterator[Problem]:
    gitignore = rules_in(plan.entries, ".gitignore")
    for path, entry in plan.authored.items():
        if gitignore and path != ".gitignore" and gitignore.lists(path):
            message = "the task's .gitignore lists this file, yet it is in the output for anyone"
            yield Problem("private-file", entry.origin, message)
        elif path.endswith("/.env"):
            message = "a .env file is in the output for anyone who gets it"
            yield Problem("private-file", entry.origin, message)


def lfs_pointers(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for entry in plan.authored.values():
        if entry.size < 1024 and entry.head(len(_LFS_POINTER)) == _LFS_POINTER:
            message = "a Git LFS pointer stands in for the file, so the task runs on a text stub"
            yield Problem("lfs-pointer", entry.origin, message)


def steps_without_solve(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for path in filter(_STEP_SOLUTION.fullmatch, plan.entries):
        if S_ISDIR(plan.entries[path].mode) and not _solves(plan.entries, path):
            message = "a step's solution/ has no solve.sh, so the oracle fails at that step"
            yield Problem("step-without-solve", plan.entries[path].origin, message)


def hidden_generated(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """A problem for each ignore file that would keep a generated file from Harbor."""
    for file in (".gitignore", f"tests/{HARBORIGNORE}", f"solution/{HARBORIGNORE}"):
        if not (rules := rules_in(plan.entries, file)):
            continue
        folder = file[: file.rfind("/") + 1]
        paths = [
            path.removeprefix(folder)
            for path, entry in plan.entries.items()
            if path in plan.generated and path.startswith(folder) and S_ISREG(entry.mode)
        ]
        if hidden := list(filter(rules.hidden_part if folder else rules.lists, paths)):
            message = f"{file} hides the generated {folder}{hidden[0]}, so Harbor would lose it"
            cure = f"add to the end of {file}, one a line: {' '.join(rules.cure(paths))}"
            yield Problem("hidden-generated-file", plan.entries[file].origin, message, help=cure)


def has_solution(entries: Entries) -> bool:
    """Whether Harbor's oracle has anything to run."""
    return _solves(entries, "solution") or any(map(_STEP_SOLUTION.fullmatch, entries))


def _solves(entries: Entries, folder: str) -> bool:
    return is_file(entries, f"{folder}/solve.sh") or is_file(entries, f"{folder}/solve.bat")
