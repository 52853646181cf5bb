"""Help for the command line, and what is wrong with it."""

import os
import sys
from collections.abc import Callable, Iterator

from doit.exceptions import InvalidCommand

from harbor_publisher.base.diagnostics import causes, printable, render
from harbor_publisher.base.names import inside
from harbor_publisher.base.problems import Problem

from .build import Build
from .commands import COMMANDS, Command
from .run import Run
from .variables import OF_EVERY_COMMAND, OF_SOME_COMMANDS, VARIABLES, wrong_variables


def check_command_line(
    builds: list[Build], is_ours: Callable[[str], bool], taken: set[str]
) -> None:
    """Give help if it is asked for, and find what is wrong before doit acts on it.

    `taken` has the names of the tasks and targets that doit knows.
    """
    run = builds[0].run
    doits_command, words = run.typed.command, run.typed.words
    faults = list(wrong_variables(run.variables, run.dodo, len(builds)))
    for build in builds:
        build.faults += faults
    if doits_command == "help" and words and is_ours(words[-1]):
        _exit_with_help(words[-1])
    if doits_command != "run":
        if faults := faults or list(_unused_by_doit(run, doits_command, words)):
            lines = render(causes(faults), run.workdir)
            raise InvalidCommand("\n".join([f"`doit {doits_command}` did nothing", *lines]))
        return
    for before, word, following in zip(words, words[1:], [*words[2:], ""], strict=False):
        if word in taken or is_ours(word) or not is_ours(before):
            continue
        if word in ("--help", "-h"):
            _exit_with_help(before)
        if meant := _meant_variable(builds, word, following):
            raise InvalidCommand(printable(f"`doit {before}` takes no {word}: write {meant}"))


def misuses(build: Build) -> Iterator[Problem]:
    """Say what is wrong with the dataset's commands as they were given, so that none starts."""
    run, given = build.run, build.run.variables.ours & OF_SOME_COMMANDS.keys()
    asked = _commands_of(build)
    for name in sorted(given & {"only", "shard"}):
        whole = [command.name for command in asked if "only" not in command.variables]
        if whole == ["diff"]:
            hint = f"run it by itself, without {name}="
            yield Problem("bad-variable", run.dodo, f"`doit diff` takes no {name}=", help=hint)
            return
        if whole:
            message = f"{name}= is for {_commands_taking(name)}: an output holds the whole dataset"
            hint = "to publish a part, declare it with Dataset(select=[...])"
            if name == "shard":
                hint = "give each shard passes=DIR, and then publish with all their files"
            yield Problem("bad-variable", run.dodo, message, help=hint)
            return
    taken = {
        name for one in build.all for command in _commands_of(one) for name in command.variables
    }
    plays = any(one.will_play for one in build.all)
    for name in sorted(given):
        if name not in taken:
            hint = f"it is for {_commands_taking(name)}; `doit help <command>` says more"
        elif name in ("repeat", "environment") and not plays:
            hint = "this run plays no trial: use `doit trial`, or declare Trials(on='publish')"
        else:
            continue
        yield Problem("bad-variable", run.dodo, f"no command of this run takes {name}=", help=hint)
    for command in asked:
        yield from command.misuses(build)


def _unused_by_doit(run: Run, doits_command: str, words: list[str]) -> Iterator[Problem]:
    """`doit forget trial only=a` would forget every task, and `doit clean only=a` clean all."""
    taken = {"source", "output"}
    if doits_command == "list":
        taken |= {"only", "shard"}
    elif doits_command == "info":
        named = [one for one in COMMANDS for word in words if word.partition(":")[0] == one.name]
        taken |= {name for command in named for name in command.variables}
    for name in sorted(run.variables.ours - taken):
        message, hint = f"`doit {doits_command}` takes no {name}=", f"leave {name}= out"
        if name in ("only", "shard") and doits_command in ("clean", "forget"):
            hint = "it acts on whole datasets; to replay one task, use `doit -a trial only=<id>`"
        yield Problem("bad-variable", run.dodo, message, help=hint)


def _commands_of(build: Build) -> list[Command]:
    """A run of stage targets alone counts as `doit stage`."""
    names = build.asked or (["stage"] if build.asked_tasks else [])
    return [command for command in COMMANDS if command.name in names]


def _commands_taking(name: str) -> str:
    *others, last = [command.name for command in COMMANDS if name in command.variables]
    return f"{', '.join(others)} or {last}" if others else last


def _exit_with_help(target: str) -> None:
    """doit would show only the first line of a task's `doc`, and takes no `--help` after a task."""
    [command] = [command for command in COMMANDS if command.name == target.partition(":")[0]]
    print(f"{target}  {command.help}\n")
    for name, variable in VARIABLES.items():
        if name in {*command.variables, *OF_EVERY_COMMAND} - {*command.refuses}:
            print(f"  {name + '=' + variable.form:34}{variable.help}")
    sys.exit(0)


def _meant_variable(builds: list[Build], word: str, following: str) -> str | None:
    """Name the variable that was meant by a flag, or by a task's id or path, after a command."""
    name, _, value = word.removeprefix("--").partition("=")
    if word.startswith("--") and name in VARIABLES:
        if not value and following and VARIABLES[name].parse(following) is not None:
            value = following
        return f"{name}={value or VARIABLES[name].form.partition('|')[0]}"
    last = os.path.basename(word.rstrip("/"))
    is_task = any(last in build.found.whole.tasks for build in builds)
    path = os.path.realpath(os.path.join(builds[0].run.workdir, word))
    is_in_source = any(inside(path, build.found.whole.folder) for build in builds)
    if (is_task or (is_in_source and os.path.isdir(path))) and ":" not in word:
        return f"only={word}, after {_commands_taking('only')}"
    return None
