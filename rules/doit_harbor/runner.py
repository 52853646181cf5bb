"""Every use of doit's internals is here, with its reason. tests/rules/test_doit.py pins them.

doit has no plug-in for a runner, so `install_runners` puts subclasses in the place of its three.
They behave as doit's own for every task but ours. In a run, doit calls:

1. each task creator, and then the one that was given to `create_last`;
2. `run_all`, which enters `Hooks.running`;
3. `select_task` for each task whose dependencies are done, which also runs it if it is ours;
4. `finish`, also after a failure or Ctrl-C, which calls `Hooks.end`.
"""

import inspect
import multiprocessing
import os
import pickle
import queue
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from fnmatch import fnmatch
from functools import partial
from types import FrameType
from typing import Any, Protocol

from doit import Globals, cmd_run, doit_cmd, runner
from doit.exceptions import InvalidTask, TaskFailed
from doit.loader import load_tasks

from doit_harbor_state import state_file

from .cache.records import is_ignored
from .run import State
from .signals import kill_workers, start_worker, stopping_cleanly


class Graph:
    """This is doit's graph of the tasks of a run, with what has become of each."""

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

    def reached_from(self, names: Iterable[str]) -> list[str]:
        """Return these tasks and all that they need, each after what it needs."""
        done: dict[str, None] = {}
        entered: set[str] = set()

        def visit(name: str) -> None:
            if name not in entered and (task := self._tasks.get(name)):
                entered.add(name)
                for needed in (*task.calc_dep, *task.task_dep, *task.setup_tasks):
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

    def owns(self, name: str) -> bool: ...
    def is_of_one_task(self, name: str) -> bool: ...
    def after_tasks(self, name: str) -> list[str]: ...
    def clear_progress(self) -> None: ...
    def running(self, graph: Graph) -> AbstractContextManager[object]: ...
    def note_ignored(self, name: str, ignored: str) -> None: ...
    def note_failure(self, name: str) -> None: ...
    def end(self, graph: Graph, ok: bool) -> bool: ...


def install_runners(hooks: Hooks) -> None:
    """Replace doit's runners. A reporter would not do, because `-r` replaces it."""
    cmd_run.Runner, cmd_run.MThreadRunner, cmd_run.MRunner = _Serial, _Threads, _Processes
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


def save_state() -> None:
    """doit would save its rows only after the outputs' locks are released."""
    Globals.dep_manager.close()


def variables() -> dict[str, str]:
    """Return them all, to find a mistyped one: `get_var` gives only those that are asked for."""
    return dict(doit_cmd._CMDLINE_VARS or {})


def dodo_file() -> str:
    """Return the file that doit is loading, even if a module that it imports declares the rules."""
    file = "dodo.py"
    for frame in _frames():
        if frame.f_globals.get("__name__") == load_tasks.__module__:
            return os.path.abspath(file)
        if frame.f_code.co_name == "<module>":
            file = frame.f_globals.get("__file__", file)
    return os.path.abspath("dodo.py")


def create_last(creator: Callable[[set[str]], Iterable[Any]]) -> None:
    """Have doit call `creator` after every other, with the task names and targets that are taken.

    doit refuses a name that is used twice, and tells no creator of the others' tasks.
    """
    loading = next(frame for frame in _frames() if frame.f_code is load_tasks.__code__).f_locals
    tasks, hooks = loading["task_list"], installed_hooks()

    def last() -> Iterator[Any]:
        for task in tasks:
            # doit's own `clean` prints the action's repr, and exits with 0 if the action fails.
            if hooks and task.clean_actions and hooks.owns(task.name):
                task.clean = task.clean_actions[0].py_callable
        yield from creator({name for task in tasks for name in (task.name, *task.targets)})

    loading["funcs"].append(("_harbor", last, 0))


def _frames() -> list[FrameType]:
    """List the stack, the innermost first. Given None, `walk_stack` skips some frames."""
    return [frame for frame, _ in traceback.walk_stack(inspect.currentframe())]


class _Serial(runner.Runner):
    _hooks: Any = None
    _workers = 0
    final_result: int
    dep_manager: Any

    def run_all(self, task_dispatcher: Any) -> Any:
        self._hooks = installed_hooks()
        if self._hooks is None:
            return super().run_all(task_dispatcher)
        self._graph = Graph(task_dispatcher, self.always_execute, self._workers)
        stdout = sys.stdout
        with stopping_cleanly(), self._hooks.running(self._graph):
            if getattr(self.reporter, "outstream", False) is stdout:
                self.reporter.outstream = sys.stdout
            try:
                return super().run_all(task_dispatcher)
            except SystemExit as stop:
                if stop.code or not self.final_result:
                    raise
                return self.final_result  # A user's `sys.exit(0)` must not hide undone work.

    def finish(self) -> Any:
        """Our report comes before the reporter's end, at which `-r json` gives stdout back."""
        error = sys.exception()
        is_clean_exit = isinstance(error, SystemExit) and not error.code
        ok = not self.final_result and (error is None or is_clean_exit)
        if self._hooks and not self._hooks.end(self._graph, ok):
            self.final_result = self.final_result or runner.FAILURE
        return super().finish()

    def select_task(self, node: Any, tasks_dict: Any) -> bool:
        """Run our actions here, in the main process, which alone holds the output and the state."""
        name = node.task.name
        if not self._is_ours(node):
            return bool(super().select_task(node, tasks_dict))
        if not node.task.has_subtask:
            if node.ignored_deps and not self._graph.is_ignored(name):
                self._hooks.note_ignored(name, node.ignored_deps[0].task.name)
                self._handle_task_error(node, TaskFailed("it needs a task that is ignored"))
                return False
            # Only a failed `after` task stops a target. A command goes on after a failed stage, to
            # report every fault, and decides for itself after a failed command.
            after = self._hooks.after_tasks(name)
            node.bad_deps = [other for other in node.bad_deps if other.task.name in after]
        if super().select_task(node, tasks_dict):
            self.process_task_result(node, self.execute_task(node.task))
        return False

    def _handle_task_error(self, node: Any, base_fail: Any) -> None:
        """Keep doit from forgetting a task that fails or is kept from running.

        Our records stay true, and a task that waits for a failed publish must not run again for an
        unchanged output.
        """
        if self._hooks:
            self._hooks.note_failure(node.task.name)
        if any(map(self._is_ours, (node, *node.bad_deps))):
            self.dep_manager.remove_success = lambda task: None
        try:
            super()._handle_task_error(node, base_fail)
        finally:
            self.dep_manager.__dict__.pop("remove_success", None)

    def _is_ours(self, node: Any) -> bool:
        return bool(self._hooks and self._hooks.owns(node.task.name))


class _Threads(_Serial, runner.MThreadRunner):
    """Our work stays in the main thread: it is Python, which threads would not speed up."""


class _Processes(_Serial, runner.MRunner):
    """doit's workers run only the user's tasks, which our DOIT_CONFIG has made parallel."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._workers = self.num_process
        # From Python 3.14 the default pickles every task, which a user's lambda does not survive.
        if sys.platform == "linux" and multiprocessing.get_start_method(allow_none=True) is None:
            multiprocessing.set_start_method("fork")
        self._forks = multiprocessing.get_start_method() == "fork"

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker is sent every task, selected or not. Leave out those that cannot go."""
        tasks = {name: task for name, task in self.tasks.items() if self._can_send(task)}
        fields: dict[str, Any] = super().__getstate__()
        return fields | {"tasks": tasks, "_hooks": None, "_graph": None}

    def select_task(self, node: Any, tasks_dict: Any) -> bool:
        """A user's task that cannot be sent to a spawned worker runs here."""
        if not super().select_task(node, tasks_dict):
            return False
        if self._forks or self._can_send(node.task):
            return True
        self.process_task_result(node, self.execute_task(node.task))
        return False

    def _run_start_processes(self, job_q: Any, result_q: Any) -> Any:
        """doit would wait for ever for a worker that is killed, or after an exception in here."""
        before = set(multiprocessing.active_children())
        try:
            workers = super()._run_start_processes(job_q, result_q)
        except BaseException:
            kill_workers(set(multiprocessing.active_children()) - before)
            raise
        result_q.get = partial(_next_result, result_q.get, workers)
        return workers

    def execute_task_subprocess(self, *args: Any) -> None:
        """doit's workers would wait for ever if a signal ended the run while it built our tasks."""
        start_worker()
        super().execute_task_subprocess(*args)

    def _can_send(self, task: Any) -> bool:
        if self._hooks and self._hooks.owns(task.name):
            return False
        try:
            return bool(pickle.dumps(task))
        except (pickle.PicklingError, AttributeError, TypeError):
            return False


def _next_result(get: Callable[..., Any], workers: list[multiprocessing.Process]) -> Any:
    """doit reports an `InvalidTask` without a traceback."""
    while True:
        with suppress(queue.Empty):
            return get(timeout=0.2)
        for code in filter(None, (worker.exitcode for worker in workers)):
            kill_workers(workers)
            how = f"by signal {-code}" if code < 0 else f"with status {code}"
            raise InvalidTask(f"a process that ran one of your doit tasks ended {how}")
