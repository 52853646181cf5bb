"""`status:<name>`: what a publish would do. It holds nothing, and writes nothing."""

from harbor_publisher import pipeline
from harbor_publisher.base.diagnostics import count
from harbor_publisher.base.problems import Problem, raise_any
from harbor_publisher.model.changes import Change
from harbor_publisher.pipeline import Compared, Judged, TaskSource

from ..cache.inspection import Inspection
from ..requirements import namesakes, unused_bases, version_clashes
from ..run import DatasetRun


def compare(dataset: DatasetRun) -> None:
    outcome, problems = dataset.outcome, []
    changes, judged = _pending(dataset)
    assert judged.root
    if changes:
        outcome.changes, outcome.published = changes, False
        problems.append(Problem("out-of-date", dataset.output.path, "the output is out of date"))
    if not dataset.wants("_source"):
        changed = {change.entry for change in changes}
        outcome.passed = {id: task for id, task in judged.summaries.items() if id not in changed}
    if "_source" not in dataset.values:  # Or else the `after` tasks have just run.
        for name, would_run in dataset.run.command.would_run(list(dataset.declared.after)).items():
            if would_run:
                message = f"the task {name}, which makes the source, is out of date"
                problems.append(Problem("out-of-date", outcome.source, message))
            elif would_run is None:
                note = (
                    f"cannot know whether the task {name} would change the source: it was not run"
                )
                outcome.notes.append(note)
    outcome.problems += problems
    of_datasets = [*namesakes(dataset), *unused_bases(dataset, judged.summaries)]
    dataset.warn_or_fail([*judged.warnings, *judged.root.warnings, *of_datasets])
    raise_any(problems)


def explain(dataset: DatasetRun) -> str | None:
    changes, _ = _pending(dataset)
    return f"a publish would make {count(len(changes), 'change')}" if changes else None


def explain_publish(dataset: DatasetRun) -> str | None:
    return dataset.inspection.first_stale() or explain(dataset)


def _pending(dataset: DatasetRun) -> tuple[list[Change], Judged]:
    # A look of its own, since a publish or its generators may have run since the last one.
    opened = dataset.values.get("_source")
    source = (opened.found if opened else dataset.found).whole
    inspection = Inspection(source, dataset.look_anew(source), dataset.recall)
    places = {id: at for at, id in enumerate(source.tasks)}

    def compare_task(task: TaskSource) -> Compared:
        dataset.show("comparing", places[task.id], len(places))
        return inspection.compare(task, f"{dataset.output.path}/{task.id}", loose=True)

    changes, judged = pipeline.status(source, inspection.freshness.reader, compare_task)
    raise_any(list(version_clashes(dataset, source, judged.summaries)))
    return changes, judged
