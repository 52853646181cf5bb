"""`stage:<name>/<id>`: one task folder, built and checked."""

import os
import sys
from functools import lru_cache, partial
from stat import S_ISDIR
from typing import TYPE_CHECKING, Any

from harbor_publisher.builder import check_task, harbors_digest, require_unchanged, summarize
from harbor_publisher.compare import difference, look
from harbor_publisher.covered import covered
from harbor_publisher.discover import TaskSource
from harbor_publisher.filesystem import remove
from harbor_publisher.harbor_check import Harbor, load_harbor
from harbor_publisher.output import Output
from harbor_publisher.plan import content_of
from harbor_publisher.problems import Refused, collecting, os_errors, raise_any, refused
from harbor_publisher.stage import stage_folder

from ..build import Build
from ..freshness import Freshness, Stale
from ..rule import DatasetRule, Work
from ..signature import sign
from ..state import Record

if TYPE_CHECKING:
    from ..run import Run


def stage_ids(build: Build) -> dict[str, None]:
    """The ids to give a target: a bad one gets one that fails, as may one that `after` makes."""
    ids = [*build.source.tasks, *(problem.task for problem in build.source.problems)]
    prefix = f"{build.target('stage')}/"
    for word in sys.argv if build.dataset.after else ():
        if word.startswith(prefix) and word == build.target("stage", word[len(prefix) :]):
            ids.append(word[len(prefix) :])
    return dict.fromkeys(filter(None, ids))


class Stage(DatasetRule):
    kind = "stage"

    def __init__(self, run: "Run", build: Build, task_id: str, **links: Any) -> None:
        super().__init__(run, build, task_id, **links)
        self.id = task_id

    def why(self) -> str | None:
        build = self.build
        build.start()
        if not (task := self._task()):
            return None
        done = len(build.records) + len(build.failed_tasks)
        self.run.progress.show(f"{build.name}: building", done, len(build.source.tasks))
        record = build.recall(self.id)
        verdict = build.verdict(task, record)
        if isinstance(verdict, Stale):
            build.stale[self.id] = verdict
            return verdict.reason
        if verdict is not record:
            build.remember(self.id, verdict)
        if not self.run.forced:
            build.records.setdefault(self.id, verdict)
            build.warn(map(task.own, verdict.built.warnings))
        return None

    def act(self) -> Work | None:
        if not (task := self._task()):
            return None
        run, build = self.run, self.build
        build.records.pop(self.id, None)
        run.harbor()
        return partial(_stage, (run.token, build.source.root, run.context), task, build.output)

    def receive(self, value: tuple[Record, bool] | None) -> None:
        if value:
            (record, staged), build = value, self.build
            (build.staged.add if staged else build.staged.discard)(self.id)
            build.remember(self.id, record)
            build.built.append(self.id)
            build.warn(map(build.source.tasks[self.id].own, record.built.warnings))

    def fail(self) -> None:
        if self.executed:
            self.build.failed_tasks.add(self.id)
        super().fail()

    def explain(self) -> str | None:
        task = self._task()
        verdict = task and self.build.verdict(task, self.build.recall(self.id))
        if not isinstance(verdict, Stale):
            return None
        return verdict.reason + (f": {os.path.relpath(verdict.path)}" if verdict.path else "")

    @property
    def meta(self) -> dict[str, Any] | None:
        """For `doit info`."""
        if not (task := self.build.source.tasks.get(self.id)):
            return None
        files = []
        with collecting([]):
            listing = covered(task.folder, template=bool(task.row))
            files = [f"{task.folder}/{p}" for p, s in listing.items() if not S_ISDIR(s.st_mode)]
        with collecting([]):
            files += (p for p, found in self.build.freshness.read(task).inputs.items() if found)
        row = {"row": f"{os.path.relpath(task.place[0])}:{task.place[1]}"} if task.row else {}
        output = os.path.relpath(f"{self.build.output.path}/{self.id}")
        return {"files": list(map(os.path.relpath, files)), **row, "output": output}

    @meta.setter
    def meta(self, value: None) -> None:
        pass

    def _task(self) -> TaskSource | None:
        """None for a task that `after` or another run has removed since doit was loaded."""
        source = self.build.source
        if task := source.tasks.get(self.id):
            return task
        raise_any(source.problems_of(self.id))
        if self.name in self.run.selected and not self.run.selects_all:
            cure = "`doit list --all stage` shows the targets"
            raise refused("no-tasks", source.folder, f"there is no task {self.id}", help=cure)
        return None


def _stage(key: tuple[bytes, str, str], task: TaskSource, output: Output) -> tuple[Record, bool]:
    """Build one task. Returns its record, and False if the output holds just that already."""
    freshness, harbor = _tools(*key)
    staged, folder = f"{output.stage}/{task.id}", f"{output.path}/{task.id}"
    try:
        plan, listing, origin, source, inputs = freshness.read(task)
        if difference(plan.entries, folder, published := look(folder)) is None:
            content, signature = content_of(plan.entries), sign(published, freshness.since_ns)
            with os_errors("write-failed", staged):
                remove(staged)
        else:
            content = stage_folder(plan.entries, folder := staged)
            signature = sign(look(staged), None)
        require_unchanged(task.folder, listing)
        if harbor:
            check_task(harbor, plan, folder)
    except Refused as refusal:
        raise Refused(*map(task.own, refusal.problems)) from None
    built = summarize(plan, content, harbors_digest(harbor, plan, folder))
    return Record(freshness.context, origin, source, inputs, built, signature), folder == staged


@lru_cache(maxsize=8)
def _tools(token: bytes, root: str, context: str) -> tuple[Freshness, Harbor | None]:
    return Freshness(root, context), load_harbor()
