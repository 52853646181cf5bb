"""A second core for the stats of a big dataset, which are most of a run with little to build."""

import mmap
import os
import signal
import sys
from collections.abc import Callable, Collection
from contextlib import suppress

from harbor_publisher.base.processes import cores

_FEWEST = 200
_ASKED, _PROVED = 1, 2


class Lookahead:
    """A forked helper tries `prove` on each id from the last, until it meets doit's own walk.

    It only reads, and nobody waits for it: without its proof, a task is checked as usual.
    """

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._helper = 0

    def start(self, ids: Collection[str], prove: Callable[[str], bool]) -> None:
        if len(ids) < _FEWEST or cores() < 2 or sys.platform != "linux":
            return
        parent = os.getpid()
        with suppress(OSError):
            self._marks = mmap.mmap(-1, len(ids))
            self._places = {id: place for place, id in enumerate(ids)}
            self._helper = os.fork()
        if os.getpid() == parent:
            return
        try:
            for id, place in reversed(self._places.items()):
                if self._marks[place] == _ASKED or os.getppid() != parent:
                    break
                if prove(id):
                    self._marks[place] = _PROVED
        finally:
            os._exit(0)

    def proved(self, id: str) -> bool:
        """The answer is given once, since whoever asks may go on to change what was proved."""
        if (place := self._places.pop(id, None)) is None:
            return False
        mark, self._marks[place] = self._marks[place], _ASKED
        return mark == _PROVED

    def stop(self) -> None:
        if helper := self._helper:
            self._helper = 0
            with suppress(OSError):
                os.kill(helper, signal.SIGKILL)
                os.waitpid(helper, 0)
