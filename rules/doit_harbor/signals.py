"""On Ctrl-C or SIGTERM, doit unwinds and saves its state, and prints no traceback."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ECHO_SECONDS = 1
"""`timeout` and make send each signal twice."""


def hide_interrupt_traceback() -> None:
    """Ctrl-C may also come while tasks load, or in a command such as `doit clean`."""

    def show(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if kind is not KeyboardInterrupt:
            sys.__excepthook__(kind, error, trace)

    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = show


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    main = os.getpid()
    received: list[tuple[int, float]] = []

    def stop(number: int, frame: object) -> None:
        if os.getpid() != main:
            _die_by(number)
        if not received or time.monotonic() > received[-1][1] + _ECHO_SECONDS:
            received.append((number, time.monotonic()))
            sys.excepthook = lambda *_: _die_by(received[0][0])
            raise KeyboardInterrupt

    usual = (signal.SIG_DFL, signal.default_int_handler)
    in_main = threading.current_thread() is threading.main_thread()
    ours = [number for number in _STOPS if in_main and signal.getsignal(number) in usual]
    before = {number: signal.signal(number, stop) for number in ours}
    try:
        yield
    finally:
        if not received:
            for number, handler in before.items():
                signal.signal(number, handler)


def _die_by(number: int) -> None:
    """End by the signal itself, so that a shell or make sees what happened."""
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
