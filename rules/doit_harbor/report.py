"""The report at the end of a run: which format goes to which stream."""

import io
import json
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from doit import loader

from harbor_publisher.diagnostics import causes, render

from .formats import github, json_document, text

if TYPE_CHECKING:
    from .run import Run


class Report:
    def __init__(self, form: str) -> None:
        self._format = form
        self._document: TextIO | None = None

    def begin(self) -> None:
        """For JSON, keep stdout to ourselves: users' tasks and models print too."""
        if self._format == "json":
            sys.stdout.flush()
            self._document = os.fdopen(os.dup(1), "w")
            os.dup2(2, 1)

    def end(self, run: "Run", ok: bool, cut_short: bool) -> None:
        base = loader.initial_workdir or os.getcwd()
        builds = [b for b in run.builds if b.started or b.failed or b.reached]
        found = [causes([*b.problems, *b.warnings], b.strict) for b in builds]
        harbor = run.harbor_identity[0]
        if self._document:
            with self._document as file:
                document = json_document.document(ok, harbor, zip(builds, found, strict=True), base)
                file.write(json.dumps(document, indent=2) + "\n")
            return
        said: list[object] = []
        for build, all_causes in zip(builds, found, strict=True):
            # A fault of the whole run, such as a bad variable, is every dataset's.
            news = [cause for cause in all_causes if cause not in said]
            said += news[:10]
            if self._format == "github":
                _write(sys.stdout, github.annotations(build, news, base))
            _write(sys.stderr, render(news, base))
            _write(sys.stdout, text.summary(build, all_causes, harbor, base, cut_short))


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    stream.writelines(f"{line}\n" for line in lines)
    stream.flush()
