"""`_gate:<name>`: every task has passed, and so has the dataset as a whole. `check` asks that."""

import hashlib

from harbor_publisher.discover import MANIFEST
from harbor_publisher.problems import Problem, collecting, raise_any
from harbor_publisher.root import Root, check_manifest, plan_root

from ..build import Build
from ..freshness import Stale
from ..rule import DatasetRule


class Gate(DatasetRule):
    kind = "_gate"

    def why(self) -> None:
        build = self.build
        build.start()
        root = self._judge(build.source.tasks.keys() - build.records.keys())
        build.warn(root.warnings)
        build.note = root.note
        raise_any(build.warnings if build.strict else [])
        build.root = root

    def fail(self) -> None:
        """When a task has failed, the faults of the dataset are still told in the same run."""
        build = self.build
        if not self.executed and not build.faults:
            with collecting(build.problems):
                self._judge(build.source.tasks.keys() - build.records.keys() - build.failed_tasks)
        super().fail()

    def _judge(self, unchecked: set[str]) -> Root:
        build, source, dataset = self.build, self.build.source, self.build.dataset
        skipped = Problem("ignored", "", "doit skipped the task, so it has not been checked")
        problems = [*source.problems, *(source.tasks[id].own(skipped) for id in unchecked)]
        with collecting(problems):
            built = {id: record.built for id, record in build.records.items()}
            root = plan_root(source, built, dataset.extra_files, dataset.sync_digests)
            self._check_manifest(root)
        raise_any(problems)
        return root

    def _check_manifest(self, root: Root) -> None:
        if entry := root.entries.get(MANIFEST):
            key = hashlib.sha256(self.run.context.encode() + (entry.data or b"")).hexdigest()
            if self.run.forced or self.run.state.get(self.name) != key:
                if harbor := self.run.harbor():
                    check_manifest(harbor, root)
                self.run.state.set(self.name, key)


class Check(DatasetRule):
    kind = "check"

    def why(self) -> None:
        self.build.reached.add(self.kind)

    def explain(self) -> str | None:
        return first_stale(self.build)


def first_stale(build: Build) -> str | None:
    """Why some task must be built. Those that need not be go in `build.records`."""
    raise_any([*build.faults, *build.source.problems])
    for task in build.source.tasks.values():
        if isinstance(verdict := build.verdict(task, build.recall(task.id)), Stale):
            return f"{task.id}: {verdict.reason}"
        build.records[task.id] = verdict
    return None
