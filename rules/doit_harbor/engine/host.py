"""Every use of doit's internals, each with its reason. tests/rules/test_host.py pins them.

doit has no plug-in for a runner, so `admit` puts subclasses in the place of its three. They behave
as doit's own for every task but ours.
"""

import multiprocessing
import os
import pickle
import queue
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any, Protocol

from doit import Globals, cmd_run, doit_cmd, loader, runner
from doit.cmd_base import DoitCmdBase
from doit.exceptions import TaskError
from doit.task import DelayedLoader, Task

from harbor_publisher.base.processes import die_with

from ..cache import database
from ..cache.records import Store
from .signals import stopping_cleanly


class Graph:
    """The tasks of a run that is about to start."""

    def __init__(self, dispatcher: Any, forced: bool) -> None:
        self._tasks, self.forced = dispatcher.tasks, forced
        self.selected: list[str] = dispatcher.selected_tasks
        """Changing this list changes what is run."""

    def task_dep(self, name: str) -> list[str]:
        """Changing this list changes what the task waits for."""
        found: list[str] = self._tasks[name].task_dep
        return found

    def reached_from(self, names: Iterable[str]) -> list[str]:
        """These tasks and all that they need, each after what it needs."""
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

    def would_run(self, name: str) -> bool | None:
        """Whether a task's inputs or targets would make doit run it; None if that is not known."""
        task, manager = self._tasks[name], Globals.dep_manager
        if task.loader or task.calc_dep:
            return None
        if not task.actions or is_ignored(name):
            return False
        status = manager.get_status(task, self._tasks, get_log=True)
        reasons = {reason: what for reason, what in status.reasons.items() if what}
        if "missing_target" in reasons or "missing_file_dep" in reasons:
            return True
        if status.status == "up-to-date":
            return False
        if not store().get(name, "checker:"):  # It has not run with this state.
            return None
        checks = [check for check, _, _ in reasons.pop("uptodate_false", []) if check is not False]
        return True if checks or reasons.keys() - {"has_no_dependencies"} else None


class Guest(Protocol):
    """Our side of a run."""

    def owns(self, name: str) -> bool: ...
    def is_of_one_task(self, name: str) -> bool: ...
    def running(self, graph: Graph) -> AbstractContextManager[object]: ...
    def arrive(self, name: str, ignored: list[str]) -> bool: ...
    def take_work(self, name: str) -> Callable[[], Any] | None: ...
    def receive(self, name: str, value: Any) -> Any: ...
    def note_failure(self, name: str) -> None: ...
    def make_room(self) -> None: ...
    def end(self, ok: bool) -> bool: ...


def admit(new: Guest) -> None:
    """A reporter hears of a run's start and end too, but a user may choose another."""
    cmd_run.Runner, cmd_run.MThreadRunner, cmd_run.MRunner = _Serial, _Threads, _Processes
    Globals.dep_manager.harbor_guest = new  # doit makes a manager for each command.


def guest() -> Guest | None:
    return getattr(Globals.dep_manager, "harbor_guest", None)


def store() -> Store:
    backend: Store = Globals.dep_manager.backend
    return backend


def state_file() -> str:
    """Verdicts are kept in our backend's file, whichever backend doit uses."""
    return database.state_file(Globals.dep_manager.name.removesuffix(".harbor"))


def is_ignored(name: str) -> bool:
    """doit's own question needs a `Task`, which does not exist yet while tasks are made."""
    return bool(store().get(name, "ignore:"))


def variables() -> dict[str, str]:
    """All of them, to find a mistyped one: `get_var` gives only those that are asked for."""
    return dict(doit_cmd._CMDLINE_VARS or {})


def command_line() -> tuple[str, list[str]]:
    """doit's command and its task names, which a task creator is not told."""
    found = _locals_of(DoitCmdBase.execute)
    return (found["self"].get_name(), found["args"]) if found else ("", [])


def dodo_file() -> str:
    """The file that doit is loading, even if a module that it imports declares the rules."""
    file = "dodo.py"
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") == loader.__name__:
            return os.path.abspath(file)
        if frame.f_code.co_name == "<module>":
            file = frame.f_globals.get("__file__", file)
    return os.path.abspath("dodo.py")


def make_task(task: dict[str, Any]) -> Any:
    """A task dict, with what a dict cannot say.

    `subtask_of`: doit would make one group for each prefix, the private ones too. `later`: a
    creator that waits for the `task_dep`; `create_after` would hide every stage from `doit list`.
    `clean`: doit prints a clean action's repr, and exits with 0 if it fails. `doc`: doit would keep
    only its first line.
    """
    later, clean = task.pop("later", None), task.pop("clean", None)
    made = Task(**task, loader=later and DelayedLoader(later))
    made.doc = task.get("doc", "")
    if clean:
        made.clean = clean
    return made


def create_last(creator: Callable[[set[str]], Iterable[Any]]) -> Iterable[Any]:
    """Have doit call `creator` after every other, with the task names and targets that are taken.

    doit refuses a name that is used twice, and tells no creator of the others' tasks.
    """
    if not (found := _locals_of(loader.load_tasks)):
        return creator(set())
    tasks = found["task_list"]

    def last() -> Iterator[Any]:
        yield from creator({name for task in tasks for name in (task.name, *task.targets)})

    found["funcs"].append(("_harbor", last, 0))
    return ()


def _locals_of(function: Callable[..., Any]) -> dict[str, Any]:
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return next((frame.f_locals for frame in frames if frame.f_code is function.__code__), {})


class _Serial(runner.Runner):
    _guest: Any = None
    final_result: int
    dep_manager: Any

    def run_all(self, task_dispatcher: Any) -> Any:
        self._guest = guest()
        if self._guest is None:
            return super().run_all(task_dispatcher)
        stdout = sys.stdout
        with stopping_cleanly(), self._guest.running(Graph(task_dispatcher, self.always_execute)):
            if getattr(self.reporter, "outstream", False) is stdout:
                self.reporter.outstream = sys.stdout
            return super().run_all(task_dispatcher)

    def finish(self) -> Any:
        """Our report comes before the reporter's end, at which `-r json` gives stdout back."""
        if self._guest and not self._guest.end(not self.final_result):
            self.final_result = self.final_result or runner.FAILURE
        return super().finish()

    def select_task(self, node: Any, tasks_dict: Any) -> bool:
        """Run our actions here, in the main process: only it holds the output and the state."""
        name = node.task.name
        if not (self._guest and self._guest.owns(name)):
            return bool(super().select_task(node, tasks_dict))
        # doit skips whatever needs an ignored task, and exits with 0. Ours fail instead.
        if not node.task.has_subtask:
            ignored, node.ignored_deps = node.ignored_deps, []
            if self._guest.arrive(name, [other.task.name for other in ignored]):
                node.bad_deps = []
        if not super().select_task(node, tasks_dict):
            return False
        failure = self.execute_task(node.task)
        if not failure and (call := self._guest.take_work(name)):
            return self._hand_over(node, Task(name, [(_call, [call])], io={"capture": False}))
        self.process_task_result(node, failure)
        return False

    def _hand_over(self, node: Any, carrier: Any) -> bool:
        self._take_back(node, carrier.execute(self.stream), carrier.values)
        return False

    def _take_back(self, node: Any, failure: Any, values: dict[str, Any]) -> None:
        try:
            failure = failure or self._guest.receive(node.task.name, values["value"])
        except Exception as error:
            failure = TaskError("doit-harbor failed", error)
        self.process_task_result(node, failure)

    def _handle_task_error(self, node: Any, base_fail: Any) -> None:
        """doit forgets a task that fails or is kept from running. But our records stay true, and
        a task that waits for a failed publish must not run again for an unchanged output.
        """
        if self._guest:
            self._guest.note_failure(node.task.name)
            if any(self._guest.owns(other.task.name) for other in (node, *node.bad_deps)):
                self.dep_manager.remove_success = lambda task: None
        try:
            super()._handle_task_error(node, base_fail)
        finally:
            self.dep_manager.__dict__.pop("remove_success", None)


class _Threads(_Serial, runner.MThreadRunner):
    """Our work stays in the main thread: it is Python, which threads would not speed up."""


class _Processes(_Serial, runner.MRunner):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._main = os.getpid()
        self._strangers = set(multiprocessing.active_children())
        self._carriers: dict[str, Any] = {}
        # From Python 3.14 the default pickles every task, which a user's lambda does not survive.
        if sys.platform == "linux" and multiprocessing.get_start_method(allow_none=True) is None:
            multiprocessing.set_start_method("fork")
        self._forks = multiprocessing.get_start_method() == "fork"

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker is sent every task, selected or not. Leave out those that cannot go."""
        tasks = {name: task for name, task in self.tasks.items() if self._travels(task)}
        state: dict[str, Any] = super().__getstate__()
        return state | {"tasks": tasks, "_guest": None, "_strangers": set(), "_carriers": {}}

    def _travels(self, task: Any) -> bool:
        if self._guest and self._guest.owns(task.name):
            return False
        try:
            return bool(pickle.dumps(task))
        except (pickle.PicklingError, AttributeError, TypeError):
            return False

    def select_task(self, node: Any, tasks_dict: Any) -> bool:
        """A user's task that cannot be sent to a spawned worker runs here."""
        if not super().select_task(node, tasks_dict):
            return False
        if self._forks or node.task.name in self._carriers or self._travels(node.task):
            return True
        self.process_task_result(node, self.execute_task(node.task))
        return False

    def _hand_over(self, node: Any, carrier: Any) -> bool:
        node.task.loader = None  # doit would pickle the whole of a task that was made late.
        self._carriers[carrier.name] = carrier
        return True

    def get_next_job(self, completed: Any) -> Any:
        job = super().get_next_job(completed)
        carrier = self._carriers.get(getattr(job, "name", ""))
        return runner.JobTask(carrier) if carrier else job

    def execute_task(self, task: Any) -> Any:
        """The reporter has heard of a carrier's task already."""
        is_carrier = task.actions and getattr(task.actions[0], "py_callable", None) is _call
        return task.execute(self.stream) if is_carrier else super().execute_task(task)

    def _process_result(self, node: Any, task: Any, result: dict[str, Any]) -> None:
        if self._carriers.pop(task.name, None):
            self._take_back(node, result.get("failure"), result["task"]["values"])
        else:
            super()._process_result(node, task, result)

    def _workers(self) -> list[Any]:
        """Not `active_children`, which leaves out the dead."""
        return list(vars(multiprocessing.process)["_children"] - self._strangers)

    def _run_start_processes(self, job_q: Any, result_q: Any) -> Any:
        """doit would wait for ever for the result of a worker that was killed."""
        get = result_q.get

        def watchful_get() -> Any:
            while not (code := next(filter(None, (w.exitcode for w in self._workers())), None)):
                with suppress(queue.Empty):
                    return get(timeout=0.2)
            how = f"by signal {-code}" if code < 0 else f"with status {code}"
            raise SystemExit(f"error: a worker process ended {how}")

        result_q.get = watchful_get
        job_q.cancel_join_thread()  # Or a job that no worker is left to take would hold the exit.
        return super()._run_start_processes(job_q, result_q)

    def execute_task_subprocess(self, *args: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        die_with(os.getppid() if not self._forks else self._main)
        super().execute_task_subprocess(*args)

    def finish(self) -> Any:
        """No worker may write after the output is let go."""
        for worker in self._workers():
            worker.kill()
            worker.join()
        return super().finish()


def _call(call: Callable[[], Any]) -> dict[str, Any]:
    return {"value": call()}
