"""The rule set as doit tasks."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TextIO

from doit.exceptions import InvalidCommand

from harbor_publisher import pipeline
from harbor_publisher.base.diagnostics import causes, printable, render
from harbor_publisher.base.problems import Refused, collecting

from ..declare import Dataset, reject
from ..graph import COMMANDS, RULES, YIELDING, Rule, needs
from ..run import Run, Share, share_out
from ..targets.publish import clean
from ..variables import read_variables
from . import host
from .driver import Driver, Step

_NOT_CAPTURED = {"capture": False}


def harbor_rules(*datasets: Dataset) -> Callable[[], Iterator[Any]]:
    """A doit task creator for `datasets`. Assign it to `task_publish` in dodo.py."""
    if not datasets or not all(isinstance(dataset, Dataset) for dataset in datasets):
        reject("harbor_rules takes one or more Dataset(...), each as an argument of its own")
    dodo = host.dodo_file()

    def task_publish() -> Iterator[Any]:
        run = Run(dodo, read_variables(host.variables(), dodo, len(datasets)), host.store())
        share_out(run, datasets)
        driver = Driver(run)
        host.admit(driver)

        def yielding(taken: set[str]) -> Iterator[Any]:
            for rule in RULES:
                if rule.name in YIELDING - taken:
                    yield from _tasks(driver, rule)

        for rule in RULES:
            if rule.name not in YIELDING:
                yield from _tasks(driver, rule)
        yield from host.create_last(yielding)

    return task_publish


def _tasks(driver: Driver, rule: Rule) -> Iterator[Any]:
    """A rule's target for each dataset, and the command that stands for them all."""
    members: list[str] = []
    for share in driver.shares:
        if rule.name == "stage":
            yield from _stages(driver, rule, share)
            members += share.stages
            continue
        members.append(name := share.target(rule.name))
        task_dep = [target for need in needs(rule, share) for target in _targets(share, need)]
        more: dict[str, Any] = {}
        if rule.name in COMMANDS:
            more = {"subtask_of": rule.name, "doc": COMMANDS[rule.name]}
        if rule.name == "publish":
            more["clean"] = partial(_clean, share)
        yield _task(driver, name, Step(rule, share, task_dep), **more)
    if rule.name in COMMANDS:
        step = Step(None, None, members)
        yield _task(driver, rule.name, step, has_subtask=True, doc=COMMANDS[rule.name])


def _task(driver: Driver, name: str, step: Step, **more: Any) -> Any:
    driver.steps[name] = step
    task = {
        "name": name,
        "task_dep": step.task_dep,
        "uptodate": [driver.uptodate],
        "actions": [driver.act] if step.rule else None,
        "io": _NOT_CAPTURED,
    }
    return host.make_task(task | more)


def _targets(share: Share, need: str) -> list[str]:
    if need == "after":
        # To ignore a generator is to ask for the source as it is.
        return [name for name in share.dataset.after if not host.is_ignored(name)]
    return share.stages if need == "stage" else [share.target(need)]


def _stages(driver: Driver, rule: Rule, share: Share) -> Iterator[Any]:
    """A target for each task. A bad one gets one that fails, as may one that `after` makes."""
    command, words = host.command_line()
    ids = [*share.source.tasks, *(problem.task for problem in share.source.problems)]
    prefix = f"{share.target('stage')}/"
    for word in words if share.dataset.after else ():
        if word == share.target("stage", word.removeprefix(prefix)):
            ids.append(word.removeprefix(prefix))
    source, late = [share.target("_source")], share.target("_stages")

    def stages(ids: Iterable[str]) -> Iterator[Any]:
        for task_id in filter(None, ids):
            name, meta = share.target("stage", task_id), None
            if command == "info" and name in words and task_id in share.source.tasks:
                with collecting([]):
                    meta = pipeline.describe(share.freshness.reader, share.source.tasks[task_id])
            if name not in driver.steps:
                step = Step(rule, share, source, task_id)
                yield _task(driver, name, step, subtask_of="stage", meta=meta)

    def found_later() -> Iterator[Any]:
        """The tasks that `after` made, or that came while this run waited for the lock."""
        yield from (new := list(stages(share.source.tasks)))
        yield _task(driver, late, Step(None, None, [task.name for task in new]), has_subtask=True)

    yield from (first := list(stages(ids)))
    yield _task(driver, late, Step(None, None, source), later=found_later)
    share.stages = [*(task.name for task in first), late]


def _clean(share: Share, outstream: TextIO, dryrun: bool) -> None:
    name, base = share.target("publish"), os.getcwd()
    try:
        for line in clean(share, dryrun, base):
            print(printable(f"{name} - {line}"), file=outstream)
    except Refused as refusal:
        lines = render(causes(refusal.problems), base)
        raise InvalidCommand("\n".join([f"{name} was not cleaned", *lines])) from None
