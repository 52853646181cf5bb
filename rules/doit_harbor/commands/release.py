"""`doit release` records the next versions in the lock, and publishes them."""

from collections.abc import Iterator

from harbor_publisher.base.problems import Problem

from ..build import Build
from .check import check_dataset
from .publish import commit
from .record import record_release


def release(build: Build) -> None:
    check_dataset(build)
    record_release(build)
    commit(build)


def misuses(build: Build) -> Iterator[Problem]:
    run = build.run
    if not any(one.options.lock for one in build.all if one.is_asked("release")):
        yield Problem("no-lock", run.dodo, "`doit release` needs a lock")
    elif run.variables.source:
        message = "with source=, a release would record in the lock that all other tasks are gone"
        help = "use `doit publish source=...`, or declare a Dataset with a lock of its own"
        yield Problem("bad-variable", run.dodo, message, help=help)
    elif "publish" in build.asked:
        # That publish writes the lock, so a failure of these could no longer stop the release.
        between = build.asked[build.asked.index("publish") : build.asked.index("release")]
        if {"grade", "trial"}.intersection(between):
            message = "`publish` would give out the release before `grade` or `trial` has passed"
            help = "leave out `publish`, since `release` publishes too"
            yield Problem("bad-variable", run.dodo, message, help=help)
