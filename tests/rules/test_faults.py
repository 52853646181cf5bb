"""Fail the Nth file operation of a publish, for every N: the output is wholly old or wholly new."""

import itertools
import shutil

import pytest

from support import MANIFEST, gym_task, names, task, tree

# Every call that changes a file is audited. A write is seen through the open before it and the
# chmod after it; renameat2 and syncfs through their lookup.
INJECT = """
import errno, os, sys
CALLS = ("os.mkdir", "os.rename", "os.link", "os.chmod", "os.remove", "os.rmdir", "fcntl.lockf",
         "sqlite3.connect", "ctypes.dlsym", "open")
left = {nth}
def hook(event, args):
    global left
    if event not in CALLS or event == "open" and not args[2] & (os.O_WRONLY | os.O_RDWR):
        return
    if event == "ctypes.dlsym" and args[1] not in ("renameat2", "syncfs"):
        return
    if not {exchange} and "renameat2" in args:
        raise AttributeError
    left -= 1
    if left == 0:
        os.write(1, b"injected")
        if {die}:
            os.kill(os.getpid(), 9)
        if event == "sqlite3.connect":
            error = sys.modules["sqlite3"].OperationalError("database or disk is full")
            error.sqlite_errorcode = 13
            raise error
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
sys.dont_write_bytecode = True
sys.addaudithook(hook)
"""


def first(repo, turn):
    for name in ("out", ".out.publish"):
        shutil.rmtree(repo.path / name, ignore_errors=True)
    (repo.path / ".doit.db.harbor").unlink(missing_ok=True)


def one(repo, turn):
    repo.add({"a/instruction.md": f"Turn {turn}."})


def many(repo, turn):
    repo.add({"a/instruction.md": f"Turn {turn}.", "dataset.toml": f"{MANIFEST}# {turn}"})
    [old] = repo.src.glob("c*")
    old.rename(repo.src / f"c{turn}")


@pytest.mark.exhaustive
@pytest.mark.parametrize("die", [False, True], ids=["error", "death"])
@pytest.mark.parametrize(
    ("change", "exchange"),
    [(first, True), (one, True), (many, True), (one, False), (many, False)],
)
def test_every_operation_may_fail(repo, change, exchange, die):
    def publish(nth=0):
        inject = INJECT.format(nth=nth, exchange=exchange, die=die)
        return repo.doit("-n", "0", before=inject)

    repo.declare("silence=['unlisted-task']")
    repo.add({"a": task(name="o/a"), "b": gym_task(name="o/b"), "c": task(name="o/c")})
    repo.add({"dataset.toml": MANIFEST})
    assert publish().status == 0
    outcomes = set()
    for nth in itertools.count(1):
        change(repo, nth)
        old, new = tree(repo.out), repo.clean_tree()
        result = publish(nth)
        if "injected" not in result.out:
            break
        found = tree(repo.out)
        outcomes.add("old" if found == old else "new" if found == new else "neither")
        if found not in (old, new):
            assert (found, exchange, die) == (None, False, True), nth
            assert tree(repo.path / ".out.publish/previous") == old
        if not die:
            assert result.codes == (["write-failed"] if result.status else []), (nth, result)
            assert found == (old if "is unchanged" in result.out else new), (nth, result)
        assert publish().status == 0, nth
        assert tree(repo.out) == new, nth
        work = set(names(repo.path / ".out.publish")) - {"spare"}
        assert work == {".gitignore", "lock", "stamp"}, nth
    assert outcomes == {"old", "new"} | ({"neither"} if die and not exchange else set())
