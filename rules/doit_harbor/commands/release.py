"""`doit release`."""

from collections.abc import Iterator

from harbor_publisher.base.problems import Problem

from ..build import Build
from .check import check_dataset
from .images import require_pins
from .publish import commit
from .trial import play


def release(build: Build) -> None:
    tasks, root = check_dataset(build)
    assert root
    build.require_success("grade", "trial", "publish")
    require_pins(build, tasks)
    if build.trials_gate("release"):
        play(build)
    commit(build)
    if root.release:
        root.release.record(build.options.lock)
        build.outcome.diff, build.outcome.released = root.release.diff, True
    else:
        build.outcome.notes.append("it has no lock, so it was only published")


def misuses(build: Build) -> Iterator[Problem]:
    run = build.run
    if not any(one.options.lock for one in build.all if one.is_asked("release")):
        yield Problem("no-lock", run.dodo, "`doit release` needs a lock")
    elif run.variables.source:
        message = "with source=, a release would record in the lock that all other tasks are gone"
        cure = "use `doit publish source=...`, or declare a Dataset with a lock of its own"
        yield Problem("bad-variable", run.dodo, message, help=cure)
