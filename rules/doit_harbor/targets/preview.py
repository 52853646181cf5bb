"""`preview:<name>`: copies of some built tasks, to work on. It never waits for another run."""

from collections.abc import Iterator

from harbor_publisher import pipeline
from harbor_publisher.base.problems import Problem, collecting, raise_any

from ..requirements import require_lint, require_matches
from ..run import DatasetRun


def copy(dataset: DatasetRun) -> None:
    run, outcome, found = dataset.run, dataset.outcome, dataset.find_after_generators()
    pipeline.preflight(found.whole, dataset.options)
    require_lint(dataset)
    require_matches(dataset, found)
    outcome.tasks, outcome.folders = len(found.part.tasks), []
    if not found.part.tasks:
        raise_any(found.part.problems)
        return
    validation = pipeline.Validation(found.whole, dataset.options, run.held)
    reader = pipeline.open_reader(found.whole, dataset.options)
    judges = pipeline.Judges(found.whole, dataset.options, run.installed)
    judges.known = run.known_checks()
    problems, warnings = list(found.part.problems), []
    for task in found.part.tasks.values():
        faults: list[Problem] = []
        with collecting(faults):
            plan, of_task, verdicts = pipeline.preview(reader, judges, task, outcome.folders.append)
            run.verdicts("check").add_findings(dataset.target("check"), verdicts)
            warnings += of_task
            if plan.images and plan.images.local:
                bases = ", ".join(plan.images.local)
                outcome.notes.append(f"{task.id} needs {bases}: run `doit images` before Harbor")
        if faults := validation.problems(task.id) or faults:
            outcome.fail(task.id)
        problems += faults
    outcome.problems += problems
    dataset.warn_or_fail(warnings)
    raise_any(problems)


def misuses(dataset: DatasetRun) -> Iterator[Problem]:
    variables = dataset.run.variables
    if not variables.only:
        cure = "write `doit preview only=<id>`, or only='*' for all"
        if "only" in variables.given.keys() - variables.ours:
            cure = "your own code reads only= with get_var: give that variable another name"
        yield Problem("bad-variable", dataset.run.dodo, "`doit preview` needs only=", help=cure)
