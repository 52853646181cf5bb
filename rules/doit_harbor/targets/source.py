"""`_source:<name>`: this run holds the output's lock, and sees the source as it is under it."""

from functools import partial

from harbor_publisher import pipeline
from harbor_publisher.base.problems import raise_any, refused

from ..cache.database import Backend
from ..run import Share


def take(share: Share) -> None:
    raise_any(share.faults)
    if share.options.lint and not share.run.installed.has_lint:
        version = share.run.installed.version
        lacking = f"Harbor {version} has none" if version else "Harbor is not installed"
        raise refused(
            "lint-unavailable", share.run.dodo, f"lint=True needs Harbor's lint, but {lacking}"
        )
    # Another backend may hold a connection, which a forked process must not use.
    ours = share.run.store if isinstance(share.run.store, Backend) else None
    if share.dataset.after:
        share.discover()
    if pipeline.lock(share.whole, share.options, share.held):
        share.discover()
        if ours:
            ours.reload()
    _require_matches(share)
    share.freshness = share.look_anew()
    share.validation = pipeline.Validation(share.whole, share.options, share.held)
    if ours:
        share.held.callback(share.lookahead.stop)
        share.lookahead.start(share.source.tasks, partial(_is_fresh, share))


def _require_matches(share: Share) -> None:
    """Each pattern of `only=` must match in some dataset, unless one is still to be made."""
    asked = [other for other in share.run.shares if other.wants("_source")]
    if any(
        o is not share and o.dataset.after and "_source" not in o.outcome.reached for o in asked
    ):
        return
    if unmatched := [p for p in share.unmatched if all(p in other.unmatched for other in asked)]:
        message, cure = (
            f"only= matches no task: {', '.join(unmatched)}",
            "`doit list --all stage` shows the ids",
        )
        raise refused("no-tasks", share.run.dodo, message, help=cure)


def _is_fresh(share: Share, task_id: str) -> bool:
    task, record = share.source.tasks[task_id], share.recall(task_id)
    return record is not None and not share.freshness.why(task, record, share.folder(task_id))
