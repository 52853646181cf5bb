"""Long work shows its progress as a bar on a terminal, and elsewhere as a line now and then.

Short work never imports rich.
"""

import os
import sys
import time
from typing import TYPE_CHECKING

from harbor_publisher.base.diagnostics import printable

if TYPE_CHECKING:
    import rich.progress

_DELAY, _INTERVAL = 0.5, 0.1
_LINE_INTERVAL = 30


def is_fancy() -> bool:
    """Tell whether stderr is a terminal on which colour and movement are welcome."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return sys.stderr is not None and sys.stderr.isatty() and not plain


class Progress:
    """The bar is drawn by whoever reports a step. A thread would not be safe, since we fork."""

    def __init__(self) -> None:
        self._has_bar = is_fancy()
        self._due = 0.0
        self._line_due = time.monotonic() + _LINE_INTERVAL
        self._bar: rich.progress.Progress | None = None

    def show(self, label: str, done: int, total: int, failed: int) -> None:
        now = time.monotonic()
        if now < (self._due if self._has_bar else self._line_due):
            return
        failures = f" ({failed:,} failed)" if failed else ""
        if not self._has_bar:
            self.say(f"{label}: {done:,} of {total:,}{failures}")
            self._line_due = now + _LINE_INTERVAL
        elif self._due:
            self._bar = bar = self._bar or _new_bar()
            description = printable(label + failures)
            bar.update(bar.task_ids[0], description=description, completed=done, total=total)
            bar.refresh()
        self._due = now + (_INTERVAL if self._due else _DELAY)

    def say(self, line: str) -> None:
        self.clear()
        print(printable(line), file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar, self._due = None, 0.0


def _new_bar() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("")
    bar.start()
    bar.console.show_cursor()  # It would stay hidden after `kill -9`.
    return bar
