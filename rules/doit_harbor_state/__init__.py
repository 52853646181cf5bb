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
        self._rows: dict[str, bytes] = {}
        """Rows are kept encoded, since decoded ones take several times the memory."""
        self._unsaved: set[str] = set()
        self._open_id: str | None = None
        self._open: dict[str, Any] = {}
        """doit asks several things of one task in a row, so the last row stays decoded."""
        self._is_edited = False
        self.reload()

    def reload(self) -> None:
        """See what other runs have saved."""
        self._close_row()
        ours = {task_id: self._rows[task_id] for task_id in self._unsaved & self._rows.keys()}
        theirs = (row for row in _read(self.name, "tasks") if row[0] not in self._unsaved)
        self._rows = dict(theirs) | ours

    def get(self, task_id: str, key: str) -> Any:
        # Loading asks every task whether it is ignored, which is not worth decoding its row for.
        is_closed = task_id != self._open_id
        if key == "ignore:" and is_closed and b"ignore:" not in self._rows.get(task_id, b""):
            return None
        return self._open_row(task_id).get(key)

    def set(self, task_id: str, key: str, value: Any) -> None:
        row = self._open_row(task_id)
        # A run that changes nothing must write nothing.
        if row.get(key) != (list(value) if isinstance(value, tuple) else value):
            row[key], self._is_edited = value, True

    def in_(self, task_id: str) -> bool:
        return bool(self._open_row(task_id))

    def remove(self, task_id: str) -> None:
        self._close_row()
        if self._rows.pop(task_id, None):
            self._unsaved.add(task_id)

    def remove_all(self) -> None:
        self._close_row()
        self._unsaved.update(self._rows)
        self._rows = {}

    def dump(self) -> bool:
        """Save the rows that have changed. Returns False if the file still has their old values."""
        self._close_row()
        kept = sorted(self._unsaved & self._rows.keys())
        changes: dict[str, list[Any]] = {
            "replace into tasks values (?, ?, ?)": [_row(name, self._rows[name]) for name in kept],
            "delete from tasks where name = ?": [
                (_encoded(name),) for name in self._unsaved - self._rows.keys()
            ],
        }
        if self._unsaved and _write(self.name, changes):
            self._unsaved.clear()
        return not (self._unsaved and os.path.exists(self.name))

    def _open_row(self, task_id: str) -> dict[str, Any]:
        if task_id != self._open_id:
            self._close_row()
            data = self._rows.get(task_id)
            self._open_id, self._open = task_id, self._codec.decode(data.decode()) if data else {}
        return self._open

    def _close_row(self) -> None:
        task_id, is_edited = self._open_id, self._is_edited
        self._open_id, self._is_edited = None, False
        if task_id is not None and is_edited:
            self._rows[task_id] = self._codec.encode(self._open).encode()
            self._unsaved.add(task_id)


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
