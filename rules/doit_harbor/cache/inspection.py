"""An inspection tells what a build would find, and writes nothing.

It answers from a task's record where that holds, and otherwise plans the task.
"""

import os
from collections.abc import Callable

from harbor_publisher import pipeline
from harbor_publisher.base.problems import raise_any
from harbor_publisher.model.summary import Summary
from harbor_publisher.pipeline import Checked, Compared, Output, Source, TaskSource

from .freshness import Freshness
from .records import Record, blaming_row


class Inspection:
    def __init__(
        self, source: Source, freshness: Freshness, recall: Callable[[str], Record | None]
    ) -> None:
        self._source, self.freshness, self._recall = source, freshness, recall
        self._output = Output(freshness.reader.options.output)

    def compare(self, task: TaskSource, folder: str, loose: bool = False) -> Compared:
        freshness, record = self.freshness, self._recall(task.id)
        if record and not freshness.why(task, record, folder):
            return record.task.summary, None
        harbor = freshness.checkers.installed
        summary, change = pipeline.compare_task(freshness.reader, harbor, task, folder, loose)
        return summary, change and blaming_row(change, task, record)

    def summary(self, task: TaskSource) -> Summary:
        return self.compare(task, self._output.newest_build(task.id))[0]

    def checked(self) -> Checked:
        """Return the tasks as `check_dataset` would, without Harbor's checks or house rules."""
        raise_any(self._source.problems)
        summaries = {id: self.summary(task) for id, task in self._source.tasks.items()}
        return Checked(
            self._source,
            self.freshness.reader,
            summaries,
            self._output.newest_build,
            lambda id: False,
        )

    def why_stale(self, task: TaskSource) -> str | None:
        """Say why the task would be built. Its content decides where its stats do not."""
        folder = self._output.newest_build(task.id)
        if (record := self._recall(task.id)) is None:
            return "no build of it is on record"
        if record.tools != self.freshness.tools:
            return self.freshness.why(task, record, folder)
        change = self.compare(task, folder)[1]
        return change and f"{change.reason}: {os.path.relpath(change.path)}"
