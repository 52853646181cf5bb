"""Fail the Nth file operation of a run, for every N: what it writes is wholly old or wholly new."""

import itertools
import shutil

import pytest

from repo import Repo
from support import LOCK, MANIFEST, names, task, tree

pytestmark = pytest.mark.exhaustive

# Every call that changes a file is audited. A write is seen through the open before it and the
# chmod after it; renameat2 and syncfs through their lookup. Each call takes a byte from a pipe, so
# that the workers and the main process keep one count. A system that cannot exchange two folders
# differs only from the moment that the run finds that out, so there the count starts then.
INJECT = """
import errno, os, sys
CALLS = ("os.mkdir", "os.rename", "os.link", "os.chmod", "os.remove", "os.rmdir", "fcntl.lockf",
         "sqlite3.connect", "ctypes.dlsym", "open")
main_pid, (turns, end) = os.getpid(), os.pipe()
os.write(end, b"!".rjust({nth}) if {nth} else b"")
os.close(end)
counting = {exchange}
def hook(event, args):
    global counting
    if event not in CALLS or event == "open" and not args[2] & (os.O_WRONLY | os.O_RDWR):
        return
    if event == "ctypes.dlsym" and args[1] not in ("renameat2", "syncfs"):
        return
    if not {exchange} and "renameat2" in args:
        counting = True
        raise AttributeError
    if counting and os.read(turns, 1) == b"!":
        os.write(1, b"injected" if os.getpid() == main_pid else b"injected in a worker")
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


def turns():
    """Pair each N with one of three edits, so that it differs from the output and the spare."""
    return enumerate(itertools.cycle(range(3)), start=1)


def age(found, old, new):
    return "old" if found == old else "new" if found == new else "neither"


def faulty(repo, command, nth, die, exchange=True, workers=0):
    inject = INJECT.format(nth=nth, exchange=exchange, die=die)
    return repo.doit("-n", str(workers), command, before=inject)


def recover(repo, command, exchange=True):
    result = faulty(repo, command, nth=0, die=False, exchange=exchange)
    assert result.status == 0, result
    work = set(names(repo.path / ".out.publish")) - {"spare"}
    assert work == {".gitignore", "lock", "stamp"}


@pytest.fixture
def repo(repo):
    repo.declare("silence=['unlisted-task']")
    repo.add({"a": task(name="o/a"), "b": task(name="o/b"), "c": task(name="o/c")})
    repo.add({"dataset.toml": MANIFEST})
    return repo


@pytest.mark.parametrize("die", [False, True], ids=["error", "death"])
@pytest.mark.parametrize(
    ("change", "exchange", "workers"),
    [
        (first, True, 0),
        (one, True, 0),
        (one, True, 2),
        (many, True, 0),
        (one, False, 0),
        (many, False, 0),
    ],
)
def test_every_operation_of_a_publish_may_fail(repo, change, exchange, workers, die):
    recover(repo, "publish", exchange)
    clean, outcomes, hit_a_worker = {}, set(), False
    for nth, turn in turns():
        change(repo, turn)
        if turn not in clean:
            clean[turn] = repo.clean_tree()
        old, new = tree(repo.out), clean[turn]
        result = faulty(repo, "publish", nth, die, exchange, workers)
        if "injected" not in result.out:
            break
        hit_a_worker |= "injected in a worker" in result.out
        found = tree(repo.out)
        outcomes.add(age(found, old, new))
        if found not in (old, new):
            assert (found, exchange, die) == (None, False, True), nth
            assert tree(repo.path / ".out.publish/previous") == old
        if not die:
            assert result.codes == (["write-failed"] if result.status else []), (nth, result)
            assert found == (old if "is unchanged" in result.out else new), (nth, result)
        recover(repo, "publish", exchange)
        assert tree(repo.out) == new, nth
    assert outcomes == {"old", "new"} | ({"neither"} if die and not exchange else set())
    assert hit_a_worker == bool(workers)


@pytest.mark.parametrize("die", [False, True], ids=["error", "death"])
def test_every_operation_of_a_release_may_fail(repo, die):
    def clean_release(turn):
        other = Repo(repo.path.with_name(f"clean-{turn}"), workers=False)
        shutil.copytree(repo.src, other.src)
        shutil.copy(lock, other.path)
        other.declare(settings)
        other.ok("release")
        return tree(other.out), (other.path / lock.name).read_bytes()

    settings, lock = (
        f"silence=['unlisted-task'], {LOCK}",
        repo.path / "harbor.lock",
    )
    repo.declare(settings)
    recover(repo, "release")
    old_lock, clean, outcomes = lock.read_bytes(), {}, set()
    for nth, turn in turns():
        lock.write_bytes(old_lock)
        one(repo, turn)
        if turn not in clean:
            clean[turn] = clean_release(turn)
        old, (new, new_lock) = tree(repo.out), clean[turn]
        result = faulty(repo, "release", nth, die)
        if "injected" not in result.out:
            break
        ages = age(tree(repo.out), old, new), age(lock.read_bytes(), old_lock, new_lock)
        # The lock comes first, so that the output never has a version that the lock lacks.
        assert ages in [("old", "old"), ("old", "new"), ("new", "new")], (nth, result)
        outcomes.add(ages)
        if not die:
            assert result.codes == (["write-failed"] if result.status else []), (nth, result)
            assert result.status or ages == ("new", "new"), (nth, result)
        recover(repo, "release")
        assert (tree(repo.out), lock.read_bytes()) == (new, new_lock), nth
    assert len(outcomes) == 3
