"""Each command is a function of a `Build`, whose lines are its steps in order."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from harbor_publisher.base.problems import Problem

from ..build import Build
from . import check, diff, grade, images, preview, publish, release, revision, status, trial


class Command(NamedTuple):
    name: str
    run: Callable[[Build], object]
    help: str
    variables: Sequence[str] = ()
    """It takes these variables, besides those that every command takes."""
    refuses: Sequence[str] = ()
    """The variables that it alone does not take. Its `misuses` says why."""
    needs_after: bool = True
    """If this is true, the dataset's `after` tasks run first."""
    needs_stage: bool = True
    """If this is true, every task's stage target runs first."""
    optional: bool = False
    """An optional command gives way to a task of the same name in the user's dodo.py."""
    misuses: Callable[[Build], Iterable[Problem]] = lambda build: ()
    """A check of how the command was asked for, before anything starts."""
    why: Callable[[Build], str | None] = lambda build: "it always runs"
    """Why the command has work to do, for `doit info`."""
    describe: Callable[[Build], dict[str, Any] | None] = lambda build: None
    """More for `doit info` to print."""
    clean: Callable[[Build, bool], Iterator[str]] | None = None
    """The work of `doit clean`, which yields what to say, and does nothing in a dry run."""


_OF_TRIALS = ("repeat", "environment", "passes")

COMMANDS = [
    Command(
        "stage",
        check.stage,
        "build task folders; stage:<dataset>/<id> is one of them",
        variables=["only"],
    ),
    Command(
        "check",
        check.check,
        "build and check what changed; leave the output alone",
        variables=["only"],
    ),
    Command(
        "trial",
        trial.trial,
        "play what changed in Harbor; leave the output alone",
        variables=["only", "shard", "against", *_OF_TRIALS],
        misuses=trial.misuses,
        why=trial.why,
        describe=trial.reasons,
    ),
    Command(
        "publish",
        publish.publish,
        "build what changed, swap the output",
        variables=_OF_TRIALS,
        clean=publish.clean,
    ),
    Command(
        "status",
        status.status,
        "say what a publish would add, change and remove; fail if anything",
        needs_after=False,
        needs_stage=False,
    ),
    Command(
        "grade",
        grade.grade,
        "run the changed Python verifiers on this machine",
        variables=["only", "workspace"],
        optional=True,
    ),
    Command(
        "preview",
        preview.preview,
        "build the tasks of only= into folders of their own, and print those",
        variables=["only"],
        needs_stage=False,
        optional=True,
        misuses=preview.misuses,
    ),
    Command(
        "diff",
        diff.diff,
        "say which old results still hold",
        variables=["against", "reuse"],
        optional=True,
        misuses=diff.misuses,
    ),
    Command(
        "images",
        images.images,
        "build and push the images that their lock lacks",
        variables=["refresh"],
        needs_stage=False,
        optional=True,
        misuses=images.misuses,
    ),
    Command(
        "release",
        release.release,
        "record the next versions in the lock, and publish them",
        variables=["reuse", *_OF_TRIALS],
        refuses=["source"],
        optional=True,
        misuses=release.misuses,
    ),
]

IN_A_RUN_OF_ALL = ("stage", "check", "publish")
"""Only these run when doit runs every task, as in a dodo.py with no `default_tasks`."""


def available_commands() -> list[Command]:
    """`against=` starts a second doit in a revision's files, and that one has a command more."""
    if revision.SNAPSHOT_FILE in os.environ:
        return [*COMMANDS, Command("_snapshot", revision.write_snapshot, "", needs_stage=False)]
    return COMMANDS
