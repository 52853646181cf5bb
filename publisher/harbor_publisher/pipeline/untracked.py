"""A release gives out only files that git tracks, or that were generated."""

import os
from collections.abc import Collection, Iterator
from stat import S_ISREG

from ..base.git import GitError
from ..base.private import GitFiles, ask_git, lineage, untracked_in
from ..base.problems import Problem
from ..model.layout import is_covered
from ..model.plan import Plan
from ..plan.root import Root
from ..source.discover import TaskSource
from ..source.rows import ROWS_FILE
from .task import Checked

_MESSAGE = "git does not track this file, yet the release would give it out"


def untracked_files(checked: Checked, root: Root, generated: Collection[str]) -> Iterator[Problem]:
    """Find the untracked files that are published or rendered. `generated` are `after` targets.

    Most ignored files are private, which the checks report. The rows, the fields and the manifest
    are only read, so they are found here.
    """
    source, layers = checked.source, checked.reader.options.shared
    at_root = {os.path.realpath(one.origin) for one in root.entries.values() if one.origin}
    verifier = f"{source.root}/verifier.py"
    try:
        found = untracked_in({source.folder, verifier, *at_root, *(one.path for one in layers)})
    except GitError as error:
        message = "git cannot say which files it tracks"
        yield Problem("git-failed", source.folder, message, detail=str(error))
        return
    alone = [verifier, *([os.path.realpath(root.manifest.path)] if root.manifest else [])]
    found.update(file for file, git in ask_git(alone).items() if git.ignores(file))
    for fact in checked.reader.facts.values():
        found.update(fact.ignored if isinstance(fact, GitFiles) else ())
    untracked = {file for file in found if not any(one in generated for one in lineage(file))}
    private = {os.path.realpath(one.path) for one in root.warnings if one.code == "private-file"}
    yield from (Problem("untracked-file", file, _MESSAGE) for file in at_root & untracked - private)

    # Planning is slow, so only the tasks that may take such a file are planned again.
    above = {folder for file in untracked if "__pycache__" not in file for folder in lineage(file)}
    homes = {
        folder
        for file in untracked
        for folder in lineage(file)
        if is_covered(path := file[len(folder) + 1 :]) or path in (ROWS_FILE, "verifier.py")
    }
    for task in source.tasks.values():
        in_layer = any(layers[index].path in above for index in task.layers)
        if (
            in_layer
            or verifier in untracked
            or not homes.isdisjoint([task.folder, task.row_folder])
        ):
            for file, path in _sources(task, checked.plan(task.id)).items():
                if file in untracked:
                    yield task.own(Problem("untracked-file", file, _MESSAGE, entry=path))


def _sources(task: TaskSource, plan: Plan) -> dict[str, str]:
    """Map each file that the task is made from to its path in the task, if it has one.

    A private file is left out, since a task that has one gets here only if it is allowed.
    """
    files = dict.fromkeys([task.place[0], plan.fields_file, *dict(plan.config_files)], "")
    for path, entry in plan.entries.items():
        if S_ISREG(entry.mode) and not files.get(entry.origin):
            files[entry.origin] = path
    private = {problem.path for problem in plan.problems if problem.code == "private-file"}
    return {file: path for file, path in files.items() if file not in private}
