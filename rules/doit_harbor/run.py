"""A run holds what all datasets of one doit command have in common."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import doit

from doit_harbor_state import Backend
from harbor_publisher import pipeline
from harbor_publisher.base.problems import Problem, collecting, raise_any
from harbor_publisher.proof.passes import PassesFolder

from .cache.freshness import tools_digest
from .cache.records import Store
from .cache.verdicts import VerdictStore
from .report.progress import Progress
from .source_lock import SourceLock
from .variables import Variables

T = TypeVar("T")


class State(NamedTuple):
    store: Store
    """doit's backend holds a row for each target."""
    file: str
    """Our own file holds the verdicts, whichever backend doit uses."""


class CommandLine(NamedTuple):
    """What was typed, as doit has parsed it."""

    command: str
    """doit's own command, such as "run" or "list"."""
    words: list[str]
    """The words after that command's flags, without the variables."""
    selected: list[str]
    """Those words, or else the `default_tasks`."""
    variables: dict[str, str]
    text: str


class Run:
    def __init__(self, dodo: str, typed: CommandLine, variables: Variables, state: State) -> None:
        self.dodo, self.typed, self.variables = dodo, typed, variables
        self.store, self._state_file = state
        self.workdir: str = doit.get_initial_workdir() or os.getcwd()
        """doit was started in this folder."""
        self.labels: list[str] = []
        """The datasets' names, as they stand in target names."""
        self.progress = Progress()
        self.source_lock = SourceLock(dodo, typed.text, self.progress.say)
        self.held = ExitStack()
        """The outputs' locks and the child processes, which are held until the run ends."""

        # These are set when doit starts to run tasks, which `doit info` never does.
        self.has_started = False
        self.forced = False
        """Whether the run is `doit -a`."""
        self.workers = 0
        """The size of the pool that builds tasks. With 0, the main process builds them."""
        self.would_run: Callable[[list[str]], dict[str, bool | None]] = lambda names: {}
        """A test of whether doit would run the user's tasks and all they need. None is unknown."""

        self._verdicts: dict[str, VerdictStore] = {}
        self._made: dict[str, Any] = {}

    @cached_property
    def installed(self) -> pipeline.Installed:
        return pipeline.installed()

    @cached_property
    def tools(self) -> str:
        return tools_digest(self.installed)

    def harbor(self) -> pipeline.Harbor | None:
        """Import Harbor at the first need, since that takes longer than a run with no work."""
        harbor, problems = self._loaded
        raise_any(problems)
        return harbor

    @cached_property
    def _loaded(self) -> tuple[pipeline.Harbor | None, list[Problem]]:
        problems: list[Problem] = []
        with collecting(problems):
            return pipeline.load_harbor(), problems
        return None, problems

    @cached_property
    def passes(self) -> PassesFolder | None:
        folder = self.variables.passes
        return PassesFolder(os.path.join(os.path.dirname(self.dodo), folder)) if folder else None

    def verdicts(self, command: str) -> VerdictStore:
        """Return the verdicts that `doit forget <command>` drops."""
        if command not in self._verdicts:
            targets = [f"{command}:{label}" for label in self.labels]
            self._verdicts[command] = VerdictStore(self.store, self._state_file, command, targets)
        return self._verdicts[command]

    def forget(self, name: str | None) -> None:
        """Drop the verdicts of the task that `doit forget` has named, or with None of all tasks."""
        for command in ("check", "grade", "trial"):
            if name in (None, command):
                self.verdicts(command).forget(None)
            elif name and name.startswith(f"{command}:"):
                self.verdicts(command).forget(name)

    def known_checks(self, afresh: bool) -> dict[str, Any]:
        """Return the findings of each check that has passed, and with `afresh` only this run's."""
        if afresh:
            self.once("distrust", self.verdicts("check").distrust_all)
        return self.verdicts("check").findings()

    def has_read(self, command: str) -> bool:
        return command in self._verdicts

    def save_verdicts(self) -> None:
        for verdicts in self._verdicts.values():
            verdicts.save()

    def read_state_again(self) -> None:
        """See what another run has saved while this one waited, so as not to repeat its work."""
        if isinstance(self.store, Backend):
            self.store.reload()
        for verdicts in self._verdicts.values():
            verdicts.read()

    def once(self, key: str, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made
