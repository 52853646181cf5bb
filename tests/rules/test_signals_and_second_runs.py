"""Signals, a second run and a reader, all with real workers."""

import os
import signal

import pytest

from repo import finish, in_workers, next_line, wait_for
from support import names, rows, task, template, tree

pytestmark = pytest.mark.usefixtures("with_workers")

# The tasks y and z hold their workers for as long as the file `hold` exists.
HOLD = """while id in ("y", "z") and os.path.exists("hold"):
    pathlib.Path(f"held-{os.getpid()}").touch()
    time.sleep(0.02)
"""
NOTE_RECORDS = """import doit_harbor.stage as stage
def save_record(store, target, record, usual=stage.save_record):
    usual(store, target, record)
    pathlib.Path(f"recorded-{os.path.basename(target)}").touch()
stage.save_record = save_record
"""


@pytest.fixture
def held(repo):
    """A publish that has built a and b, and is in the middle of y and z."""
    repo.declare(more=in_workers(HOLD) + NOTE_RECORDS)
    repo.add({"old": task()})
    repo.ok()
    repo.add({"a": task(), "b": task(), "y": task(), "z": task(), "../hold": ""})
    process = repo.start(
        "-n",
        "2",
        start_new_session=True,
    )
    wait_for(lambda: len(list(repo.path.glob("held-*"))) == 2)
    wait_for(lambda: len(list(repo.path.glob("recorded-[ab]"))) == 2)
    yield process
    process.kill()


@pytest.mark.exhaustive
@pytest.mark.parametrize("whom", [os.kill, os.killpg], ids=["main", "group"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal(repo, held, number, whom):
    whom(held.pid, number)
    assert finish(held).status == -number
    wait_for(lambda: not repo.processes())
    assert names(repo.out) == ["old"]
    (repo.path / "hold").unlink()
    result = repo.ok("format=json")
    assert "waiting" not in result.err
    assert number == signal.SIGKILL or result.dataset["built"] == ["y", "z"]
    assert repo.is_current()


def test_a_worker_that_is_killed_ends_the_run(repo, held):
    os.kill(int(next(repo.path.glob("held-*")).name[5:]), signal.SIGKILL)
    result = finish(held)
    assert result.status != 0
    assert result.codes == ["worker-died"]
    wait_for(lambda: not repo.processes())
    assert names(repo.out) == ["old"]


def test_a_worker_that_is_killed_while_it_sends_a_result_ends_the_run(repo):
    send_half = """import os, multiprocessing.connection as module
def send(self, data, main=os.getpid(), usual=module.Connection._send):
    usual(self, data if os.getpid() == main else data[:-1])
    os.getpid() == main or os.kill(os.getpid(), 9)
module.Connection._send = send
"""
    repo.declare(more=send_half)
    repo.add({"a": task(), "b": task()})
    assert finish(repo.start("-n", "2"), seconds=120).codes == ["worker-died"]
    wait_for(lambda: not repo.processes())


def test_a_second_run_waits_and_sees_what_changed_meanwhile(repo, held):
    second = repo.start("format=json")
    assert "waiting for another run" in next_line(second)
    repo.add({"late": task()})
    (repo.path / "hold").unlink()
    assert finish(held).status == 0
    result = finish(second)
    assert (result.status, result.dataset["built"]) == (0, ["late"])
    assert repo.is_current()


@pytest.mark.exhaustive
def test_many_runs_at_once_all_end_right(repo):
    repo.add(template({"tasks.jsonl": rows(*range(20))}))
    results = [finish(process) for process in [repo.start() for _ in range(4)]]
    assert [result.status for result in results] == [0] * 4
    assert sum("published" in result.out for result in results) == 1
    assert repo.is_current()


@pytest.mark.exhaustive
def test_a_reader_never_sees_a_partial_task(repo):
    ids = [f"r{n}" for n in range(70)]
    repo.add(template({"tasks.jsonl": rows(*ids)}))
    repo.ok()
    whole = list(tree(repo.out / "r0"))
    one_row = {"tasks.jsonl": rows(*ids).replace('"answer": "r0', '"answer": "R0')}
    for edit in (one_row, {"instruction.template.md": "New."}, {"tasks.jsonl": rows(*ids, "n")}):
        repo.add(edit)
        process = repo.start()
        while process.poll() is None:
            assert set(ids) <= set(names(repo.out))
            for id in ("r0", "r1", "r69"):
                assert all(os.path.lexists(repo.out / id / path) for path in whole)
        assert finish(process).status == 0


def test_a_worker_that_is_busy_in_c_does_not_outlive_the_run(repo):
    repo.declare(more=in_workers("pathlib.Path('busy').touch(); sum(range(10**13))"))
    repo.add({"a": task()})
    process = repo.start("-n", "2")
    wait_for((repo.path / "busy").exists)
    process.kill()
    process.wait()
    wait_for(lambda: not repo.processes())
    assert not repo.out.exists()


def test_a_model_does_not_outlive_the_run(repo):
    repo.add({"a": task(), "task_data.py": "open('busy', 'w'); sum(range(10**13))"})
    process = repo.start()
    wait_for((repo.path / "busy").exists)
    process.terminate()
    assert finish(process).status == -signal.SIGTERM
    wait_for(lambda: not repo.processes())
