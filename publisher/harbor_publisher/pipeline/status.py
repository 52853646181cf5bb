"""What a publish would do. This takes no lock, and writes nothing."""

from collections.abc import Callable
from contextlib import ExitStack

from ..base.listing import look
from ..base.problems import Problem, collecting, raise_any
from ..checks.task_data import Validation
from ..harbor.loader import Installed
from ..model.changes import Change
from ..model.entries import content_of, hashed
from ..model.summary import Summary
from ..output.compare import root_changes
from ..output.place import Output, owned
from ..source.discover import Source, TaskSource
from ..source.reader import Reader
from .dataset import judge_dataset, preflight
from .publish import worth_telling
from .task import change_of, owned_by, read_task, summarize

Compared = tuple[Summary, Change | None]


def status(
    source: Source,
    reader: Reader,
    compare: Callable[[TaskSource], Compared],
    warnings: list[Problem],
) -> list[Change]:
    """The changes that git would see. What a publish refuses, short of its judges, is refused."""
    options, output = reader.options, Output(reader.options.output)
    preflight(source, options)
    owned(output)
    problems, changes, built = list(source.problems), [], {}
    with ExitStack() as held:
        validation = Validation(source, options, held)
        for task in source.tasks.values():
            with collecting(problems):
                built[task.id], change = compare(task)
                changes += [change] if change else []
                warnings += map(task.own, built[task.id].warnings)
        for task_id in built:
            problems += validation.problems(task_id)
    with collecting(problems):
        root = judge_dataset(source, built, reader)
    raise_any(problems)
    warnings += root.warnings
    return worth_telling([*changes, *root_changes(output, root.entries, source.tasks, loose=True)])


def compare_task(
    reader: Reader, harbor: Installed, task: TaskSource, folder: str, loose: bool
) -> Compared:
    with owned_by(task):
        plan, _ = read_task(reader, task)
        plan.entries = hashed(plan.entries)
        change = change_of(task, plan, folder, look(folder), loose)
        return summarize(plan, content_of(plan.entries), harbor), change
