"""`doit images` builds and pushes each image that the images' lock lacks."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial

from harbor_publisher import pipeline
from harbor_publisher.base.diagnostics import some
from harbor_publisher.base.problems import Problem, raise_any, refused
from harbor_publisher.images import building
from harbor_publisher.images.engine import Engine
from harbor_publisher.images.local_bases import LocalBases
from harbor_publisher.model.images import Pushes, Recipe
from harbor_publisher.options import ImageOptions
from harbor_publisher.pipeline import Checked

from ..build import Build
from ..cache.inspection import Inspection
from ..narrowing import matching
from ..report import headlines


def images(build: Build) -> None:
    """Plan the tasks and push their images. Nothing is staged, since the new lock changes them."""
    run, options = build.run, build.options.images
    if not options:
        build.outcome.remarks.append("it has no Images")
        return
    source = build.find_again().whole
    pipeline.preflight(source, build.options)
    _require_matches(build)
    checked = Inspection(source, build.new_freshness(source), build.recall).checked()
    # A push cannot be undone, so a private file must stop the run before it.
    tasks = source.tasks
    build.warn_or_fail(
        tasks[id].own(w) for id, task in checked.summaries.items() for w in task.warnings
    )
    task_images = {
        id: summary.images for id, summary in checked.summaries.items() if summary.images
    }
    bases = {name for one in task_images.values() for name in one.bases}
    engine = Engine(options.engine, options.platform, run.dodo)
    if not options.repository:
        with LocalBases(engine, checked.reader, options, bases).hold(build.say) as built:
            _report(build, built)
        return
    wanted = building.wanted_bases(checked.reader, options, bases)
    for id, one in task_images.items():
        for folder, digest, parents in one.builds:
            read = partial(_recipe, checked, id, folder)
            wanted.append(building.Wanted(id, folder, digest, tuple(parents), read))
    ids = set(matching(source, run.variables.refresh))
    names = _matching_bases(options, run.variables.refresh)
    if idle := sorted(ids - {one.name for one in wanted if not one.is_base}):
        build.outcome.notes.append(
            f"these tasks have no image of their own to refresh: {some(idle)}"
        )
    done: set[str] = run.once(f"images in {options.lock}", set)
    pushing = building.Pushing(engine, options, done, verify=run.forced)
    pushes = pushing.push(
        wanted,
        lambda one: one.name in (names if one.is_base else ids),
        partial(build.show, "building images"),
    )
    _report(build, pushes)


def _report(build: Build, pushes: Pushes) -> None:
    outcome = build.outcome
    outcome.pushes = pushes
    if not build.will_stage:
        outcome.headline = outcome.headline_of_failure = headlines.pushed(pushes)
    outcome.notes += pushes.notes
    raise_any(pushes.problems)


def misuses(build: Build) -> Iterator[Problem]:
    run = build.run
    declared = [one.options.images for one in build.all if one.is_asked("images")]
    if not any(declared):
        help = "give a Dataset images=Images(...)"
        yield Problem("bad-setting", run.dodo, "`doit images` has no Images to build", help=help)
    elif run.variables.refresh and not any(one and one.repository for one in declared):
        message = "refresh= replaces pushed images, but Images has no repository"
        yield Problem("bad-variable", run.dodo, message, help="give it one, or leave refresh= out")
    later = set(build.asked[build.asked.index("images") :])
    is_late = "images" not in build.asked_before_staging
    if is_late and later & {"trial", "diff", "publish", "release"}:
        message = "the tasks would be built before `images`, and then used without their pins"
        yield Problem("bad-variable", run.dodo, message, help="write `images` first")


def _recipe(checked: Checked, task_id: str, folder: str) -> tuple[Recipe, str]:
    plan = checked.plan(task_id)
    origin = plan.entries[f"{folder}/Dockerfile"].origin
    return plan.recipes[folder], origin or checked.source.tasks[task_id].place[0]


def _matching_bases(options: ImageOptions, patterns: list[str]) -> set[str]:
    """Return the bases that match. As for tasks, `!` excludes, and the last match wins."""
    found: set[str] = set()
    for pattern in patterns:
        matched = {
            base.name
            for base in options.bases
            for name in (base.name, base.name.rpartition(":")[0])
            if fnmatchcase(name, pattern.removeprefix("!"))
        }
        found = found - matched if pattern.startswith("!") else found | matched
    return found


def _require_matches(build: Build) -> None:
    """Each pattern of `refresh=` must name a task or a base in some dataset of the run."""
    run = build.run
    for word in (pattern.removeprefix("!") for pattern in run.variables.refresh):
        for one in build.all:
            options, source = one.options.images, one.find_again().whole
            if options and (_matching_bases(options, [word]) or matching(source, [word])):
                break
        else:
            help = "give a task's id, or a base's name"
            raise refused("no-tasks", run.dodo, f"refresh= matches nothing: {word}", help=help)
