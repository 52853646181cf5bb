"""A doit task in three steps, so that rules need not care which process they are in.

`why`, `act` and `receive` run in doit's main process, which holds the lock and the state.
The work that `act` returns may run in another, and knows only what it is handed.
"""

import inspect
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from doit.exceptions import TaskFailed
from doit.task import Task

from harbor_publisher.diagnostics import printable
from harbor_publisher.problems import Problem, collecting

from .processes import die_with_parent

if TYPE_CHECKING:
    from .build import Build
    from .run import Run

Work = Callable[[], Any]
"""A `functools.partial` of a module-level function, since it is pickled."""

_MAIN_ONLY = ("run", "build", "members", "loader")
_CARRIED = ("name", "verbosity", "options", "executed", "asked", "work", "value", "problems")
# For `doit -P thread`: a dataset's imports change sys.modules while they run.
_one_at_a_time = threading.RLock()


class Rule(Task):
    """By itself, a target that only depends on others. A refusal in any step fails it."""

    asked = False
    """doit asked whether it is up to date, and has not yet sent it to be run."""
    work: Work | None = None
    value: Any = None
    problems: list[Problem] | tuple[()] = ()

    def __init__(self, run: "Run", name: str, acts: bool = False, **links: Any) -> None:
        actions = [_perform] if acts else None
        super().__init__(name, actions, uptodate=[_UP_TO_DATE], io={"capture": False}, **links)
        self.run = run

    def why(self) -> str | None:
        """Why the rule must run; None if it need not."""
        return None

    def act(self) -> Work | None:
        """Do what needs the lock or the state, and return the rest. `doit -a` always asks this."""
        return None

    def receive(self, value: Any) -> None:
        """The rule succeeded, and its work, if it had any, returned `value`."""

    def fail(self) -> None:
        """The rule failed, or was not `executed` because one that it depends on did."""

    def explain(self) -> str | None:
        """`why` for `doit info` and `doit list -s`, which must change nothing."""
        return None

    # The rest adapts those steps to doit.

    @staticmethod
    def check_attr(task: str, attr: str, value: object, valid: object) -> None:
        """Skipped: it is half the cost of a task, and these attributes are not the user's."""

    def reason_to_run(self) -> str | None:
        problems: list[Problem] = []
        with collecting(problems), _one_at_a_time:
            if self.verbosity is None:  # Only a real run sets it.
                return self.explain()
            self.run.begin()
            self.asked = True
            return self.why()
        self.problems = problems
        return problems[0].message

    def init_options(self, args: list[str] | None = None) -> Any:
        """The last call in the main process before the action runs."""
        if self.asked:
            self.asked = False
            self.problems = list(self.problems)
            with collecting(self.problems):
                self.work = None if self.problems else self.act()
        return super().init_options(args)

    def save_extra_values(self) -> None:
        """Called in the main process after the action has succeeded."""
        value, self.value = self.value, None
        self.receive(value)

    def pickle_safe_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _CARRIED}

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        return state | dict.fromkeys(_MAIN_ONLY)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state
        die_with_parent()  # A worker that is spawned, not forked, has no earlier hook.


class DatasetRule(Rule):
    """A rule of one dataset, named `<kind>:<dataset>`."""

    kind = ""

    def __init__(self, run: "Run", build: "Build", task_id: str = "", **links: Any) -> None:
        super().__init__(run, build.target(self.kind, task_id), True, **links)
        self.build = build

    def fail(self) -> None:
        self.build.failed = True
        self.build.problems += self.problems


class Group(Rule):
    """A command such as `publish`: the rules of that kind, over all datasets."""

    def __init__(self, run: "Run", name: str, doc: str, members: list[Rule]) -> None:
        super().__init__(run, name, task_dep=[rule.name for rule in members], has_subtask=True)
        self.doc, self.members = doc, members

    def explain(self) -> str | None:
        return next(filter(None, (member.reason_to_run() for member in self.members)), None)


class _UpToDate:
    """The `uptodate` check of every rule. `doit info` prints it, and so gives the reason."""

    __signature__ = inspect.signature(lambda task: None)
    _reason: str | None = None

    def __call__(self, task: Rule) -> bool:
        self._reason = task.reason_to_run()
        return self._reason is None

    def __str__(self) -> str:
        return printable(self._reason or "up to date")


_UP_TO_DATE = _UpToDate()


def _perform(task: Rule) -> TaskFailed | None:
    work, task.work = task.work, None
    problems = task.problems = list(task.problems)
    with collecting(problems), _one_at_a_time:
        task.value = work() if work else None
    return TaskFailed(ascii(problems[0].message)[1:-1]) if problems else None
