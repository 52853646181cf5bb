"""`_source:<name>`: the source exists, and this run holds the output's lock."""

from harbor_publisher.problems import Problem

from ..rule import DatasetRule


class Source(DatasetRule):
    kind = "_source"

    def why(self) -> None:
        self.build.start()

    def fail(self) -> None:
        build = self.build
        if not self.executed:
            message = f"a task that makes the source failed: after={list(build.dataset.after)}"
            self.problems = [Problem("after-failed", build.source.folder, message)]
            build.faults += self.problems
        super().fail()
