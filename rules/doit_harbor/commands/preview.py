"""`doit preview`, which copies built tasks to work on. It does not wait for the output's lock."""

from collections.abc import Iterator

from harbor_publisher import pipeline
from harbor_publisher.base.diagnostics import count
from harbor_publisher.base.problems import Problem, collecting, raise_any

from ..build import Build
from ..requirements import require_lint, require_matches


def preview(build: Build) -> None:
    build.after_has_run = True
    run, outcome, found = build.run, build.outcome, build.find_again()
    pipeline.preflight(found.whole, build.options)
    require_lint(build)
    require_matches(build, found)
    outcome.tasks, outcome.folders = len(found.selected.tasks), []
    if not found.selected.tasks:
        outcome.headline = "0 tasks to preview"
        raise_any(found.selected.problems)
        return
    validation = pipeline.Validation(found.whole, build.options, run.held)
    reader = pipeline.open_reader(found.whole, build.options, build.generated)
    checkers = pipeline.Checkers(found.whole, build.options, run.installed)
    checkers.known = run.known_checks(afresh=run.forced)
    problems, warnings = list(found.selected.problems), []
    for task in found.selected.tasks.values():
        faults: list[Problem] = []
        with collecting(faults):
            plan, of_task, verdicts = pipeline.preview(
                reader, checkers, task, build.silence, outcome.folders.append
            )
            run.verdicts("check").add_findings(build.target("check"), verdicts)
            warnings += of_task
            if plan.images and plan.images.local:
                bases = ", ".join(plan.images.local)
                outcome.notes.append(f"{task.id} needs {bases}: run `doit images` before Harbor")
        if faults := validation.problems(task.id) or faults:
            outcome.fail(task.id)
        problems += faults
    outcome.problems += problems
    headline = f"{count(len(outcome.folders), 'task')} to preview"
    outcome.headline = outcome.headline_of_failure = headline
    build.warn_or_fail(warnings)
    raise_any(problems)


def misuses(build: Build) -> Iterator[Problem]:
    variables = build.run.variables
    if not variables.only:
        hint = "write `doit preview only=<id>`, or only='*' for all"
        if "only" in variables.given.keys() - variables.ours:
            hint = "your own code reads only= with get_var: give that variable another name"
        yield Problem("bad-variable", build.run.dodo, "`doit preview` needs only=", help=hint)
