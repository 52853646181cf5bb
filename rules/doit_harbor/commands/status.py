"""`doit status`, which says what a publish would do. It locks no output and writes nothing."""

from harbor_publisher import pipeline
from harbor_publisher.base.problems import Problem, raise_any
from harbor_publisher.model.changes import Change
from harbor_publisher.pipeline import Compared, DatasetResult, TaskSource

from ..build import Build
from ..cache.inspection import Inspection
from ..report import headlines
from ..requirements import name_clashes, namesakes, unused_bases, version_clashes


def status(build: Build) -> None:
    outcome, problems = build.outcome, []
    if not build.after_has_run:  # An `after` task may have run since dodo.py was loaded.
        build.found = build.find()
        outcome.tasks = len(build.found.whole.tasks)
    changes, result = _pending(build)
    assert result.root
    outcome.headline = headlines.output_is_current(outcome, build.run.workdir)
    if changes:
        outcome.headline_of_failure = headlines.pending(outcome, changes, build.run.workdir)
        outcome.changes, outcome.published = changes, False
        problems.append(Problem("out-of-date", build.output.path, "the output is out of date"))
    if not build.will_stage:
        changed = {change.entry for change in changes}
        outcome.passed = {id: task for id, task in result.summaries.items() if id not in changed}
    if not build.after_has_run:
        for name, would_run in build.run.would_run(list(build.declared.after)).items():
            if would_run:
                message = f"the task {name}, which makes the source, is out of date"
                problems.append(Problem("out-of-date", outcome.source, message))
            elif would_run is None:
                note = (
                    f"cannot know whether the task {name} would change the source: it was not run"
                )
                outcome.notes.append(note)
    outcome.problems += problems
    of_datasets = [*namesakes(build), *unused_bases(build, result.summaries)]
    of_datasets += name_clashes(build, build.found.whole, result.summaries)
    build.warn_or_fail([*result.warnings, *result.root.warnings, *of_datasets])
    raise_any(problems)


def _pending(build: Build) -> tuple[list[Change], DatasetResult]:
    # It takes a look of its own, since a publish may have run since the last one.
    source = build.found.whole
    inspection = Inspection(source, build.new_freshness(source), build.recall)
    places = {id: at for at, id in enumerate(source.tasks)}

    def compare_task(task: TaskSource) -> Compared:
        build.show("comparing", places[task.id], len(places))
        return inspection.compare(task, f"{build.output.path}/{task.id}", loose=True)

    changes, result = pipeline.status(source, inspection.freshness.reader, compare_task)
    raise_any(list(version_clashes(build, source, result.summaries)))
    return changes, result
