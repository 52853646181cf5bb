"""The demands that several commands make of a dataset, given the others."""

import os
from collections.abc import Iterator, Mapping
from itertools import chain

from harbor_publisher import pipeline
from harbor_publisher.base.names import inside
from harbor_publisher.base.problems import Problem, collecting, refused
from harbor_publisher.model.layout import ROOT_FOLDERS
from harbor_publisher.model.summary import Summary
from harbor_publisher.pipeline import Source, TaskSource, is_misleading

from .build import Build
from .narrowing import Found, matching


def require_lint(build: Build) -> None:
    harbor = build.run.installed
    if build.options.lint and not harbor.has_lint:
        lacking = (
            f"Harbor {harbor.version} has none" if harbor.version else "Harbor is not installed"
        )
        message = f"lint=True needs Harbor's lint, but {lacking}"
        raise refused("lint-unavailable", build.run.dodo, message)


def require_matches(build: Build, found: Found) -> None:
    """Each pattern of `only=` and `reuse=` must match in some dataset of the run."""
    run = build.run
    only = set(found.unmatched)
    reuse = {word for word in run.variables.reuse if not matching(found.whole, [word.lstrip("!")])}
    for other in build.others() if only or reuse else ():
        if not (other.will_stage or other.is_asked("preview")):
            continue
        if _is_still_to_be_made(other):
            return  # That dataset runs this check after its generator.
        theirs = other.find_again()
        only &= set(theirs.unmatched)
        reuse = {word for word in reuse if not matching(theirs.whole, [word.lstrip("!")])}
    for name, unmatched in (("only", only), ("reuse", reuse)):
        if unmatched:
            message = f"{name}= matches no task: {', '.join(sorted(unmatched))}"
            hint = "`doit list --all stage` shows the ids"
            if any(not problem.task for problem in found.whole.problems):
                hint = "a fault in the source may hide it: `doit check` names that"
            raise refused("no-tasks", run.dodo, message, help=hint)


def require_passes_apart(build: Build) -> None:
    """The folder of `passes=` would be published with a task, or deleted with an output."""
    if not (passes := build.run.variables.passes):
        return
    base = os.path.realpath(build.options.base)
    folder = os.path.realpath(os.path.join(base, passes))
    top = os.path.relpath(folder, base).partition("/")[0]
    for one in build.all:
        source = one.found.whole
        tasks = {task.folder for task in (*source.tasks.values(), *source.unselected)}
        layers = {layer.path for layer in one.options.shared}
        for place in sorted({one.output.path, one.output.work, *tasks, *layers}):
            # A repo that is one task has no other place for it than beside that task's files.
            is_beside = place == base and place in tasks and top not in (".", "rows", *ROOT_FOLDERS)
            if inside(folder, place) and not is_beside:
                message = f"passes={passes} is inside {os.path.relpath(place, base)}"
                hint = "name a folder outside every task, shared layer and output"
                raise refused("bad-variable", build.run.dodo, message, help=hint)


def namesakes(build: Build) -> Iterator[Problem]:
    for other in build.others():
        if build.hub_name and build.hub_name == other.hub_name:
            names = " and ".join(sorted([build.name, other.name]))
            message = f"{names} are both {build.hub_name} on the hub, so one replaces the other"
            yield Problem("same-hub-name", build.found.whole.manifest or "", message)


def unused_bases(build: Build, summaries: Mapping[str, Summary]) -> Iterator[Problem]:
    """Warn of each base that no task uses, in any dataset that has the same Images."""
    if not (images := build.options.images):
        return
    unused = {base.name: base for base in images.bases}
    sharing = [other for other in build.others() if other.options.images == images]
    if any(map(_is_still_to_be_made, sharing)):
        return
    theirs = (summary for other in sharing for summary in _summaries_of(other))
    overridden = set()
    for summary in chain(summaries.values(), theirs):
        if summary.images:
            overridden.update(summary.images.overridden)
            for name in summary.images.bases:
                unused.pop(name, None)
        if not unused:
            return
    for name, base in unused.items():
        message, help = f"no task uses the base {name}", ""
        if name in overridden:
            message += ": the tasks that name it have a docker_image, which Harbor prefers"
            help = "remove docker_image from their task.toml, or the base from Images(bases=...)"
        yield Problem("unused-base", base.dockerfile, message, help=help)


def _summaries_of(build: Build) -> Iterator[Summary]:
    for task in build.find_again().whole.tasks.values():
        with collecting([]):  # What is broken there is that dataset's to report.
            yield build.inspection.summary(task)


def version_clashes(
    build: Build, source: Source, summaries: Mapping[str, Summary]
) -> Iterator[Problem]:
    """Harbor knows a task by its name, so a name and a version must be one content everywhere."""
    others = [other for other in build.others() if build.options.lock or other.options.lock]
    for names, id, theirs in _tasks_of_one_name(build, others, source, summaries):
        if is_misleading(summaries[id], theirs):
            message = f"{names} would give one name and version to two contents"
            yield source.tasks[id].own(Problem("version-clash", "", message))


def name_clashes(
    build: Build, source: Source, summaries: Mapping[str, Summary]
) -> Iterator[Problem]:
    """Warn where two datasets without a lock publish two contents as one task."""
    others = [other for other in build.others() if not (build.options.lock or other.options.lock)]
    for names, id, theirs in _tasks_of_one_name(build, others, source, summaries):
        ours = summaries[id]
        are_two_versions = ours.version and theirs.version and ours.version != theirs.version
        if ours.hub_digest != theirs.hub_digest and not are_two_versions:
            message = f"{names} publish two different tasks under one [task].name"
            yield source.tasks[id].own(Problem("same-task-name", "", message, detail=ours.name))


def _tasks_of_one_name(
    build: Build, others: list[Build], source: Source, summaries: Mapping[str, Summary]
) -> Iterator[tuple[str, str, Summary]]:
    """Yield the two datasets' names, our task's id, and their task that has the same name."""
    ids = {summary.name: id for id, summary in summaries.items() if summary.name and others}
    for other in others if ids else ():
        if _is_still_to_be_made(other):
            continue  # That dataset runs this check after its generator.
        for theirs in other.found.whole.tasks.values():
            with collecting([]):  # What is broken there is that dataset's to report.
                if theirs.id in summaries and _is_made_alike(
                    build, source.tasks[theirs.id], other, theirs
                ):
                    continue
                record = other.recall(theirs.id)
                reader = other.inspection.freshness.reader
                name = record.task.summary.name if record else pipeline.name_of(theirs, reader)
                if name not in ids:
                    continue
                summary = other.inspection.summary(theirs)
                if summary.name == name:
                    yield " and ".join(sorted([build.name, other.name])), ids[name], summary


def _is_still_to_be_made(other: Build) -> bool:
    return not other.after_has_run and (other.will_stage or other.is_asked("preview"))


def _is_made_alike(one: Build, task: TaskSource, other: Build, theirs: TaskSource) -> bool:
    """Tell whether both build the task from the same files in the same way, as a subset does."""
    same_versions = bool(one.options.lock) == bool(other.options.lock)
    return same_versions and task == theirs and one.options.shaping == other.options.shaping
