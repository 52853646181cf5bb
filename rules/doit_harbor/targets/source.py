"""`_source:<name>`: this run holds the output's lock, and sees the source as it is under it."""

from functools import partial

from harbor_publisher import pipeline
from harbor_publisher.base.problems import raise_any

from ..cache.database import Backend
from ..run import Share


def take(share: Share) -> None:
    raise_any(share.faults)
    # Another backend may hold a connection, which a forked process must not use.
    ours = share.run.store if isinstance(share.run.store, Backend) else None
    if share.dataset.after:
        share.discover()
    if pipeline.lock(share.source, share.options, share.held):
        share.discover()
        if ours:
            ours.reload()
    share.validation = pipeline.Validation(share.source, share.options, share.held)
    if ours:
        share.held.callback(share.lookahead.stop)
        share.lookahead.start(share.source.tasks, partial(_is_fresh, share))


def _is_fresh(share: Share, task_id: str) -> bool:
    task, record = share.source.tasks[task_id], share.recall(task_id)
    return record is not None and not share.freshness.why(task, record, share.folder(task_id))
