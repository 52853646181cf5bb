"""`_source:<name>`: this run holds the output, and sees the source as it is from then on."""

from collections.abc import Iterable
from functools import partial

from harbor_publisher import pipeline

from ..cache.database import Backend
from ..cache.lookahead import Lookahead
from ..handed import Opened
from ..requirements import require_lint, require_matches
from ..run import DatasetRun


def take(dataset: DatasetRun) -> Opened:
    run = dataset.run
    require_lint(dataset)
    found = dataset.find_after_generators()
    # Another backend may hold a connection, which a forked process must not use.
    our_backend = run.store if isinstance(run.store, Backend) else None
    if pipeline.hold_output(found.whole, dataset.options, run.held, run.command.line):
        found = dataset.find()
        if our_backend:
            our_backend.reload()
        run.read_state_again()
    dataset.outcome.source, dataset.outcome.tasks = found.part.folder, len(found.part.tasks)
    dataset.outcome.remarks += filter(None, [found.remark])
    require_matches(dataset, found)
    opened = Opened(
        found,
        dataset.look_anew(found.whole),
        pipeline.Validation(found.whole, dataset.options, run.held),
        Lookahead(),
        dataset.output,
        pipeline.names_in(dataset.output.stage),
    )
    if our_backend:
        run.held.callback(opened.lookahead.stop)
        opened.lookahead.start(found.part.tasks, partial(_is_fresh, dataset, opened))
    return opened


def ids(dataset: DatasetRun, opened: Opened) -> Iterable[str]:
    """With those that `after` made, or that came while this run waited for another."""
    return opened.found.part.tasks


def _is_fresh(dataset: DatasetRun, opened: Opened, task_id: str) -> bool:
    task, record = opened.found.part.tasks[task_id], dataset.recall(task_id)
    return record is not None and not opened.freshness.why(task, record, opened.folder(task_id))
