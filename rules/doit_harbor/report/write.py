"""The report at the end of a run: which format goes to which stream."""

import json
import sys
from collections.abc import Iterable
from typing import TextIO

from harbor_publisher.base.diagnostics import causes, render

from . import github, json_document, text
from .outcome import Outcome


def write_report(
    outcomes: list[Outcome],
    form: str,
    out: TextIO,
    *,
    ok: bool,
    cut_short: bool,
    harbor: str | None,
    base: str,
) -> None:
    found = [(o, causes([*o.problems, *o.warnings], o.strict)) for o in outcomes]
    if form == "json":
        _write(out, [json.dumps(json_document.document(ok, harbor, found, base), indent=2)])
        return
    said: list[object] = []
    for outcome, all_causes in found:
        # A fault of the whole run, such as a bad variable, is every dataset's.
        news = [cause for cause in all_causes if cause not in said]
        said += news[:10]
        if form == "github":
            _write(out, github.annotations(outcome, news, base))
        _write(sys.stderr, render(news, base))
        _write(out, text.summary(outcome, all_causes, harbor, base, cut_short))


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    stream.write("".join(f"{line}\n" for line in lines))
    stream.flush()
