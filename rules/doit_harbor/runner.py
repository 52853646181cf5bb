"""Every use of doit's internals is here, with its reason. test_doit_internals.py pins them.

doit has no plug-in for a runner, so `install_runner` puts one serial runner in the place of its
three. Our own pool already uses every core. In a run, doit calls:

1. each task creator, and then the one that was given to `create_last`;
2. `run_all`, which enters `Hooks.running`;
3. `select_task` for each task whose dependencies are done, and then its actions if it is stale;
4. `finish`, also after a failure or Ctrl-C, which calls `Hooks.end`.
"""

import inspect
import os
import shlex
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from fnmatch import fnmatch
from types import CodeType, FrameType
from typing import Any, Protocol

from doit import Globals, cmd_run, doit_cmd, runner
from doit.cmd_base import DoitCmdBase
from doit.exceptions import TaskFailed
from doit.loader import load_tasks

from doit_harbor_state import Backend, state_file
from harbor_publisher.base.processes import cores

from . import orphans
from .cache.records import is_ignored
from .run import CommandLine, State
from .signals import stopping_cleanly
from .source_lock import SourceLock

_UNFINISHED = ["(the end of its last run)"]
"""The `file_dep` on record once an `after` task has started. It differs, so doit runs the task."""


class Graph:
    """The graph of a run's doit tasks, with what has become of each."""

    def __init__(self, dispatcher: Any, forced: bool, workers: int) -> None:
        self._tasks, self._nodes = dispatcher.tasks, dispatcher.nodes
        self.forced, self.workers = forced, workers
        self.selected: list[str] = dispatcher.selected_tasks
        """Changing this list changes what is run."""

    def task_dep(self, name: str) -> list[str]:
        """Changing the returned list changes what the task waits for."""
        found: list[str] = self._tasks[name].task_dep
        return found

    def expand(self, names: Iterable[str]) -> list[str]:
        """Replace each pattern with the tasks that it matches, as doit does in a `task_dep`."""
        found = []
        for name in names:
            found += [one for one in self._tasks if fnmatch(one, name)] if "*" in name else [name]
        return found

    def reached_from(self, names: Iterable[str], setup: bool = True) -> list[str]:
        """Return these tasks and all that they need, each after what it needs.

        Without `setup`, leave out what a task needs only if it turns out to be stale.
        """
        done: dict[str, None] = {}
        entered: set[str] = set()

        def visit(name: str) -> None:
            if name not in entered and (task := self._tasks.get(name)):
                entered.add(name)
                for needed in (*task.calc_dep, *task.task_dep, *task.setup_tasks * setup):
                    visit(needed)
                done[name] = None

        for name in names:
            visit(name)
        return list(done)

    def targets(self, names: Iterable[str]) -> set[str]:
        """Return the real paths of what these tasks, and all that they need, make."""
        tasks = (self._tasks[name] for name in self.reached_from(names))
        return {os.path.realpath(target) for task in tasks for target in task.targets}

    def is_ignored(self, name: str) -> bool:
        return is_ignored(state().store, name)

    def is_unfinished(self, name: str) -> bool:
        """Tell whether an `after` task has started, in any run, and has not succeeded since."""
        return bool(state().store.get(name, "deps:") == _UNFINISHED)

    def has_failed(self, name: str) -> bool:
        return self._status(name) == "failure"

    def has_succeeded(self, name: str) -> bool:
        return self._status(name) in ("successful", "up-to-date")

    def _status(self, name: str) -> str | None:
        return self._nodes[name].run_status if name in self._nodes else None

    def would_run(self, name: str) -> bool | None:
        """Tell whether a task's inputs or targets would make doit run it; None is unknown."""
        task, manager = self._tasks[name], Globals.dep_manager
        if self.has_succeeded(name):
            return False
        if self.is_unfinished(name) and not self.is_ignored(name):
            return True
        if task.loader or task.calc_dep:
            return None
        if not task.actions or self.is_ignored(name):
            return False
        status = manager.get_status(task, self._tasks, get_log=True)
        reasons = {reason: what for reason, what in status.reasons.items() if what}
        if "missing_target" in reasons or "missing_file_dep" in reasons:
            return True
        if status.status == "up-to-date":
            return False
        if not state().store.get(name, "checker:"):  # It has not run with this state.
            return None
        checks = [check for check, _, _ in reasons.pop("uptodate_false", []) if check is not False]
        return True if checks or reasons.keys() - {"has_no_dependencies"} else None


class Hooks(Protocol):
    """The callbacks that the runner and the reporter make. `hooks.py` has them."""

    source_lock: SourceLock

    def owns(self, name: str) -> bool: ...
    def makers(self, graph: Graph) -> set[str]: ...
    def is_of_one_task(self, name: str) -> bool: ...
    def after_tasks(self, name: str) -> list[str]: ...
    def clear_progress(self) -> None: ...
    def running(self, graph: Graph) -> AbstractContextManager[object]: ...
    def note_ignored(self, name: str, ignored: str) -> None: ...
    def note_failure(self, name: str) -> None: ...
    def end(self, graph: Graph, ok: bool) -> bool: ...


def install_runner(hooks: Hooks) -> None:
    """Replace doit's runners. A reporter would not do, because `-r` replaces it."""
    cmd_run.Runner = cmd_run.MThreadRunner = cmd_run.MRunner = _Runner
    Globals.dep_manager.harbor_hooks = hooks  # doit makes a manager for each command.


def installed_hooks() -> Hooks | None:
    return getattr(Globals.dep_manager, "harbor_hooks", None)


def on_forget(forget: Callable[[str | None], None]) -> None:
    """Call `forget` with each task that doit removes from its state, or with None for all."""
    manager = Globals.dep_manager

    def remove(name: str) -> None:
        forget(name)
        manager.backend.remove(name)

    def remove_all() -> None:
        forget(None)
        manager.backend.remove_all()

    manager.remove, manager.remove_all = remove, remove_all


def state() -> State:
    manager = Globals.dep_manager
    return State(manager.backend, state_file(manager.name.removesuffix(".harbor")))


def close_state() -> None:
    """Save doit's rows for the last time. doit would do so only after the locks are released."""
    Globals.dep_manager.close()


def save_state() -> bool:
    """Save doit's rows in the middle of a run. Returns whether that worked."""
    backend = Globals.dep_manager.backend
    if Globals.dep_manager._closed:
        return True
    if isinstance(backend, Backend):
        return backend.dump()
    backend.dump()  # This closes each of doit's own backends.
    backend.__init__(backend.name, backend.codec)
    return True


def command_line() -> CommandLine:
    """Return what doit tells no task creator. `get_var` would not reveal a mistyped variable."""
    running = _locals_of(DoitCmdBase.execute.__code__)
    return CommandLine(
        "run" if running["self"].execute_tasks else running["self"].get_name(),
        running["args"],
        list(running["self"].sel_tasks or ()),
        dict(doit_cmd._CMDLINE_VARS or {}),
        shlex.join(["doit", *sys.argv[1:]]),
    )


def dodo_file() -> str:
    """Return the file that doit is loading, even if a module that it imports declares the rules."""
    file = "dodo.py"
    for frame in _frames():
        if frame.f_globals.get("__name__") == load_tasks.__module__:
            return os.path.abspath(file)
        if frame.f_code.co_name == "<module>":
            file = frame.f_globals.get("__file__", file)
    return os.path.abspath("dodo.py")


def create_last(creator: Callable[[set[str], set[str]], Iterable[Any]]) -> None:
    """Have doit call `creator` after every other, since it tells no creator of the others' tasks.

    `creator` gets the task names and targets that are taken, which doit refuses a second time, and
    the names and patterns that those tasks depend on.
    """
    loading = _locals_of(load_tasks.__code__)
    tasks, hooks = loading["task_list"], installed_hooks()

    def last() -> Iterator[Any]:
        for task in tasks:
            # doit's own `clean` prints the action's repr, and exits with 0 if the action fails.
            if hooks and task.clean_actions and hooks.owns(task.name):
                task.clean = task.clean_actions[0].py_callable
        taken = {name for task in tasks for name in (task.name, *task.targets)}
        needs = ((*t.task_dep, *t.wild_dep, *t.calc_dep, *t.setup_tasks) for t in tasks)
        yield from creator(taken, set().union(*needs))

    loading["funcs"].append(("_harbor", last, 0))


def _locals_of(code: CodeType) -> dict[str, Any]:
    """Return the variables of one of doit's functions that is running now."""
    return next(frame for frame in _frames() if frame.f_code is code).f_locals


def _pool_size() -> int:
    """Return what `-n` says, or else the number of cores. doit gives 0 for no `-n` too."""
    command = _locals_of(DoitCmdBase.execute.__code__)
    size: int = command["params"]["num_process"]
    is_given = "num_process" in {*command["params"]._non_default_keys, *command["dodo_config"]}
    return size if size or is_given else cores()


def _frames() -> list[FrameType]:
    """List the stack, the innermost first. Given None, `walk_stack` skips some frames."""
    return [frame for frame, _ in traceback.walk_stack(inspect.currentframe())]


class _Runner(runner.Runner):
    """A runner that takes one task at a time, in the process that holds the locks and the state."""

    available = staticmethod(runner.MRunner.available)
    final_result: int
    dep_manager: Any

    def __init__(self, *args: Any) -> None:
        super().__init__(*args[:5])  # A sixth is the number of processes.
        self._args = args
        self._hooks: Any = installed_hooks()
        self._makers: set[str] = set()

    def run_all(self, task_dispatcher: Any) -> Any:
        self._graph = graph = Graph(task_dispatcher, self.always_execute, _pool_size())
        self._makers = self._hooks.makers(graph) if self._hooks else set()
        names = graph.reached_from(graph.selected) if self._hooks else []
        if not any(self._hooks.owns(name) or name in self._makers for name in names):
            return self._doits_own(task_dispatcher.tasks).run_all(task_dispatcher)
        stdout = sys.stdout
        with stopping_cleanly(), self._hooks.running(graph):
            if getattr(self.reporter, "outstream", False) is stdout:
                self.reporter.outstream = sys.stdout
            try:
                return super().run_all(task_dispatcher)
            except SystemExit as stop:
                if stop.code or not self.final_result:
                    raise
                return self.final_result  # A user's `sys.exit(0)` must not hide undone work.

    def _doits_own(self, tasks: dict[str, Any]) -> Any:
        """Make the runner that doit would have chosen, for a run that has no part in a build."""
        if len(self._args) == 5:
            return runner.Runner(*self._args)
        if _locals_of(cmd_run.Run._execute.__code__)["par_type"] == "thread":
            return runner.MThreadRunner(*self._args)
        for name in [name for name in tasks if self._hooks and self._hooks.owns(name)]:
            del tasks[name]  # A spawned worker is sent every task, and ours cannot be pickled.
        return runner.MRunner(*self._args)

    def finish(self) -> Any:
        """Our report comes before the reporter's end, at which `-r json` gives stdout back."""
        error = sys.exception()
        is_clean_exit = isinstance(error, SystemExit) and not error.code
        ok = not self.final_result and (error is None or is_clean_exit)
        if not self._hooks.end(self._graph, ok):
            self.final_result = self.final_result or runner.FAILURE
        return super().finish()

    def select_task(self, node: Any, tasks_dict: Any) -> bool:
        name, lock = node.task.name, self._hooks.source_lock
        if not self._is_ours(node):
            if self._makers.intersection(node.ancestors):  # doit may create one during the run.
                return self._select_maker(node, tasks_dict)
            lock.release()  # The task may start another doit.
        elif not node.task.has_subtask:
            lock.share()
            if node.ignored_deps and not self._graph.is_ignored(name):
                self._hooks.note_ignored(name, node.ignored_deps[0].task.name)
                self._handle_task_error(node, TaskFailed("it needs a task that is ignored"))
                return False
            # Only a failed `after` task stops a target. A command goes on after a failed stage, to
            # report every fault.
            after = self._hooks.after_tasks(name)
            node.bad_deps = [other for other in node.bad_deps if other.task.name in after]
        return bool(super().select_task(node, tasks_dict))

    def _select_maker(self, node: Any, tasks_dict: Any) -> bool:
        """Select a task that makes a source, with the lock held alone if it is going to run."""
        task, lock, is_first_look = node.task, self._hooks.source_lock, node.run_status is None
        self._makers.add(task.name)
        lock.hold()
        will_run = bool(super().select_task(node, tasks_dict))
        while task.actions and node.run_status == "run" and not lock.take_alone(task.name):
            if is_first_look:  # The second comes after its `setup` tasks, which cannot be undone.
                node.run_status = None
                will_run = bool(super().select_task(node, tasks_dict))
        return will_run

    def execute_task(self, task: Any) -> Any:
        """Drop an `after` task's success before it starts, since doit may get no later chance."""
        if not (task.actions and task.name in self._makers):
            return super().execute_task(task)
        self.dep_manager.remove_success(task)
        state().store.set(task.name, "deps:", _UNFINISHED)
        if not save_state():
            return TaskFailed("the state cannot be saved, so the task was not started")
        return self._hooks.source_lock.write(lambda: self._execute_marked(task))

    def _execute_marked(self, task: Any) -> Any:
        for options in (getattr(action, "pkwargs", {}) for action in task.actions):
            if options.get("env") is not None:
                options["env"] = {**options["env"], **orphans.marks()}
        return super().execute_task(task)

    def _handle_task_error(self, node: Any, base_fail: Any) -> None:
        """Keep doit from forgetting a task that fails or is kept from running.

        Our records stay true, and a task that waits for a failed publish must not run again for an
        unchanged output. An `after` task that has failed stays unfinished.
        """
        self._hooks.note_failure(node.task.name)
        if node.task.name in self._makers or any(map(self._is_ours, (node, *node.bad_deps))):
            self.dep_manager.remove_success = lambda task: None
        try:
            super()._handle_task_error(node, base_fail)
        finally:
            self.dep_manager.__dict__.pop("remove_success", None)

    def _is_ours(self, node: Any) -> bool:
        return bool(self._hooks.owns(node.task.name))
