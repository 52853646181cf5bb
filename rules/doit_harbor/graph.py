"""The rule set: which targets each dataset has, and what depends on what.

after -> _source -> stage:<id> ... -> _gate -> _play -> publish
                                        `-> check  `-> trial          status
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from doit.task import DelayedLoader

from .build import Build
from .declare import Dataset, dodo_file, reject
from .rule import DatasetRule, Group, Rule
from .run import Run
from .targets.gate import Check, Gate
from .targets.publish import Publish
from .targets.source import Source
from .targets.stage import Stage, stage_ids
from .targets.status import Status
from .targets.trial import Play, Trial

_VARIABLES = """

Variables, written as in Make after the task's name:
  source=DIR  output=DIR   in place of the Dataset's own, if there is only one
  strict=1                 warnings fail the build
  format=text|json|github  how to report"""
COMMANDS = {
    "publish": "build what changed, then swap the output in one step",
    "check": "build and check what changed; leave the output alone",
    "status": "say what a publish would add, change and remove; fail if anything",
    "trial": "play what changed in Harbor; leave the output alone",
    "stage": "build task folders; stage:<dataset>/<id> is one of them",
}


class _Doc(str):
    """One line for `doit list`, which formats it, and more for `doit help`, which prints it."""

    def __str__(self) -> str:
        return self + _VARIABLES

    def __format__(self, spec: str) -> str:
        return format(self[:], spec)


def harbor_rules(*datasets: Dataset) -> Callable[[], Iterator[Any]]:
    """A doit task creator for `datasets`. Assign it to `task_publish` in dodo.py."""
    if not datasets or not all(isinstance(dataset, Dataset) for dataset in datasets):
        reject("harbor_rules takes one or more Dataset(...), each as an argument of its own")
    dodo = dodo_file()

    def task_publish() -> Iterator[Rule]:
        run = Run(datasets, dodo)
        rules = [rule for build in run.builds for rule in _rules(run, build)]
        for command, doc in COMMANDS.items():
            members = [rule for rule in rules if rule.subtask_of == command]
            group = Group(run, command, _Doc(doc), members)
            group.task_dep += [b.target("_stages") for b in run.builds if command == "stage"]
            yield group
        yield from rules

    return task_publish


def _rules(run: Run, build: Build) -> Iterator[Rule]:
    source = Source(run, build, task_dep=_unless_ignored(run, build.dataset.after))
    known = stage_ids(build)

    def stages(ids: Iterable[str]) -> list[Rule]:
        return [Stage(run, build, id, task_dep=[source.name], subtask_of="stage") for id in ids]

    def found_later() -> Iterator[Rule]:
        """The tasks that `after` made, or that came while this run waited for the lock."""
        yield from (new := stages(id for id in build.source.tasks if id not in known))
        yield Rule(run, later.name, task_dep=_unless_ignored(run, (rule.name for rule in new)))

    first = stages(known)
    later = Rule(run, build.target("_stages"), loader=DelayedLoader(found_later, source.name))
    passing = _unless_ignored(run, (rule.name for rule in first))
    # With the source first no stage has to wait for it, so doit keeps them in order.
    gate = Gate(run, build, task_dep=[source.name, *passing, later.name])
    play = Play(run, build, task_dep=[gate.name])

    def command(kind: type[DatasetRule], *needs: Rule) -> Rule:
        # `doit -s` drops a task_dep, but not a calc_dep. `forget -s` and `clean` follow setup.
        names = [rule.name for rule in needs]
        doc = COMMANDS[kind.kind]
        return kind(run, build, calc_dep=names, setup=names, subtask_of=kind.kind, doc=doc)

    yield from (source, *first, later, gate, play)
    yield command(Check, gate)
    yield command(Trial, play)
    yield command(Publish, play if build.dataset.trials else gate)
    yield command(Status)


def _unless_ignored(run: Run, names: Iterable[str]) -> list[str]:
    """doit skips, with exit status 0, whatever depends on an ignored task. The gate fails."""
    return [name for name in names if not run.state.is_ignored(name)]
