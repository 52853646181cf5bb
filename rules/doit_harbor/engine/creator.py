"""The rows of the rule table as doit tasks."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TextIO

import doit
from doit.exceptions import InvalidCommand

from harbor_publisher.base.diagnostics import causes, printable, render
from harbor_publisher.base.problems import Refused, collecting, raise_any

from ..declare import Dataset, reject
from ..graph import RULES
from ..rule import AFTER, If, Rule
from ..run import DatasetRun, Run
from ..usage import long_help, slip_in
from ..variables import read_variables, wrong_variables
from . import host
from .driver import Driver, Target

_NOT_CAPTURED = {"capture": False}


def harbor_rules(*datasets: Dataset) -> Callable[[], Iterator[Any]]:
    """A doit task creator for `datasets`. Assign it to `task_publish` in dodo.py."""
    if not datasets or not all(isinstance(dataset, Dataset) for dataset in datasets):
        reject("harbor_rules takes one or more Dataset(...), each as an argument of its own")
    dodo = host.dodo_file()

    def task_publish() -> Iterator[Any]:
        variables = read_variables(host.variables(), dodo, len(datasets))
        workdir = doit.get_initial_workdir() or os.getcwd()
        run = Run(dodo, workdir, variables, host.store(), host.state_file(), datasets)
        creator = _Creator(Driver(run))
        host.admit(creator.driver)

        def last(taken: set[str]) -> Iterator[Any]:
            """By now the user's tasks are known, and all of their code is loaded."""
            faults = list(wrong_variables(variables, dodo, len(datasets)))
            for dataset in run.datasets:
                dataset.faults += faults
            for rule in RULES:
                if rule.steps_aside and rule.name not in taken:
                    yield from creator.tasks(rule)
            creator.point_out_slips(taken)

        for rule in RULES:
            if not rule.steps_aside:
                yield from creator.tasks(rule)
        yield from host.create_last(last)

    return task_publish


class _Creator:
    def __init__(self, driver: Driver) -> None:
        self.driver, self._run = driver, driver.run
        self._command, self._words = host.command_line()
        self._members: dict[tuple[str, str], list[str]] = {}
        """The targets that a rule with `each` stands for, by rule and dataset."""

    def tasks(self, rule: Rule) -> Iterator[Any]:
        """A rule's targets for each dataset, and the command that stands for them all."""
        members: list[str] = []
        for dataset in self._run.datasets:
            if rule.each:
                ids = [*rule.each(dataset), *self._named_ids(rule, dataset)]
                yield from (tasks := list(self._for_each(rule, dataset, ids)))
                finders = [r.name for r in RULES if r.finds and r.finds[0] == rule.name]
                names = [*(task.name for task in tasks), *map(dataset.target, finders)]
                self._members[rule.name, dataset.name] = names
                members += names
            else:
                yield self._finder(rule, dataset) if rule.finds else self._one(rule, dataset)
                members.append(dataset.target(rule.name))
        if rule.help:
            target = Target(None, None, members)
            yield self._task(rule.name, target, has_subtask=True, doc=self._help(rule))

    def point_out_slips(self, taken: set[str]) -> None:
        """doit would only say that it knows no such task or option."""
        words = self._words if self._command == "run" else []
        for before, word, following in zip(words, words[1:], [*words[2:], ""], strict=False):
            if word in taken or self.driver.owns(word) or not self.driver.owns(before):
                continue
            if cure := slip_in(self._run, word, following):
                raise InvalidCommand(printable(f"`doit {before}` takes no {word}: write {cure}"))

    def _one(self, rule: Rule, dataset: DatasetRun) -> Any:
        more: dict[str, Any] = {}
        if rule.help:
            more.update(subtask_of=rule.name, doc=self._help(rule))
        if rule.clean:
            more.update(clean=partial(_clean, rule, dataset))
        target = Target(rule, dataset, self._task_dep(rule, dataset))
        return self._task(dataset.target(rule.name), target, **more)

    def _for_each(self, rule: Rule, dataset: DatasetRun, ids: Iterable[str]) -> Iterator[Any]:
        task_dep = self._task_dep(rule, dataset)
        for task_id in filter(None, ids):
            if not self.driver.owns(name := dataset.target(rule.name, task_id)):
                target = Target(rule, dataset, task_dep, task_id)
                yield self._task(name, target, subtask_of=rule.name)

    def _named_ids(self, rule: Rule, dataset: DatasetRun) -> list[str]:
        """A task on the command line gets a target, since an `after` task may yet make it."""
        prefix = f"{dataset.target(rule.name)}/"
        ids = [word.removeprefix(prefix) for word in self._words if dataset.declared.after]
        return [id for id in ids if dataset.target(rule.name, id) in self._words]

    def _finder(self, rule: Rule, dataset: DatasetRun) -> Any:
        """A target that doit replaces, once its needs are done, by those that it then finds."""
        name = dataset.target(rule.name)

        def found_later() -> Iterator[Any]:
            assert rule.finds
            of, find = rule.finds
            values = [dataset.values.get(need) for need in rule.needs]
            ids = () if None in values else find(dataset, *values)
            new = list(self._for_each(next(r for r in RULES if r.name == of), dataset, ids))
            yield from new
            yield self._task(name, Target(None, None, [t.name for t in new]), has_subtask=True)

        target = Target(None, None, self._task_dep(rule, dataset))
        return self._task(name, target, later=found_later)

    def _task_dep(self, rule: Rule, dataset: DatasetRun) -> list[str]:
        names = []
        for need in (*rule.waits, *rule.needs):
            if isinstance(need, If):
                names += [dataset.target(need.rule)] if need.holds(dataset) else []
            elif need == AFTER:  # To ignore a generator is to ask for the source as it is.
                names += [name for name in dataset.declared.after if not host.is_ignored(name)]
            else:
                names += self._members.get((need, dataset.name), [dataset.target(need)])
        return names

    def _task(self, name: str, target: Target, **more: Any) -> Any:
        self.driver.targets[name] = target
        if self._command == "info" and name in self._words and target.rule and target.rule.info:
            with collecting([]):
                more["meta"] = target.rule.info(*target.arguments())
        task = {
            "name": name,
            "task_dep": target.task_dep,
            "uptodate": [self.driver.uptodate],
            "actions": [self.driver.act] if target.rule else None,
            "io": _NOT_CAPTURED,
        }
        return host.make_task(task | more)

    def _help(self, rule: Rule) -> str:
        return long_help(rule) if self._command == "help" else rule.help


def _clean(rule: Rule, dataset: DatasetRun, outstream: TextIO, dryrun: bool) -> None:
    assert rule.clean
    name = dataset.target(rule.name)
    try:
        raise_any(dataset.faults)
        for line in rule.clean(dataset, dryrun):
            print(printable(f"{name} - {line}"), file=outstream)
    except Refused as refusal:
        lines = render(causes(refusal.problems), os.getcwd())
        raise InvalidCommand("\n".join([f"{name} was not cleaned", *lines])) from None
