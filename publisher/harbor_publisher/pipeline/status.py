"""What a publish would do, found with no lock and no write."""

from collections.abc import Callable

from ..base.listing import look
from ..base.problems import raise_any
from ..harbor.loader import Installed
from ..model.changes import Change
from ..output.compare import root_changes
from ..output.place import Output, owned
from ..source.discover import Source, TaskSource
from ..source.reader import Reader
from .dataset import preflight
from .publish import worth_telling
from .task import change_of, plan_and_summarize
from .whole import Compared, DatasetResult, check_all


def status(
    source: Source, reader: Reader, compare: Callable[[TaskSource], Compared]
) -> tuple[list[Change], DatasetResult]:
    """List the changes that git would see. Only our own checks can refuse a task here."""
    output = Output(reader.options.output)
    preflight(source, reader.options)
    owned(output)
    result, changes = check_all(source, reader, compare)
    raise_any(result.problems)
    assert result.root
    at_root = root_changes(output, result.root.entries, source.tasks, loose=True)
    return worth_telling([*changes.values(), *at_root]), result


def compare_task(
    reader: Reader, harbor: Installed, task: TaskSource, folder: str, loose: bool
) -> Compared:
    plan, summary = plan_and_summarize(reader, harbor, task)
    return summary, change_of(task, plan, folder, look(folder), loose)
