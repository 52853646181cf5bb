"""No two tasks' files share an mtime, or BuildKit would take one for the other."""

import os

import pytest

from harbor_publisher.model import write
from harbor_publisher.model.entries import FILE, Entry

ENTRIES = {"a": Entry(FILE, "", b"1"), "b": Entry(FILE, "", b"2")}


def mtimes(folder):
    return {os.stat(folder / name).st_mtime_ns for name in ENTRIES}


@pytest.mark.parametrize(("kernels_time", "kept"), [(4_000_000, 1), (10**9, 10**9)])
def test_folders_that_are_written_in_one_tick(tmp_path, monkeypatch, kernels_time, kept):
    """The file system keeps multiples of `kept` nanoseconds."""

    def write_in_one_tick(entry, target, real=write._write):
        digest = real(entry, target)
        os.utime(target, ns=(kernels_time, kernels_time))
        return digest

    monkeypatch.setattr(write, "_write", write_in_one_tick)
    found = set()
    for at in range(5):
        write.write_folder(ENTRIES, str(tmp_path / str(at)))
        [mtime] = mtimes(tmp_path / str(at))
        found.add(mtime // kept)
    assert len(found) == 5
