"""What a row of the rule table can say. `graph.py` has the rows, and `engine/` reads them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from harbor_publisher.base.problems import Problem

from .run import DatasetRun

AFTER = "after"
"""In `waits`, the user's tasks that make the source."""


class If(NamedTuple):
    """In `waits`, a rule that only some datasets wait for."""

    holds: Callable[[DatasetRun], bool]
    rule: str


class Fresh(NamedTuple):
    """What a check answers if the action need not run: the value that it would return."""

    value: Any


class Work(NamedTuple):
    """What an action may return: a call for a worker, and what makes the value of its result."""

    call: Callable[[], Any]
    """It is pickled."""
    then: Callable[[Any], Any]


class Rule(NamedTuple):
    """Each dataset gets the target `<name>:<dataset>`.

    Each function is given the `DatasetRun` first, and for a rule with `each`, the task's id last.
    """

    name: str
    action: Callable[..., Any] | None = None
    """Returns the target's value, or `Work`. It runs in doit's main process."""
    needs: Sequence[str] = ()
    """Rules of the same dataset, whose values `action` and `fresh` are given in this order."""
    waits: Sequence[str | If] = ()
    """More that must be done first."""
    help: str = ""
    """With it, the rule is a command."""
    takes: Sequence[str] = ()
    """The variables that it reads."""

    each: Callable[[DatasetRun], Iterable[str]] | None = None
    """The ids known before the run. Each gets a target `<name>:<dataset>/<id>`."""
    finds: tuple[str, Callable[..., Iterable[str]]] | None = None
    """A rule with `each`, and the ids that it has once `needs` are done."""
    fresh: Callable[..., Fresh | str] | None = None
    """A question, which changes nothing: it gives the value, or why the action must run."""
    tell: Callable[[DatasetRun, str, Any], None] | None = None
    """Puts a task's value in the report, whether it was fresh or not."""

    explain: Callable[..., str | None] | None = None
    """Why it would run, for `doit info` and `doit list -s`, where nothing has run before."""
    info: Callable[..., dict[str, Any] | None] | None = None
    """More for `doit info` to show."""
    clean: Callable[[DatasetRun, bool], Iterator[str]] | None = None
    """For `doit clean`: is told if that is a dry run, and yields what to say."""

    misuses: Callable[[DatasetRun], Iterable[Problem]] | None = None
    """What is wrong with how it was asked for, so that nothing starts."""
    follows: Sequence[str] = ()
    """If one of these comes earlier in the same run, the rule waits for it."""
    whole: bool = False
    """It is of the whole dataset, so `only=` and `shard=` are errors."""
    by_name: bool = False
    """It is left out when doit runs all tasks, as in a dodo.py with no `default_tasks`."""
    steps_aside: bool = False
    """A dodo.py with a task of its own by this name keeps it."""
    prints: bool = False
    """It has stdout to itself."""
    despite_failures: bool = False
    """It runs even if what it needs has failed, so that one run tells every fault."""
