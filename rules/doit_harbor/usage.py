"""What the rule table says about a command line: its help, and what is wrong with it."""

import os
from collections.abc import Iterator

from harbor_publisher.base.names import inside
from harbor_publisher.base.problems import Problem

from .graph import RULES
from .rule import If, Rule
from .run import DatasetRun, Run
from .variables import OF_EVERY_COMMAND, VARIABLES, untaken


def long_help(rule: Rule) -> str:
    names = [name for name in VARIABLES if name in _takes(rule) or name in OF_EVERY_COMMAND]
    forms = {f"{name}={VARIABLES[name].form}": VARIABLES[name].help for name in names}
    return "\n".join([rule.help, "", *(f"  {form:34}{text}" for form, text in forms.items())])


def slip_in(run: Run, word: str, following: str) -> str | None:
    """The variable that was meant by a flag, or by a task's id or path, after a command."""
    name, _, value = word.removeprefix("--").partition("=")
    if word.startswith("--") and name in VARIABLES:
        if not value and following and VARIABLES[name].parse(following) is not None:
            value = following
        return f"{name}={value or VARIABLES[name].form.partition('|')[0]}"
    last = os.path.basename(word.rstrip("/"))
    is_task = any(last in dataset.found.whole.tasks for dataset in run.datasets)
    path = os.path.realpath(os.path.join(run.workdir, word))
    is_in_source = any(inside(path, dataset.found.whole.folder) for dataset in run.datasets)
    if (is_task or (is_in_source and os.path.isdir(path))) and ":" not in word:
        return f"only={word}, after {_commands_taking('only')}"
    return None


def misuses(dataset: DatasetRun) -> Iterator[Problem]:
    """What is wrong with the commands as they were given, so that none of them starts."""
    run = dataset.run
    asked = [rule for rule in RULES if dataset.wants(rule.name)]
    for name in sorted(run.variables.ours & {"only", "shard"}):
        if any(rule.whole for rule in asked):
            message = f"{name}= is for {_commands_taking(name)}: an output holds the whole dataset"
            cure = "to publish a part, declare it with Dataset(select=[...])"
            if name == "shard":
                cure = "give each shard passes=DIR, and then publish with all their files"
            yield Problem("bad-variable", run.dodo, message, help=cure)
            return
    in_run = [rule for rule in RULES if any(one.wants(rule.name) for one in run.datasets)]
    for name in untaken(run.variables, {name for rule in in_run for name in rule.takes}):
        cure = f"it is for {_commands_taking(name)}; `doit help <command>` says more"
        if any(name in _takes(rule) for rule in in_run):
            cure = "this run plays no trial: use `doit trial`, or declare Trials(on='publish')"
        yield Problem("bad-variable", run.dodo, f"no command of this run takes {name}=", help=cure)
    for rule in asked:
        yield from rule.misuses(dataset) if rule.misuses else ()


def _takes(rule: Rule) -> set[str]:
    """The variables of a rule, and of those that it may run first."""
    names = {need.rule if isinstance(need, If) else need for need in (*rule.needs, *rule.waits)}
    return set(rule.takes).union(*(_takes(other) for other in RULES if other.name in names))


def _commands_taking(name: str) -> str:
    *others, last = [rule.name for rule in RULES if rule.help and name in _takes(rule)]
    return f"{', '.join(others)} or {last}" if others else last
