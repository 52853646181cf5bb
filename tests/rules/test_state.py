"""Whatever state an earlier release or an accident left, a run opens it and ends right."""

import json
import sqlite3
import zlib
from contextlib import closing

import pytest

from support import task


@pytest.mark.parametrize("junk", [b"", b"not a database", b"SQLite format 3\0" + b"\xff" * 5000])
def test_a_damaged_file_costs_one_rebuild(repo, junk):
    repo.add({"a": task()})
    repo.ok()
    (repo.path / ".doit.db.harbor").write_bytes(junk)
    assert repo.built() == ["a"]
    assert repo.built() == []


def test_format_1(repo):
    repo.add({"a": task(), "b": task()})
    repo.ok()
    saved = {b"stage:src/a": {"ignore:": "1"}, b"stage:src/b": {"harbor-1:": ["too", "short"]}}
    with closing(sqlite3.connect(repo.path / ".doit.db.harbor")) as db, db:
        for name, values in saved.items():
            data = json.dumps(values).encode()
            row = name, data, zlib.crc32(name + data)
            db.execute("insert or replace into tasks values (?, ?, ?)", row)
    report = repo.fails("format=json").dataset
    assert report["built"] == ["b"]
    assert [found["code"] for found in report["diagnostics"]] == ["ignored"]
