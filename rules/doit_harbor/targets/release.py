"""`release:<name>`: what was published is recorded in the lock."""

from collections.abc import Iterator

from harbor_publisher.base.problems import Problem

from ..handed import Gated
from ..run import DatasetRun


def record(dataset: DatasetRun, gated: Gated) -> None:
    assert gated.root
    if release := gated.root.release:
        release.record(dataset.options.lock)
        dataset.outcome.diff = release.diff
    else:
        dataset.outcome.notes.append("it has no lock, so it was only published")


def misuses(dataset: DatasetRun) -> Iterator[Problem]:
    run = dataset.run
    if not any(one.options.lock for one in run.datasets if one.wants("release")):
        yield Problem("no-lock", run.dodo, "`doit release` needs a lock")
    elif run.variables.source:
        message = "with source=, a release would record in the lock that all other tasks are gone"
        cure = "use `doit publish source=...`, or declare a Dataset with a lock of its own"
        yield Problem("bad-variable", run.dodo, message, help=cure)
