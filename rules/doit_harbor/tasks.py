"""The rule set, as doit task dicts. Start reading here.

    the user's `after` tasks -> stage:<dataset>/<id> -> <command>:<dataset>

doit's graph gives the names and the order, but `stage.py` schedules the work. The first `uptodate`
of a dataset takes its lock. The first stale target starts every build in our pool, and each target
then only waits for its own. A command builds what has no target.

Each command is a plain function in `commands/`.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TextIO

from doit.exceptions import InvalidCommand, TaskFailed

from harbor_publisher.base.diagnostics import causes, printable, render
from harbor_publisher.base.problems import Refused, collecting

from . import runner, stage, usage
from .build import Build, make_builds
from .commands import Command, available_commands
from .declare import Dataset, reject
from .hooks import RunHooks
from .signals import hide_interrupt_traceback

TaskDict = dict[str, Any]


def harbor_rules(*datasets: Dataset) -> Callable[[], Iterator[TaskDict]]:
    """Make a doit task creator for `datasets`. Assign it to `task_publish` in dodo.py."""
    if not datasets or not all(isinstance(dataset, Dataset) for dataset in datasets):
        reject("harbor_rules takes one or more Dataset(...), each as an argument of its own")
    dodo = runner.dodo_file()
    hide_interrupt_traceback()

    def task_publish() -> Iterator[TaskDict]:
        typed = runner.command_line()
        builds = make_builds(dodo, datasets, typed, runner.state())
        commands = available_commands()
        hooks = RunHooks(builds, commands)
        runner.install_runner(hooks)
        if typed.command in ("forget", "clean"):
            runner.on_forget(builds[0].run.forget)

        def last_tasks(taken: set[str], needed: set[str]) -> Iterator[TaskDict]:
            """doit calls this last, when the user's tasks are known and their code is loaded."""
            for command in commands:
                if command.optional and command.name not in taken:
                    yield from command_tasks(command, builds, hooks)
            for build in builds:
                for task_id in build.named_rows({*typed.selected, *needed} - taken):
                    task = hooks.register(stage_task(build, task_id), build, task_id)
                    # As a subtask, it would bring a second group named `stage`.
                    task["basename"] = f"stage:{task.pop('name')}"
                    yield task
            usage.check_command_line(builds, hooks.owns, taken)

        for command in commands:
            if not command.optional:
                yield from command_tasks(command, builds, hooks)
        for build in builds:
            for task_id in build.task_ids:
                yield hooks.register(stage_task(build, task_id), build, task_id)
        runner.create_last(last_tasks)

    return task_publish


def command_tasks(command: Command, builds: list[Build], hooks: RunHooks) -> Iterator[TaskDict]:
    """Yield a command's target for each dataset, and the group that runs them all."""
    yield hooks.register({"basename": command.name, "name": None, "doc": command.help})
    for build in builds:
        yield hooks.register(command_task(command, build), build)


def stage_task(build: Build, task_id: str) -> TaskDict:
    return {
        "basename": "stage",
        "name": build.subtask(task_id),
        "task_dep": build.after,
        "uptodate": [_UpToDate(partial(stage.why_stale, build, task_id))],
        "actions": [(_run_stage, [build, task_id])],
        "meta": _meta(
            build, build.target("stage", task_id), partial(stage.describe, build, task_id)
        ),
        "io": {"capture": False},
    }


def command_task(command: Command, build: Build) -> TaskDict:
    task_dep = build.after if command.needs_after else []
    if command.needs_stage:
        task_dep = [*task_dep, *build.stage_targets]
    return {
        "basename": command.name,
        "name": build.subtask(),
        "doc": command.help,
        "task_dep": task_dep,
        "uptodate": [_UpToDate(partial(command.why, build))],
        "actions": [(_run_command, [command, build])],
        "clean": [partial(_clean, command, build)] if command.clean else [],
        "meta": _meta(build, build.target(command.name), partial(command.describe, build)),
        "io": {"capture": False},
    }


def _run_stage(build: Build, task_id: str) -> Any:
    try:
        return stage.stage_one(build, task_id)
    except Refused as refusal:
        return _failure(build, refusal)


def _run_command(command: Command, build: Build) -> Any:
    try:
        build.require_no_fault()
        command.run(build)
    except Exception as error:
        # `doit status publish` must publish, although `status` fails when there is work to do.
        build.is_stopped |= command.name != "status"
        if isinstance(error, Refused):
            return _failure(build, error)
        raise
    # doit stores what an action returns, and `result_dep("publish")` compares it.
    return {"digest": build.output_digest} if command.name == "publish" else None


def _failure(build: Build, refusal: Refused) -> Any:
    build.outcome.problems += refusal.problems
    return TaskFailed("see doit-harbor's report")


def _clean(command: Command, build: Build, outstream: TextIO, dryrun: bool) -> None:
    assert command.clean
    name = build.target(command.name)
    try:
        build.require_no_fault()
        for line in command.clean(build, dryrun):
            print(printable(f"{name} - {line}"), file=outstream)
    except Refused as refusal:
        lines = render(causes(refusal.problems), build.run.workdir)
        raise InvalidCommand("\n".join([f"{name} was not cleaned", *lines])) from None


def _meta(build: Build, name: str, describe: Callable[[], TaskDict | None]) -> TaskDict | None:
    """`doit info` prints a task's `meta`, which is too costly to work out for every target."""
    if build.run.typed.command == "info" and name in build.run.typed.words:
        with collecting([]):
            return describe()
    return None


class _UpToDate:
    """An `uptodate` check that says why it failed when `doit info` prints it."""

    __signature__ = inspect.Signature()  # doit would work this out anew for every task.

    def __init__(self, why: Callable[[], str | None]) -> None:
        self._why = why
        self._reason: str | None = None

    def __call__(self) -> bool:
        try:
            self._reason = self._why()
        except Refused as refusal:
            self._reason = refusal.problems[0].message if refusal.problems else "it has failed"
        return self._reason is None

    def __str__(self) -> str:
        return printable(self._reason or "up to date")
