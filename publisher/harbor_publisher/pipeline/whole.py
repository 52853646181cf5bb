"""A dataset goes on only if every task has passed, and so has the whole."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import NamedTuple

from ..base.problems import Problem, collecting, raise_any
from ..checks.layers import overridden_files
from ..checks.private import private_root_files
from ..checks.task_data import Validation
from ..model.changes import Change
from ..model.layout import MARKER
from ..model.summary import Summary
from ..output.place import marker
from ..plan.root import Root, plan_root
from ..source.discover import Source, TaskSource
from ..source.reader import Reader

Compared = tuple[Summary, Change | None]
"""A task that passed, and how it differs from the output."""


class DatasetResult(NamedTuple):
    summaries: dict[str, Summary]
    """Only the tasks that passed have one."""
    root: Root | None
    """The dataset's own files are None if they were refused, or if the run is about a part."""
    problems: list[Problem]
    warnings: list[Problem]


def check_whole(
    source: Source, built: Mapping[str, Summary], reader: Reader, validation: Validation
) -> DatasetResult:
    """Check the dataset as a whole. `built` has the tasks that passed by themselves."""
    problems = list(source.problems)
    warnings: list[Problem] = []
    summaries = {}
    for id, summary in built.items():
        if faults := validation.problems(id, summary.fields_digest):
            problems += faults
        else:
            summaries[id] = summary
            warnings += map(source.tasks[id].own, summary.warnings)
    root = None
    if not source.is_part:
        with collecting(problems):
            root = plan_root(source, summaries, reader)
            root.warnings.extend(private_root_files(root.entries))
            root.entries[MARKER] = marker([*source.tasks, *root.entries])
            root.warnings.extend(overridden_files(source, reader))
    return DatasetResult(summaries, root, problems, warnings)


def check_all(
    source: Source, reader: Reader, step: Callable[[TaskSource], Compared]
) -> tuple[DatasetResult, dict[str, Change]]:
    """Take each task through `step` in this process, and then check the whole."""
    built, changes = {}, {}
    problems: list[Problem] = []
    with ExitStack() as held:
        validation = Validation(source, reader.options, held)
        for task in source.tasks.values():
            with collecting(problems):
                raise_any(validation.problems(task.id))
                built[task.id], change = step(task)
                if change:
                    changes[task.id] = change
        result = check_whole(source, built, reader, validation)
    return result._replace(problems=problems + result.problems), changes
