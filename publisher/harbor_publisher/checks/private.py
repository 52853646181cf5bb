"""Checks that keep private files from being published."""

import json
import os
import re
from collections.abc import Iterator

from ..base.names import inside
from ..base.private import GitFiles, ask_git, lineage, private_name
from ..base.problems import Problem
from ..model.entries import Entries
from ..model.layout import MANIFEST
from ..model.plan import Plan
from ..plan.packaging import rules_in
from ..source.reader import Reads

LEAKS = ("private-file", "git-failed")
"""With one of these codes, a copy of the task may hold a secret."""


def private_files(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for folder, git in reads.git_files.items():
        if git.error:
            yield _git_failure(folder, git)
    own = reads.git_files[reads.task.folder]
    held_out = [folder for folder in lineage(reads.task.folder) if folder in own.ignored]
    if held_out:
        yield _held_out(reads, held_out[-1], own)
    # A row's folder lies in its template's, and may be generated although the template is not.
    innermost_first = sorted(reads.git_files, key=len, reverse=True)
    reported = set()
    for path, entry in plan.entries.items():
        is_git = path.endswith("/.git")
        if "/.git/" in path or not (is_git or path in plan.authored):
            continue
        home = next((one for one in innermost_first if inside(entry.origin, one)), None)
        if home and (reason := reads.git_files[home].why_private(entry.origin)):
            reported.add(path)
            if held_out and home == reads.task.folder and not private_name(path):
                continue
            message = f"{reason}, yet anyone who gets the task would have it"
            advice = "delete it, or have the Dockerfile clone the repository" if is_git else ""
            rule = reads.git_files[home].rule_for(entry.origin)
            yield Problem(
                "private-file", entry.origin, message, help=advice, detail=rule, entry=path
            )
    if gitignore := rules_in(plan.entries, ".gitignore"):
        for path, entry in plan.authored.items():
            if path not in reported and path != ".gitignore" and gitignore.excludes(path):
                message = (
                    "the task's .gitignore lists this file, so a trial has it"
                    " and Harbor's packager drops it"
                )
                advice = "remove the file, or take it out of the task's .gitignore"
                yield Problem("private-file", entry.origin, message, help=advice, entry=path)


def private_root_files(entries: Entries) -> Iterator[Problem]:
    """Check the files that `extra_files` and the manifest's `[[files]]` name."""
    named = (entry for name, entry in entries.items() if name != MANIFEST)
    paths = [os.path.realpath(entry.origin) for entry in named]
    for path, git in ask_git(paths).items():
        if git.error:
            yield _git_failure(path, git)
        if reason := git.why_private(path):
            message = f"{reason}, yet anyone who gets the dataset would have it"
            advice = "do not name it, or commit it with `git add -f` if it is no secret"
            yield Problem("private-file", path, message, help=advice, detail=git.rule_for(path))


def _held_out(reads: Reads, ignored: str, git: GitFiles) -> Problem:
    """`ignored` is the outermost folder around the task that git ignores."""
    below = os.path.relpath(ignored, os.path.realpath(reads.options.source))
    pattern = json.dumps(re.sub(r"[*?[\\]", r"\\\g<0>", f"/{below}/"), ensure_ascii=False)
    message = "git ignores this task, yet anyone who gets the dataset would have it"
    advice = (
        f"leave it out with Dataset(exclude=[{pattern}]),"
        " or name it in the `targets` of the `after` task that makes it"
    )
    folder = reads.task.folder
    rule = git.rule_for(f"{folder}/{reads.task.config}")
    return Problem("private-file", folder, message, help=advice, detail=rule)


def _git_failure(path: str, git: GitFiles) -> Problem:
    return Problem("git-failed", path, "git cannot say which files are private", detail=git.error)
