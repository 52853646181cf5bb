"""This check keeps private files from being published."""

from collections.abc import Iterator

from ..base.names import inside
from ..base.problems import Problem
from ..model.plan import Plan
from ..plan.packaging import rules_in
from ..source.reader import Reads


def private_files(plan: Plan, reads: Reads) -> Iterator[Problem]:
    reported = set()
    for folder, git in reads.git_files.items():
        if git.error:
            message = "git cannot say which files are private"
            yield Problem("git-failed", folder, message, detail=git.error)
        for path, entry in plan.entries.items():
            is_git = path.endswith("/.git")
            if "/.git/" in path or not (is_git or path in plan.authored):
                continue
            if inside(entry.origin, folder) and (reason := git.why_private(entry.origin)):
                reported.add(path)
                message = f"{reason}, yet anyone who gets the task would have it"
                yield Problem("private-file", entry.origin, message, entry=path)
    if gitignore := rules_in(plan.entries, ".gitignore"):
        for path, entry in plan.authored.items():
            if path not in reported and path != ".gitignore" and gitignore.lists(path):
                message = (
                    "the task's .gitignore lists this file, so a trial has it"
                    " and Harbor's packager drops it"
                )
                advice = "remove the file, or take it out of the task's .gitignore"
                yield Problem("private-file", entry.origin, message, help=advice, entry=path)
