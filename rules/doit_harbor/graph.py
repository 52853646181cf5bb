"""The rule set. Each dataset gets a target `<name>:<dataset>` for each rule.

after -> _source -> stage:<dataset>/<id> ... -> _gate -> _play -> publish -> release
                                                  |        `-> trial
                                                  `-> check, grade, diff              status
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from harbor_publisher.base.problems import Problem

from .run import Share
from .targets import gate, grade, publish, release, source, stage, status, trial


class Rule(NamedTuple):
    name: str
    needs: list[str]
    """Rules of the same dataset, as doit's `task_dep`. "after" stands for the user's tasks."""
    check: Callable[..., str | None] | None
    """Why the action must run, as doit's `uptodate`; it changes nothing. Without one, always."""
    action: Callable[..., Any] | None
    """Runs in doit's main process, which holds the lock and the state. It may return `Work`."""
    explain: Callable[..., str | None] | None = None
    """Stands in for `check` in `doit info` and `doit list -s`, where nothing has run before."""


# fmt: off
RULES = [
    #    name       needs                   check        action           explain
    Rule("_source", ["after"],              None,        source.take),
    Rule("stage",   ["_source"],            stage.why,   stage.build,     stage.explain),
    Rule("_gate",   ["_source", "stage"],   None,        gate.judge,      Share.first_stale),
    Rule("_play",   ["_gate"],              None,        trial.play,      trial.explain),
    Rule("check",   ["_gate"],              None,        None,            Share.first_stale),
    Rule("trial",   ["_play"],              None,        None,            trial.explain),
    Rule("grade",   ["_gate"],              None,        grade.grade,     grade.explain),
    Rule("publish", ["_gate", "_play"],     None,        publish.move,    status.explain_publish),
    Rule("diff",    ["_gate"],              None,        release.diff,    Share.first_stale),
    Rule("release", ["publish"],            None,        release.record,  status.explain_publish),
    Rule("status",  [],                     None,        status.compare,  status.explain),
]
# fmt: on

COMMANDS = {
    "publish": "build what changed, swap the output; takes strict=1 and format=text|json|github",
    "check": "build and check what changed; leave the output alone",
    "status": "say what a publish would add, change and remove; fail if anything",
    "trial": "play what changed in Harbor; leave the output alone",
    "grade": "run the changed Python verifiers on this machine; takes only=a,b* and workspace=",
    "diff": "say which old results still hold; takes against=DIR and format=markdown",
    "release": "publish, then record the versions in the lock",
    "stage": "build task folders; stage:<dataset>/<id> is one of them",
}
ONLY_BY_NAME = {"_play", "trial", "status", "grade", "diff", "release"}
"""Left out when doit runs all tasks, as it does in a dodo.py with no `default_tasks`."""
YIELDING = {"grade", "diff", "release"}
"""A dodo.py with a task of its own by one of these names keeps it."""
WHOLE_DATASET = {"publish", "status", "diff"}
"""These cannot be narrowed with `only=`."""
DESPITE_FAILURES = {"_gate"}
"""These run even if a target that they need has failed, so that one run tells every fault."""
FOLLOWS = {"status": "publish"}
"""If both are asked for, in this order, the one waits for the other."""


def needs(rule: Rule, share: Share) -> list[str]:
    """A publish plays only if the dataset has `trials`."""
    plays = share.dataset.trials or rule.name != "publish"
    return [name for name in rule.needs if plays or name != "_play"]


def misuses(share: Share) -> Iterator[Problem]:
    """What is wrong with the commands as they were given, so that none of them starts."""
    if share.run.variables.only and any(map(share.wants, WHOLE_DATASET)):
        message = "only= is for check, grade and trial: an output always holds the whole dataset"
        cure = "to publish a part, declare it with Dataset(select=[...])"
        yield Problem("bad-variable", share.run.dodo, message, help=cure)
    for command in ("release",) if share.run.variables.against else ("release", "diff"):
        asked = [other for other in share.run.shares if other.wants(command)]
        if share in asked and not any(other.options.lock for other in asked):
            instead = " or against=DIR" if command == "diff" else ""
            yield Problem("no-lock", share.run.dodo, f"`doit {command}` needs a lock{instead}")
