"""A run that is stopped, or whose `after` task goes wrong, reports no success that it lacks."""

import json
import os
import shutil
import signal

import pytest

import stand_in_engine
from repo import before_commit, finish, in_workers
from support import LOCK, task, template, write

pytestmark = pytest.mark.usefixtures("with_workers")

GEN = """
def task_gen():
    yield {"name": "x", "actions": ["cp -R seed/. src"], "file_dep": ["seed/a/task.toml"]}
"""


def python_task(body):
    return f"""import os, sys, time
def work():
    {body}
task_gen = lambda: {{"actions": [work], "verbosity": 0}}
"""


@pytest.mark.parametrize("flags", [[], ["-s"]])
def test_a_pattern_in_after_counts_as_the_tasks_that_it_matches(repo, flags):
    repo.declare("after=['gen:*']", GEN)
    write(repo.path, {"seed/a": task()})
    assert repo.built(*flags, "publish") == ["a"]
    write(repo.path, {"seed/a/task.toml": "# New.\n"})
    assert repo.fails("status").codes == ["out-of-date"]
    shutil.rmtree(repo.path / "seed")
    repo.add({"b": task()})
    assert repo.fails(*flags, "publish").codes == ["after-failed"]


def test_status_sees_what_an_after_task_before_it_has_made(repo):
    repo.declare("after=['gen']", GEN)
    write(repo.path, {"seed/a": task()})
    repo.ok()
    write(repo.path, {"seed/b": task(), "seed/a/task.toml": "# New.\n"})
    found = repo.fails("gen", "status", "format=json").dataset
    assert ([change["entry"] for change in found["changes"]], found["tasks"]) == (["a", "b"], 2)


def test_only_a_stage_target_that_was_typed_must_exist_after_the_after_task(repo):
    repo.declare("after=['gen']", "task_gen = lambda: {'actions': ['rm -rf src/b']}")
    repo.add({"a": task(), "b": task()})
    assert repo.built("stage:src/*") == ["a"]
    assert repo.fails("stage:src/b").codes == ["no-tasks"]
    assert "there is no task b" in repo.fails("info", "stage:src/b").out


def test_an_exit_in_a_python_action_is_a_success_only_if_the_publish_is_done(repo):
    repo.add({"a": task()})
    repo.declare("after=['gen']", python_task("sys.exit(0)"))
    repo.fails("-n", "0")
    repo.declare(more=python_task("sys.exit(0)"))
    repo.ok("-n", "0", "publish", "gen")
    assert "1 task up to date" in repo.ok("-n", "0", "publish", "gen").out


@pytest.mark.parametrize(
    "typed", ["check images", "stage images", "publish images", "check preview only=a"]
)
def test_a_failed_command_stops_the_later_ones_of_its_dataset(repo, typed):
    stand_in_engine.install(repo)
    repo.dodo("""task_publish = harbor_rules(
    Dataset("src", "out", checks=["false"], images=Images("reg.test/b")), Dataset("src", "b", "b"))
""")
    repo.add({"a": task()})
    failed, other = json.loads(repo.fails(*typed.split(), "format=json").out)["datasets"]
    assert (failed["ok"], other["ok"]) == (False, True)
    assert stand_in_engine.calls(repo) == []
    assert not (repo.path / ".out.publish/preview").exists()


def test_an_interrupted_dataset_is_not_ok(repo):
    repo.declare(more="import os\n" + before_commit("os.kill(os.getpid(), 2)"))
    repo.add({"a": task()})
    result = finish(repo.start("format=json"))
    assert (result.status, result.dataset["ok"]) == (-signal.SIGINT, False)


def test_a_stage_target_that_never_ran_is_not_ok(repo):
    repo.declare(more="task_first = lambda: {'actions': ['false']}")
    repo.add({"a": task()})
    result = repo.fails("-n", "0", "--no-continue", "first", "stage:src/a", "format=json")
    assert not result.dataset["ok"]


def test_an_error_in_the_report_fails_the_run(repo):
    repo.add({"a": task(), "b": task()})
    repo.ok("ignore", "stage:src/a")
    assert repo.fails("stage:src/a", "stage:src/b").codes == ["ignored"]


def test_a_task_that_waits_for_the_stage_does_not_run_after_a_worker_died(repo):
    mine = "task_mine = lambda: {'actions': ['touch ran'], 'task_dep': ['stage:src']}\n"
    repo.declare(more=mine + in_workers("os.kill(os.getpid(), 9)"))
    repo.add({"a": task()})
    assert finish(repo.start("-n", "2", "mine")).codes == ["worker-died"]
    assert not (repo.path / "ran").exists()


def test_ctrl_c_prints_no_traceback_while_tasks_load_or_in_doits_own_commands(repo):
    repo.declare(more="import os\ntask_zzz = lambda: os.kill(os.getpid(), 2)")
    repo.add({"a": task()})
    assert finish(repo.start("list")).status == -signal.SIGINT


@pytest.mark.parametrize("command", ["publish", "clean"])
def test_a_twin_of_a_task_that_was_never_published_is_not_taken_for_the_users(repo, command):
    """A commit that died leaves such a twin, and so did `doit check` in 0.3."""
    repo.add({"a": task(), "b": task()})
    repo.ok("check")
    work = repo.path / ".out.publish"
    shutil.copytree(work / "stage", work / "spare", copy_function=os.link)
    shutil.rmtree(repo.src / "b")
    assert repo.ok(command).err == ""
    assert not (work / "left").exists()


@pytest.mark.parametrize("commands", [["diff", "release"], ["release", "diff"]])
def test_a_diff_does_not_replace_the_notes_of_a_release(repo, commands):
    repo.declare(LOCK)
    repo.add({"a": task(name="o/a")})
    assert repo.fails(*commands, "against=src").codes == ["bad-variable"]
    assert "0 tasks passed trials, 1 not played" in repo.ok(*commands, "format=markdown").out


def test_a_signal_that_python_drops_in_a_finalizer_still_stops_the_run(repo):
    dropped = "type('T', (), {'__del__': lambda _: os.kill(os.getpid(), 15)})(); time.sleep(10)"
    repo.declare(more="import os, time\n" + before_commit(dropped))
    repo.add({"a": task()})
    assert finish(repo.start()).status == -signal.SIGTERM
    assert not repo.out.exists()


def test_stage_fails_on_a_row_that_gives_no_task(repo):
    repo.add({"a": task(), "t": template({"tasks.jsonl": "{"})})
    assert repo.fails("stage").codes == ["bad-row"]


def test_an_after_task_that_waits_for_its_own_dataset_is_refused(repo):
    repo.declare("after=['gen']", "task_gen = lambda: {'actions': ['true'], 'task_dep': ['check']}")
    repo.add({"a": task()})
    assert "Cyclic/recursive dependencies" in repo.fails().err
