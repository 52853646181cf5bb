"""The gate: a dataset goes on only if every task has passed, and so has the whole."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import NamedTuple

from ..base.problems import Problem, collecting, raise_any
from ..checks.layers import overridden_files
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


class Judged(NamedTuple):
    summaries: dict[str, Summary]
    """Of the tasks that passed."""
    root: Root | None
    """None if it was refused, and for a part of a dataset."""
    problems: list[Problem]
    warnings: list[Problem]


def judge_dataset(
    source: Source, built: Mapping[str, Summary], reader: Reader, validation: Validation
) -> Judged:
    """`built` has the tasks that passed by themselves."""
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
            root.entries[MARKER] = marker([*source.tasks, *root.entries])
            root.warnings.extend(overridden_files(source, reader))
    return Judged(summaries, root, problems, warnings)


def judge_all(
    source: Source, reader: Reader, step: Callable[[TaskSource], Compared]
) -> tuple[Judged, dict[str, Change]]:
    """Without doit: take each task through `step`, and then the gate."""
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
        judged = judge_dataset(source, built, reader, validation)
    return judged._replace(problems=problems + judged.problems), changes
