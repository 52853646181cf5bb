"""A process pool of our own builds the stale tasks."""

import multiprocessing
import sys
from collections.abc import Generator, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager
from itertools import islice
from typing import Any

from harbor_publisher import pipeline
from harbor_publisher.base.problems import Refused, refused
from harbor_publisher.pipeline import TaskSource

from .cache.freshness import Freshness
from .cache.records import Record
from .signals import kill_workers, start_worker

Result = Record | Refused

_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
"""A forked worker need not import Harbor again, but only Linux forks safely."""
_WINDOW = 16
"""Each worker has at most this many tasks in hand, or 100,000 rows would not fit in memory."""
_WATCH_SECONDS = 0.5

_freshness: Freshness
"""In a worker, this is the dataset that it builds."""


def build_all(
    freshness: Freshness, tasks: Iterable[TaskSource], workers: int
) -> Generator[tuple[TaskSource, Result]]:
    """Build `tasks`, and yield each with its result as soon as that is ready."""
    if not workers:
        yield from ((task, _build(freshness, task)) for task in tasks)
        return
    waiting = iter(tasks)
    running: dict[futures.Future[Result], TaskSource] = {}
    with _pool(freshness, workers) as pool:
        while True:
            for task in islice(waiting, workers * _WINDOW - len(running)):
                digests = pipeline.shared_digests(freshness.reader, task)
                running[pool.submit(_build_in_worker, task, digests)] = task
            if not running:
                return
            done = futures.wait(running, _WATCH_SECONDS, futures.FIRST_COMPLETED).done
            # The pool does not notice a worker that has died in the middle of sending a result.
            if not done and any(one.exitcode is not None for one in pool._processes.values()):
                raise futures.BrokenExecutor
            for future in done:
                yield running.pop(future), future.result()


@contextmanager
def _pool(freshness: Freshness, workers: int) -> Iterator["futures.ProcessPoolExecutor"]:
    """No worker outlives this block, so none can write after the output's lock is released."""
    context = multiprocessing.get_context(_START_METHOD)
    pool = futures.ProcessPoolExecutor(workers, context, _initialize, (freshness,))
    processes = pool._processes  # The pool's own `kill_workers` needs Python 3.14.
    results: Any = pool._result_queue
    try:
        yield pool
    except futures.BrokenExecutor:
        kill_workers(processes.values())
        results._writer.close()  # The pool's thread would wait for the rest of that result.
        raise refused("worker-died", freshness.reader.root, "a worker process died") from None
    finally:
        error = sys.exception()
        if error and KeyboardInterrupt in (type(error), type(error.__context__)):
            kill_workers(processes.values())
        else:
            pool.shutdown(cancel_futures=True)


def _initialize(freshness: Freshness) -> None:
    global _freshness
    _freshness = freshness
    start_worker()


def _build_in_worker(task: TaskSource, digests: dict[tuple[str, object], str]) -> Result:
    """`digests` are those of large shared files, which the main process hashes once for all."""
    _freshness.reader.digests |= digests
    return _build(_freshness, task)


def _build(freshness: Freshness, task: TaskSource) -> Result:
    try:
        return freshness.record(*pipeline.build_task(freshness.reader, freshness.checkers, task))
    except Refused as refusal:
        return refusal
