"""doit-harbor's state file, which holds doit's rows and the verdicts.

doit imports every installed backend in every project, so this package imports nothing of ours.

The file survives `kill -9` and a second run. It is read at once and written in short transactions,
so no lock is held in between. What cannot be read or written costs time and nothing else.
"""

import os
import sqlite3
import sys
import zlib
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any

_SCHEMA = (
    "create table if not exists tasks (name blob primary key, data blob, crc integer)",
    "create table if not exists verdicts (name blob, data blob, crc integer, unique (name, data))",
)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def state_file(dep_file: str) -> str:
    """Name the file apart from doit's, so that another backend's is never taken for damaged."""
    return os.path.abspath(f"{dep_file}.harbor")


class Backend:
    desc = "doit-harbor's: SQLite, safe under crashes and concurrent runs"

    def __init__(self, name: str, codec: Any, *, module_name: str | None = None) -> None:
        self.name = state_file(name)
        self._codec = codec
        self._changed: dict[str, dict[str, Any]] = {}
        self.reload()

    def reload(self) -> None:
        """See what other runs have saved."""
        self._saved = dict(_read(self.name, "tasks"))
        # doit asks several things of one task in a row, and decoded rows are big.
        self._last: tuple[str | None, dict[str, Any]] = None, {}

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
                return  # A run that changes nothing must write nothing.
            data = self._saved.pop(task_id, None)
            self._changed[task_id] = self._codec.decode(data.decode()) if data else {}
        self._changed[task_id][key] = value

    def in_(self, task_id: str) -> bool:
        if task_id in self._changed:
            return bool(self._changed[task_id])
        return task_id in self._saved

    def remove(self, task_id: str) -> None:
        if self.in_(task_id):
            self._changed[task_id] = {}

    def remove_all(self) -> None:
        self._changed = {task_id: {} for task_id in self._saved}

    def dump(self) -> None:
        if not self._changed:
            return
        rows, gone = [], []
        for task_id, values in self._changed.items():
            self._saved.pop(task_id, None)
            if values:
                self._saved[task_id] = data = self._codec.encode(values).encode()
                rows.append(_row(task_id, data))
            else:
                gone.append((_encoded(task_id),))
        changes: dict[str, list[Any]] = {
            "replace into tasks values (?, ?, ?)": rows,
            "delete from tasks where name = ?": gone,
        }
        if _write(self.name, changes):
            self._changed, self._last = {}, (None, {})


def read_verdicts(file: str, command: str) -> dict[str, list[bytes]]:
    """Return the verdicts that each target of a command holds, the oldest first."""
    found: dict[str, list[bytes]] = {}
    for target, data in _read(file, "verdicts", f"{command}:"):
        found.setdefault(target, []).append(data)
    return found


def change_verdicts(
    file: str, added: Iterable[tuple[str, bytes]], removed: Iterable[tuple[str, bytes]]
) -> None:
    gone = [(_encoded(target), data) for target, data in removed]
    changes: dict[str, list[Any]] = {
        "delete from verdicts where name = ? and data = ?": gone,
        "replace into verdicts values (?, ?, ?)": [_row(*row) for row in added],
    }
    _write(file, changes)


def _read(file: str, table: str, prefix: str = "") -> list[tuple[str, bytes]]:
    """Return the rows whose names start with `prefix`, the oldest first.

    A damaged row is left out. But a verdict may be the failure that ends an earlier pass, so one
    damaged verdict damages the whole.
    """
    if not os.path.exists(file):
        return []
    query = f"select name, data, crc from {table} where substr(name, 1, ?) = ? order by rowid"
    try:
        with closing(_connect(file)) as db:
            if not db.execute("select 1 from sqlite_master where name = ?", (table,)).fetchone():
                return []
            rows = db.execute(query, (len(prefix), prefix.encode())).fetchall()
        sound = [
            (name, data) for name, data, crc in rows if zlib.crc32(data, zlib.crc32(name)) == crc
        ]
        if table == "verdicts" and len(sound) < len(rows):
            raise ValueError("a checksum is wrong")
        return [(name.decode(errors="surrogatepass"), data) for name, data in sound]
    except (sqlite3.Error, TypeError, ValueError, MemoryError) as error:
        _discard_if_damaged(file, error)
        return []


def _write(file: str, changes: dict[str, list[Any]]) -> bool:
    """Run each statement for each of its rows, in one transaction. Returns whether that worked."""
    try:
        with closing(_connect(file)) as db, db:
            db.execute("begin immediate")
            for statement in _SCHEMA:
                db.execute(statement)
            for statement, rows in changes.items():
                db.executemany(statement, rows)
    except sqlite3.Error as error:
        _discard_if_damaged(file, error)
        print(
            f"note: {file!r} was not saved, so the next run repeats work: {error}", file=sys.stderr
        )
        return False
    return True


def _row(name: str, data: bytes) -> tuple[bytes, bytes, int]:
    return _encoded(name), data, zlib.crc32(data, zlib.crc32(_encoded(name)))


def _encoded(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def _connect(file: str) -> sqlite3.Connection:
    return sqlite3.connect(os.fsencode(file), timeout=60)


def _discard_if_damaged(file: str, error: Exception) -> None:
    if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGED:
        with suppress(OSError):
            os.unlink(file)
