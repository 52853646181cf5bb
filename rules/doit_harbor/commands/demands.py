"""What a release demands of a dataset that has passed its checks.

As `cargo publish` does, a release refuses what is unproven, or is not in git, unless `silence`
allows it. Every unmet demand is reported in one run, before any trial is played.
"""

from collections.abc import Callable, Iterable, Iterator

from harbor_publisher import pipeline
from harbor_publisher.base.problems import Problem, raise_any
from harbor_publisher.images.mix_ups import mixed_up_files
from harbor_publisher.images.unshared import unpinned_images, unshared_images
from harbor_publisher.proof.trials import missing_runner
from harbor_publisher.release import git_checks
from harbor_publisher.release.history import LockHistory
from harbor_publisher.release.versions import highest_versions

from ..build import Build, once
from .check import CheckedDataset, check_dataset
from .history import declared_proof, open_proof

Demand = Callable[[Build, CheckedDataset], Iterable[Problem]]


def every_task_has_a_name(build: Build, checked: CheckedDataset) -> Iterator[Problem]:
    for id, summary in checked.tasks.summaries.items():
        for warning in summary.warnings:
            if warning.code == "unversioned-task":
                yield checked.tasks.source.tasks[id].own(warning)


def the_manifest_lists_the_tasks(build: Build, checked: CheckedDataset) -> Iterable[Problem]:
    assert checked.root
    return (one for one in checked.root.warnings if one.code in ("unlisted-task", "orphan-pin"))


def git_has_every_file(build: Build, checked: CheckedDataset) -> Iterable[Problem]:
    assert checked.root
    found = build.silence.rest(
        pipeline.untracked_files(checked.tasks, checked.root, build.generated)
    )
    for id in {problem.task for problem in found if problem.task}:
        pipeline.unstage(build.output, id)  # The file may be a secret, so no copy stays.
    return found


def the_lock_will_be_true(build: Build, checked: CheckedDataset) -> Iterable[Problem]:
    if not (checked.root and (release := checked.root.release)):
        return []
    history, highest = build.run.once("locks", LockHistory), highest_versions(checked.tasks.reader)
    problems, notes = git_checks.check_release(release, build.options, highest, history)
    build.outcome.notes += notes
    return problems


def users_can_get_the_images(build: Build, checked: CheckedDataset) -> Iterator[Problem]:
    tasks = checked.tasks
    problems = list(unpinned_images(tasks.summaries))
    if build.waits_for_trials("release"):
        inputs = open_proof(build).inputs
        if inputs and inputs.digests:
            problems += unshared_images(tasks.summaries, inputs.digests.is_only_here)
    return (tasks.source.tasks[problem.task].own(problem) for problem in problems)


def no_build_mixes_up_files(build: Build, checked: CheckedDataset) -> Iterator[Problem]:
    tasks = checked.tasks
    return (tasks.source.tasks[one.task].own(one) for one in mixed_up_files(tasks.summaries))


def every_task_has_a_solution(build: Build, checked: CheckedDataset) -> Iterator[Problem]:
    for id, cases in open_proof(build).cases.items() if build.waits_for_trials("release") else ():
        if cases[0].role != "oracle":
            message = "the task has no solution, so nothing shows that its grader can ever pay"
            yield checked.tasks.source.tasks[id].own(Problem("no-solution", "", message))


def the_trials_can_start(build: Build, checked: CheckedDataset) -> Iterator[Problem]:
    if build.waits_for_trials("release"):
        yield from open_proof(build).leaks
        yield from missing_runner(open_proof(build), build.run.installed.version)


def no_task_is_known_to_fail(build: Build, checked: CheckedDataset) -> Iterable[Problem]:
    """What is about to be played again is judged by that trial."""
    due = open_proof(build).due() if build.will_play else {}
    replayed, proof = {(case.task, case.role) for case in due}, declared_proof(build)
    return [*proof.findings(replayed), *proof.known_failures(replayed)]


DEMANDS: list[Demand] = [
    every_task_has_a_name,
    the_manifest_lists_the_tasks,
    git_has_every_file,
    the_lock_will_be_true,
    users_can_get_the_images,
    no_build_mixes_up_files,
    every_task_has_a_solution,
    the_trials_can_start,
    no_task_is_known_to_fail,
]


@once
def require_demands(build: Build) -> None:
    """Refuse a run whose release, or whose publish with trials, has an unmet demand."""
    checked, demands = check_dataset(build), []
    if build.is_asked("release"):
        demands = DEMANDS
    elif build.is_asked("publish") and build.waits_for_trials("publish"):
        demands = [every_task_has_a_solution]
    unmet = [problem for demand in demands for problem in demand(build, checked)]
    # Some of these are only warnings for other commands.
    raise_any([problem._replace(denied=True) for problem in build.silence.rest(unmet)])
