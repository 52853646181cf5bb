"""Stopping cleanly: on Ctrl-C, SIGTERM or a worker's death, with no traceback and no orphan."""

import multiprocessing
import multiprocessing.util
import os
import signal
import sys
import threading
import time
from functools import cache
from types import TracebackType

_stopped_by: list[tuple[int, float]] = []
_in_parallel = threading.Event()
"""While set, this process's children are doit's workers, and not some task's own."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def guard(in_parallel: bool) -> None:
    """Make every way of being stopped unwind doit, which then saves its state."""
    if in_parallel:
        _in_parallel.set()
    _handle_signals()


@cache
def _handle_signals() -> None:
    if threading.current_thread() is not threading.main_thread():
        return
    main = os.getpid()

    def stop(number: int, frame: object) -> None:
        if os.getpid() != main:
            _die_by(number)
        # `timeout` and make send a signal twice, and the second must not cut the saving short.
        if not _stopped_by or time.monotonic() > _stopped_by[-1][1] + 5:
            _stopped_by.append((number, time.monotonic()))
            raise KeyboardInterrupt

    def check_workers(number: int, frame: object) -> None:
        # doit would wait for ever for the result of a worker that was killed.
        code = next(filter(None, [worker.exitcode for worker in _workers()]), None)
        by_doit = code == -signal.SIGTERM and sys.exception()
        if code and not by_doit and not _stopped_by:
            how = f"by signal {-code}" if code < 0 else f"with status {code}"
            os.write(2, f"error: a worker process ended {how}\n".encode())
            stop(signal.SIGTERM, frame)

    def end(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if _stopped_by:
            stop_workers()
            sys.stdout.flush()
            _die_by(_stopped_by[0][0])
        usual_hook(kind, error, trace)

    usual_hook, sys.excepthook = sys.excepthook, end
    usual = (signal.SIG_DFL, signal.default_int_handler)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD):
        if signal.getsignal(number) in usual:
            signal.signal(number, check_workers if number == signal.SIGCHLD else stop)
    multiprocessing.util.register_after_fork(guard, lambda _: die_with_parent())
    # From Python 3.14 the default pickles every task, which a user's lambda does not survive.
    if sys.platform == "linux" and multiprocessing.get_start_method(allow_none=True) is None:
        multiprocessing.set_start_method("fork")


def stop_workers() -> None:
    """End any workers that are left, so that none writes after the lock is given up."""
    workers = _workers()
    _in_parallel.clear()
    for worker in workers:
        worker.kill()
        worker.join()


def die_with_parent() -> None:
    """In a worker: exit as soon as the main process is gone, even by `kill -9`."""
    _watch_parent(os.getpid())


@cache
def _watch_parent(pid: int) -> None:
    def watch() -> None:
        while (parent := multiprocessing.parent_process()) is None:
            time.sleep(0.05)
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _workers() -> list[multiprocessing.Process]:
    # Not `active_children`, which leaves out the dead.
    return list(vars(multiprocessing.process)["_children"]) if _in_parallel.is_set() else []


def _die_by(number: int) -> None:
    """So that a shell or make sees what happened."""
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
