"""`status:<name>`: what a publish would do. It takes no lock, and writes nothing."""

from typing import TYPE_CHECKING

from harbor_publisher.builder import Built, harbors_digest, summarize
from harbor_publisher.compare import difference, look
from harbor_publisher.diagnostics import count
from harbor_publisher.discover import TaskSource
from harbor_publisher.ignores import has_harborignore
from harbor_publisher.output import owned
from harbor_publisher.plan import content_of
from harbor_publisher.problems import Problem, collecting, raise_any, refused
from harbor_publisher.root import plan_root, task_warnings

from ..build import Build
from ..changes import Change, root_changes, worth_telling
from ..freshness import Freshness
from ..rule import DatasetRule
from ..state import Record

if TYPE_CHECKING:
    from ..run import Run


class Status(DatasetRule):
    kind = "status"

    def why(self) -> None:
        build = self.build
        if self.run.selects_all:
            return
        if changes := pending(self.run, build):
            build.changes = changes
            raise refused("out-of-date", build.output.path, "the output is out of date")
        build.reached.add(self.kind)
        raise_any(build.warnings if build.strict else [])

    def explain(self) -> str | None:
        changes = pending(self.run, self.build)
        return f"a publish would make {count(len(changes), 'change')}" if changes else None


def pending(run: "Run", build: Build) -> list[Change]:
    """What a publish would change. What it would refuse, short of Harbor's check, is refused."""
    raise_any(build.faults)
    build.check_places()
    owned(build.output)
    source, dataset = build.source, build.dataset
    # Not the build's own, which must not have looked at anything before it holds the lock.
    freshness = Freshness(source.root, run.context)
    problems, changes, built, remembered = list(source.problems), [], {}, False
    for done, task in enumerate(source.tasks.values()):
        run.progress.show(f"{build.name}: comparing", done, len(source.tasks))
        record = build.recall(task.id)
        remembered |= record is not None
        found: list[Problem] = []
        with collecting(found):
            folder = f"{build.output.path}/{task.id}"
            built[task.id], change = _compare(run, freshness, task, record, folder)
            changes += [change] if change else []
        problems += map(task.own, found)
    build.warn(task_warnings(source, built))
    with collecting(problems):
        root = plan_root(source, built, dataset.extra_files, dataset.sync_digests)
    raise_any(problems)
    build.warn(root.warnings)
    changes += root_changes(build.output, root.entries, source.tasks, loose=not remembered)
    return worth_telling(changes)


def _compare(
    run: "Run", freshness: Freshness, task: TaskSource, record: Record | None, folder: str
) -> tuple[Built, Change | None]:
    if isinstance(verdict := freshness.check(task, record, folder), Record):
        return verdict.built, None
    plan, listing = freshness.read(task).plan, look(folder)
    # Without a record the output may come from git, which keeps few mode bits and no empty folder.
    path = difference(plan.entries, folder, listing, loose=record is None)
    harbor = run.harbor() if path is None and has_harborignore(plan.entries) else None
    built = summarize(plan, content_of(plan.entries), harbors_digest(harbor, plan, folder))
    if path is None:
        return built, None
    if not listing:
        return built, Change("add", task.id, "it is not in the output", *task.place)
    return built, Change("change", task.id, *freshness.cause(task, record, plan, path))
