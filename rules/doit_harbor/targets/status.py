"""`status:<name>`: what a publish would do. It takes no lock, and writes nothing."""

from harbor_publisher import pipeline
from harbor_publisher.base.diagnostics import count
from harbor_publisher.base.problems import Problem, raise_any
from harbor_publisher.model.changes import Change
from harbor_publisher.model.summary import Summary
from harbor_publisher.pipeline import TaskSource

from ..run import Share


def compare(share: Share) -> None:
    outcome = share.outcome
    problems = []
    if changes := _pending(share):
        outcome.changes, outcome.published = changes, False
        problems.append(Problem("out-of-date", share.output.path, "the output is out of date"))
    if "_source" not in outcome.reached:  # Or else the `after` tasks have just run.
        for name, would_run in share.run.would_run(share.target("_source")).items():
            if would_run:
                message = f"the task {name}, which makes the source, is out of date"
                problems.append(Problem("out-of-date", share.source.folder, message))
            elif would_run is None:
                note = (
                    f"cannot know whether the task {name} would change the source: it was not run"
                )
                outcome.notes.append(note)
    raise_any(problems or (outcome.warnings if outcome.strict else []))


def explain(share: Share) -> str | None:
    changes = _pending(share)
    return f"a publish would make {count(len(changes), 'change')}" if changes else None


def explain_publish(share: Share) -> str | None:
    return share.first_stale() or explain(share)


def _pending(share: Share) -> list[Change]:
    raise_any(share.faults)
    # Not the share's own, which must not have looked at anything before it holds the lock.
    freshness = share.look_anew()
    current: dict[str, Summary] = {}
    reader, harbor = freshness.reader, share.run.installed

    def compare_task(task: TaskSource) -> tuple[Summary, Change | None]:
        share.show("comparing", len(current), share.outcome.tasks)
        record, folder = share.recall(task.id), f"{share.output.path}/{task.id}"
        if record and not freshness.why(task, record, folder):
            built, change = record.built, None
        else:
            built, change = pipeline.compare_task(reader, harbor, task, folder, loose=True)
        if not change:
            current[task.id] = built
        elif task.row and record and record.origin != task.key and change.action == "change":
            change = change.of_row(*task.place)
        return built, change

    warnings: list[Problem] = []
    try:
        return pipeline.status(share.source, reader, compare_task, warnings)
    finally:
        share.warn([*warnings, *share.namesakes()])
        if not share.wants("_source"):
            share.outcome.passed = current
