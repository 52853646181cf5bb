"""On Ctrl-C or SIGTERM, doit unwinds and saves its state, and prints no traceback."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from types import TracebackType

from harbor_publisher.base.processes import die_with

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
            first, _ = received[0]
            sys.excepthook = lambda *_: _die_by(first)
            raise KeyboardInterrupt

    def send_again(dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised in a finalizer, or in a callback of `fork`."""
        if dropped.exc_type is KeyboardInterrupt and received:
            number, _ = received.pop()
            threading.Timer(0.05, os.kill, (main, number)).start()
        else:
            report_dropped(dropped)

    report_dropped, sys.unraisablehook = sys.unraisablehook, send_again
    usual = (signal.SIG_DFL, signal.default_int_handler)
    in_main = threading.current_thread() is threading.main_thread()
    ours = [number for number in _STOPS if in_main and signal.getsignal(number) in usual]
    before = {number: signal.signal(number, stop) for number in ours}
    try:
        yield
    finally:
        sys.unraisablehook = report_dropped
        if not received:
            for number, handler in before.items():
                signal.signal(number, handler)


def start_worker() -> None:
    """Make a `multiprocessing` worker end quietly on Ctrl-C, and as soon as the run is gone."""
    parent = multiprocessing.parent_process()
    assert parent and parent.pid
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    die_with(parent.pid)


def kill_workers(workers: Iterable[BaseProcess]) -> None:
    """SIGTERM would not do, since a process that was only just forked can miss it."""
    for worker in list(workers):
        worker.kill()
        worker.join()


def _die_by(number: int) -> None:
    """End by the signal itself, so that a shell or make sees what happened."""
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
