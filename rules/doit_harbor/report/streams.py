"""A standard stream that is closed, full or a broken pipe must not stop a build."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


class Forgiving:
    """A text stream that notes its first error, and discards what is written after it."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.error: OSError | None = None
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")

    def write(self, text: str) -> int:
        with self._forgiven():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._forgiven():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _forgiven(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = error
            _discard(self._stream.fileno())


def take_streams(document: bool, held: ExitStack) -> Any:
    """Return the report's stream. A `document` has stdout to itself, and all else gets stderr."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:  # Closed. The next file to be opened would take its place.
            _discard(descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))
    out, _ = (held.enter_context(_forgiving(name)) for name in ("stdout", "stderr"))
    if not document:
        return out
    out.flush()
    original = os.dup(1)
    held.callback(os.close, original)
    held.callback(os.dup2, original, 1)
    held.callback(out.flush)
    os.dup2(2, 1)
    return Forgiving(held.enter_context(os.fdopen(os.dup(original), "w", encoding="utf-8")))


@contextmanager
def _forgiving(name: str) -> Iterator[Forgiving]:
    before = getattr(sys, name)
    setattr(sys, name, ours := Forgiving(before))
    try:
        yield ours
    finally:
        if getattr(sys, name) is ours:  # A reporter may have put back an earlier one.
            setattr(sys, name, before)


def _discard(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    os.set_inheritable(os.dup2(null, descriptor), True)
    if null != descriptor:
        os.close(null)
