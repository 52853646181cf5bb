"""The hooks work out what a run asks of each dataset, and write the report at its end."""

import gc
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

from harbor_publisher.base.problems import Problem

from . import usage
from .build import Build
from .commands import IN_A_RUN_OF_ALL, Command
from .report.streams import take_streams
from .report.write import write_report
from .runner import Graph, close_state, save_state


class _Target(NamedTuple):
    build: Build | None
    """The dataset, or None for the group that runs a command for every dataset."""
    command: str
    task_id: str
    task_dep: list[str]


class RunHooks:
    """The callbacks that the runner makes."""

    def __init__(self, builds: list[Build], commands: list[Command]) -> None:
        # A run makes many objects that live to its end, so frequent collections find nothing.
        gc.set_threshold(50_000)
        self._builds, self._run = builds, builds[0].run
        self.source_lock = self._run.source_lock
        self._commands = {command.name: command for command in commands}
        self._targets: dict[str, _Target] = {}
        self._asked: list[Build] = []
        self._out: Any = None

    def register(
        self, task: dict[str, Any], build: Build | None = None, task_id: str = ""
    ) -> dict[str, Any]:
        """Note a task dict as ours, and return it."""
        command = task["basename"]
        name = f"{command}:{task['name']}" if build else command
        self._targets[name] = _Target(build, command, task_id, task.get("task_dep", []))
        return task

    def owns(self, name: str) -> bool:
        return name in self._targets

    def makers(self, graph: Graph) -> set[str]:
        """Return the user's tasks that make a source: the `after` tasks, and all that they need."""
        after = graph.expand(name for build in self._builds for name in build.declared.after)
        found = {name for name in graph.reached_from(after) if not self.owns(name)}
        # A subtask of a `create_after` task can be selected before it exists.
        return found | {name for name in graph.selected if name.partition(":")[0] in found}

    def is_of_one_task(self, name: str) -> bool:
        return name in self._targets and bool(self._targets[name].task_id)

    def after_tasks(self, name: str) -> list[str]:
        build = self._targets[name].build
        return build.after if build else []

    def clear_progress(self) -> None:
        self._run.progress.clear()

    @contextmanager
    def running(self, graph: Graph) -> Iterator[None]:
        run = self._run
        run.has_started, run.forced, run.workers = True, graph.forced, graph.workers
        run.would_run = partial(self._would_run, graph)
        for build in self._builds:
            build.after = graph.expand(build.after)
            build.generated = graph.targets(graph.expand(build.declared.after))
        self._restore_dependencies(graph)
        self._leave_out_unnamed(graph)
        order = graph.reached_from(graph.selected)
        self._note_what_is_asked(order, graph)
        for build in self._asked:
            build.faults += usage.misuses(build)
        self._spare_after_tasks(order, graph)
        # doit keeps the order of the selected tasks, but not that of a `task_dep`.
        graph.selected[:] = graph.reached_from(graph.selected, setup=False)
        makers = self.makers(graph)
        if makers or not all(map(self.owns, order)):
            for build in self._builds:
                build.may_be_remade, build.after_has_run = True, False
        with ExitStack() as held:
            if self._asked:
                is_document = run.variables.format in ("json", "markdown")
                self._out = take_streams(is_document or self._prints_folders(), held)
            if makers:  # Opened earlier, the lock could take the place of a closed stream.
                may_write = not makers.isdisjoint(order)
                run.source_lock.open(may_write, save_state, partial(self._read_state_again, graph))
                run.held.callback(run.source_lock.close)
            yield

    def _restore_dependencies(self, graph: Graph) -> None:
        """`doit -s` drops them, but neither a check nor an `after` task may be skipped."""
        for name, target in self._targets.items():
            if not graph.task_dep(name):
                graph.task_dep(name).extend(graph.expand(target.task_dep))

    def _leave_out_unnamed(self, graph: Graph) -> None:
        """Keep a run of all tasks from playing trials, pushing images or releasing.

        doit selects every command for a dodo.py with no `default_tasks`, or for `doit '*:name'`.
        """
        for build in self._builds:
            names = [build.target(command) for command in self._commands]
            if set(filter(self.owns, names)) <= set(graph.selected):
                graph.selected[:] = filter(self._is_in_a_run_of_all, graph.selected)
                return

    def _is_in_a_run_of_all(self, name: str) -> bool:
        target = self._targets.get(name)
        return not target or (target.command in IN_A_RUN_OF_ALL and not target.task_id)

    def _note_what_is_asked(self, order: list[str], graph: Graph) -> None:
        for name in filter(self.owns, order):
            build, command, task_id, _ = self._targets[name]
            if not build or (not task_id and graph.is_ignored(name)):
                continue
            if self._commands[command].needs_stage:
                build.will_stage = True
                build.will_check |= command != "stage"
            if task_id:
                build.asked_tasks.append(task_id)
            else:
                build.asked.append(command)
            if not build.will_stage:
                build.asked_before_staging.append(command)
        self._asked = [build for build in self._builds if build.asked or build.asked_tasks]

    def _spare_after_tasks(self, order: list[str], graph: Graph) -> None:
        """Run no `after` task for a target that is going to fail."""
        for name in filter(self.owns, order):
            if (build := self._targets[name].build) and build.faults:
                graph.task_dep(name).clear()

    def _read_state_again(self, graph: Graph) -> None:
        """See what other runs have done while this one did not hold the source's lock."""
        self._run.read_state_again()
        for build in self._asked:
            for name in filter(graph.has_succeeded, graph.reached_from(build.after)):
                if graph.is_unfinished(name):
                    message = f"another run has started the task {name}, and has not finished it"
                    folder = build.found.whole.folder
                    build.faults.append(Problem("after-failed", folder, message, help="run again"))

    def _would_run(self, graph: Graph, names: list[str]) -> dict[str, bool | None]:
        theirs = (name for name in graph.reached_from(graph.expand(names)) if not self.owns(name))
        return {name: graph.would_run(name) for name in theirs}

    def _prints_folders(self) -> bool:
        return any(build.is_asked("preview") for build in self._asked)

    def note_ignored(self, name: str, ignored: str) -> None:
        """A target needs one that doit has skipped. It must fail, where doit would skip it too."""
        if build := self._targets[name].build:
            build.faults.append(build.ignored(ignored))
            build.outcome.problems += build.faults

    def note_failure(self, name: str) -> None:
        if (target := self._targets.get(name)) and target.build:
            target.build.outcome.failed = True

    def end(self, graph: Graph, ok: bool) -> bool:
        """Save the state, release the outputs, and report. Returns whether all went well."""
        run, cut_short = self._run, sys.exception() is not None
        run.progress.clear()
        with run.held:
            run.save_verdicts()
            close_state()
        if self._out is None:
            return True
        if cut_short or not ok:
            for build in self._asked:
                self._account_for_stop(build, graph)
        ok = ok and all(build.outcome.ok for build in self._asked)
        write_report(
            [build.outcome for build in self._asked],
            run.variables.format,
            self._out,
            ok=ok,
            cut_short=cut_short,
            prints=self._prints_folders(),
            harbor=run.installed.version,
            base=run.workdir,
        )
        if self._out.error and not isinstance(self._out.error, BrokenPipeError):
            print(f"error: the report was not written: {self._out.error.strerror}", file=sys.stderr)
            return False
        return ok

    def _account_for_stop(self, build: Build, graph: Graph) -> None:
        """After Ctrl-C, or a failure without `continue`, doit tells no other target."""
        outcome = build.outcome
        targets = [build.target(command) for command in build.asked]
        targets += [build.target("stage", task_id) for task_id in build.asked_tasks]
        outcome.failed |= not all(map(graph.has_succeeded, targets))
        if not build.faults and any(map(graph.has_failed, graph.reached_from(build.after))):
            outcome.failed = True
            message = f"a task that must run first has failed: after={build.after}"
            outcome.problems.append(Problem("after-failed", outcome.source, message))
