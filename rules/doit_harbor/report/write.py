"""The report is written at the end of a run, each format to its stream."""

import json
import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from harbor_publisher.base.diagnostics import Cause, causes, printable, render

from . import github, json_document, notes, text
from .outcome import Outcome
from .progress import is_fancy

_MOST_COMPARED = 100


def write_report(
    outcomes: list[Outcome],
    form: str,
    out: Any,
    *,
    ok: bool,
    cut_short: bool,
    prints: bool,
    harbor: str | None,
    base: str,
) -> None:
    """Write the report. If a command `prints` folders, those have stdout to themselves."""
    found = [(o, causes([*o.problems, *o.warnings], o.strict)) for o in outcomes]
    if form == "json":
        document = json.dumps(json_document.document(ok, harbor, found, base), indent=2)
        # It is the same string in JSON, but no command to GitHub.
        _write(out, [document.replace("##[", "##\\u005b")])
        return
    said: list[Cause] = []
    news = []
    for _, all_causes in found:
        # A fault of the whole run, such as a bad variable, is every dataset's.
        news.append([cause for cause in all_causes if cause not in said[:_MOST_COMPARED]])
        said += news[-1]
    # Once its lock is written, a release has its notes, even if the output then cannot be changed.
    # A diff with a revision holds even if a trial has failed after it.
    diffs = [(o.name, o.diff) for o in outcomes if o.diff and (o.ok or o.released or o.diff.commit)]
    room = notes.MOST_CHARACTERS // max(1, len(diffs))
    release_notes = [line for name, diff in diffs for line in notes.markdown(name, diff, room)]
    if prints:
        folders = [folder for outcome in outcomes for folder in outcome.folders or ()]
        out.reconfigure(errors="surrogateescape")
        _write(out, folders)
        out = sys.stderr
    if form == "markdown":
        _write(out, release_notes)
    if form == "github":
        _add_to_summary(release_notes)
        pending = [change for o in outcomes if not o.published for change in o.changes]
        _write(out, github.annotations(said, pending, os.getcwd()))
    for (outcome, all_causes), new in zip(found, news, strict=True):
        _write(sys.stderr, map(_coloured, render(new, base)) if is_fancy() else render(new, base))
        _write(
            sys.stderr if form == "markdown" else out,
            text.summary(outcome, all_causes, harbor, base, cut_short),
        )


def _add_to_summary(lines: list[str]) -> None:
    """Append to the summary of the GitHub job."""
    if lines and (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        try:
            with open(path, "a", encoding="utf-8") as file:
                _write(file, lines)
        except OSError as error:
            _write(sys.stderr, [printable(f"note: the job's summary was not written: {error}")])


def _coloured(line: str) -> str:
    for start, colour in (("error[", "1;31"), ("warning[", "1;33"), ("  help", "1;36")):
        if line.startswith(start):
            label, _, rest = line.partition(":")
            return f"\x1b[{colour}m{label}:\x1b[0m{rest}"
    return line


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    stream.write("".join(f"{line}\n" for line in lines))
    stream.flush()
