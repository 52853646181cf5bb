"""A doit backend that survives `kill -9`, corruption and a second run beside it.

It reads everything at once and writes in one short transaction at the end, so no lock is held
in between. State is only a cache: what cannot be read or written costs time and nothing else.
"""

import os
import sqlite3
import sys
import zlib
from contextlib import closing, suppress
from typing import Any

from harbor_publisher.base.diagnostics import printable

_SCHEMA = "create table if not exists tasks (name blob primary key, data blob, crc integer)"
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class Backend:
    desc = "doit-harbor's: SQLite, safe under crashes and concurrent runs"

    def __init__(self, name: str, codec: Any, *, module_name: str | None = None) -> None:
        # A name of its own, so that another backend's file is never taken for a damaged one.
        self.name = os.path.abspath(f"{name}.harbor")
        self._codec = codec
        self._changed: dict[str, dict[str, Any]] = {}
        self.reload()

    def reload(self) -> None:
        """See what other runs have saved."""
        self._saved: dict[str, bytes] = {}
        # doit asks several things of one task in a row, and decoded rows are big.
        self._last: tuple[str | None, dict[str, Any]] = None, {}
        if not os.path.exists(self.name):
            return
        try:
            with closing(self._connect()) as db:
                for name, data, crc in db.execute("select name, data, crc from tasks"):
                    if zlib.crc32(data, zlib.crc32(name)) == crc:
                        self._saved[name.decode(errors="surrogatepass")] = data
        except (sqlite3.Error, TypeError, ValueError, MemoryError) as error:
            self._saved = {}
            self._discard_if_damaged(error)

    def get(self, task_id: str, key: str) -> Any:
        if task_id in self._changed:
            return self._changed[task_id].get(key)
        if task_id != self._last[0]:
            data = self._saved.get(task_id)
            # Loading asks this of every task.
            if data is None or (key == "ignore:" and b"ignore:" not in data):
                return None
            self._last = task_id, self._codec.decode(data.decode())
        return self._last[1].get(key)

    def set(self, task_id: str, key: str, value: Any) -> None:
        if task_id not in self._changed:
            if self.get(task_id, key) == (list(value) if isinstance(value, tuple) else value):
                return  # So that a run that changes nothing writes nothing.
            data = self._saved.pop(task_id, None)
            self._changed[task_id] = self._codec.decode(data.decode()) if data else {}
        self._changed[task_id][key] = value

    def in_(self, task_id: str) -> bool:
        return bool(self._changed.get(task_id, task_id in self._saved))

    def remove(self, task_id: str) -> None:
        if self.in_(task_id):
            self._changed[task_id] = {}

    def remove_all(self) -> None:
        self._changed = {task_id: {} for task_id in self._saved}

    def dump(self) -> None:
        if not self._changed:
            return
        try:
            with closing(self._connect()) as db, db:
                db.execute(_SCHEMA)
                for task_id, values in self._changed.items():
                    name = task_id.encode(errors="surrogatepass")
                    if values:
                        data = self._codec.encode(values).encode()
                        row = name, data, zlib.crc32(data, zlib.crc32(name))
                        db.execute("insert or replace into tasks values (?, ?, ?)", row)
                    else:
                        db.execute("delete from tasks where name = ?", (name,))
        except sqlite3.Error as error:
            self._discard_if_damaged(error)
            note = f"note: {self.name} was not saved, so the next run repeats work: {error}"
            print(printable(note), file=sys.stderr)

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(os.fsencode(self.name), timeout=60)

    def _discard_if_damaged(self, error: Exception) -> None:
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGED:
            with suppress(OSError):
                os.unlink(self.name)
