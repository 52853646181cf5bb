"""What runner.py takes from doit's internals, and the faults that it keeps away."""

import inspect
import json
import subprocess

import pytest
from doit import cmd_run, runner

from doit_harbor.commands import COMMANDS
from doit_harbor.runner import _Runner
from repo import before_commit, finish, in_workers
from support import rows, task, template, write
from zygote import DOIT, fork

UPLOAD = """
from doit.tools import result_dep
def task_upload():
    return {"actions": ["echo x >>uploads"], "uptodate": [result_dep(%r)]}
"""
CHAIN = """
def task_fetch():
    return {"actions": ["true"]}
def task_gen():
    return {"actions": ["echo noise; cp -R seed/. src"], "task_dep": ["fetch"], "verbosity": 2}
"""


def test_each_method_that_is_overridden_is_as_we_know_it():
    ours = {"_is_ours", "_doits_own", "_select_maker", "_execute_marked"}
    for name, method in vars(_Runner).items():
        if inspect.isfunction(method) and name not in ours:
            parameters = list(inspect.signature(method).parameters)
            expected = list(inspect.signature(getattr(runner.Runner, name)).parameters)
            assert parameters in (expected, ["self", "args"]), name


def test_doit_finds_its_runners_by_these_names():
    assert {"Runner", "MRunner", "MThreadRunner"} <= {*cmd_run.Run._execute.__code__.co_names}


@pytest.mark.parametrize("target", ["publish", "publish:src"])
def test_a_task_that_hangs_on_a_publish_runs_exactly_when_the_output_changed(repo, target):
    def uploads(*first):
        if first:
            repo.ok(*first)
        repo.ok("upload")
        return len((repo.path / "uploads").read_text().split())

    repo.declare(more=UPLOAD % target)
    repo.add({"a": task()})
    assert [uploads(), uploads(), uploads("forget", "-s", "publish"), uploads("check")] == [1] * 4
    repo.add({"a/instruction.md": "New."})
    assert [uploads(), uploads()] == [2, 2]
    repo.add({"b": task()})
    assert [uploads("publish"), uploads()] == [3, 3]
    repo.add({"b/task.toml": "["})
    repo.fails("upload")
    repo.add({"b/task.toml": ""})
    assert uploads() == 3


def test_a_generator_that_is_skipped_for_an_ignored_task_fails_the_publish(repo):
    repo.declare("after=['gen']", CHAIN)
    write(repo.path, {"seed/a": task()})
    repo.ok()
    repo.ok("ignore", "fetch")
    write(repo.path, {"seed/b": task()})
    document = json.loads(repo.fails("format=json").out)
    assert not document["ok"]
    assert [found["code"] for found in document["datasets"][0]["diagnostics"]] == ["ignored"]
    repo.ok("ignore", "gen")
    assert repo.built() == []


def test_doit_has_only_the_targets_that_a_user_can_name(repo):
    repo.add({"a": task()})
    listed = repo.ok("list", "--all", "--private", "--quiet").out.split()
    commands = [command.name for command in COMMANDS]
    assert {*listed} == {"stage:src/a", *commands, *(f"{name}:src" for name in commands)}


@pytest.mark.parametrize(
    ("typed", "own", "targets"),
    [
        ("check", "", "a"),
        ("stage:src/r1", "", "r1"),
        ("stage:src/r*", "", "r1 r2 r%3D3"),
        ("", "DOIT_CONFIG = {'default_tasks': ['stage:src/r%3D3']}", "r%3D3"),
        ("mine", "task_mine = lambda: {'actions': None, 'task_dep': ['stage:src/r2']}", "r2"),
        ("mine", "task_mine = lambda: {'actions': None, 'task_dep': ['*/r2']}", "r2"),
        ("mine", "task_mine = lambda: {'actions': None, 'setup': ['check']}", "a"),
    ],
)
def test_a_run_gives_a_row_its_target_only_when_it_is_named(repo, typed, own, targets):
    repo.declare(more=own)
    repo.add(
        {"a": task(), "t": template({"tasks.jsonl": rows("r1", "r2", "r=3"), "task.toml": ""})}
    )
    lines = repo.ok("-r", "console", *typed.split()).out.splitlines()
    assert [line.partition("/")[2] for line in lines if "stage:src/" in line] == targets.split()
    staged = {path.name.replace("=", "%3D") for path in repo.path.glob(".out.publish/stage/*")}
    assert staged == ({"a", "r1", "r2", "r%3D3"} if targets == "a" else {*targets.split()})


def test_doits_own_commands_know_every_row(repo):
    repo.add(template())
    repo.ok()
    assert "stage:src/r2" in repo.ok("list", "--all").out.split()
    assert "up-to-date" in repo.ok("info", "stage:src/r2").out
    repo.ok("ignore", "stage:src/r1")
    assert repo.fails().codes == ["ignored"]
    repo.ok("forget", "stage")
    assert repo.built() == ["r1", "r2"]


WHERE = """import os, threading
MAIN = os.getpid(), threading.get_ident()
def where():
    here = os.getpid(), threading.get_ident()
    print("main" if here == MAIN else "thread" if here[0] == MAIN[0] else "process")
task_mine = lambda: {"actions": [where], "verbosity": 2}
"""


@pytest.mark.parametrize(
    ("typed", "where"),
    [
        ("mine", "main"),
        ("-n 2 mine", "process"),
        ("-n 2 -P thread mine", "thread"),
        ("-n 2 mine publish", "main"),
    ],
)
def test_only_a_run_with_none_of_our_targets_goes_to_doits_own_runner(repo, typed, where):
    repo.declare(more=WHERE)
    repo.add({"a": task()})
    assert where in repo.ok(*typed.split()).out.split()


@pytest.mark.parametrize(("flags", "size"), [([], 5), (["-n", "3"], 3), (["-n", "0"], 0)])
def test_the_pool_has_a_worker_for_each_core_unless_doit_is_told(repo, with_workers, flags, size):
    spy = """import doit_harbor.runner, concurrent.futures as futures
doit_harbor.runner.cores, POOL = lambda: 5, 0
class Pool(futures.ProcessPoolExecutor):
    def __init__(self, size, *more):
        globals()["POOL"] = size
        super().__init__(size, *more)
futures.ProcessPoolExecutor = Pool
"""
    repo.declare(more=spy + in_workers("open('size', 'w').write(str(POOL))"))
    repo.add({"a": task()})
    repo.ok(*flags)
    assert (repo.path / "size").read_text() == str(size)


@pytest.mark.parametrize("typed", ["edit publish", "-n 2 edit publish", "both"])
def test_a_task_before_a_publish_has_ended_when_the_source_is_read(repo, with_workers, typed):
    own = """task_wait = lambda: {"actions": ["sleep 0.2"]}
task_edit = lambda: {"actions": ["echo New. >src/a/instruction.md"], "task_dep": ["wait"]}
task_both = lambda: {"actions": None, "task_dep": ["edit", "publish:src"]}
"""
    repo.declare(more=own)
    repo.add({"a": task()})
    repo.ok(*typed.split())
    assert (repo.out / "a/instruction.md").read_text() == "New.\n"


def test_status_keeps_its_place_beside_a_publish(repo):
    repo.add({"a": task(), "b": task()})
    assert "2 added" in repo.ok("publish", "status").out
    repo.add({"c": task()})
    assert repo.doit("status", "publish").codes == ["out-of-date"]
    assert repo.is_current()


@pytest.mark.parametrize("config", ["{}", "{'continue': True, 'num_process': 2}"])
def test_json_and_records_survive_an_after_task_under_another_reporter(repo, config):
    repo.declare("after=['gen']", f"{CHAIN}DOIT_CONFIG = {config}")
    write(repo.path, {"seed/a": task()})
    assert repo.built() == ["a"]
    (repo.path / "seed").rename(repo.path / "gone")
    found = repo.fails("publish", "format=json").dataset
    assert (found["ok"], found["diagnostics"][0]["code"]) == (False, "after-failed")
    (repo.path / "gone").rename(repo.path / "seed")
    assert repo.built() == []


def test_doits_own_json_reporter_stays_whole(repo):
    repo.add({"a": task()})
    assert "published 1 task" in json.loads(repo.ok("-r", "json", "publish").out)["out"]


def test_a_bug_in_the_commit_shows_its_traceback(repo):
    repo.declare(more=before_commit("1 / 0"))
    repo.add({"a": task()})
    status, out, _ = fork(DOIT, [], repo.path, repo.env)
    assert status == 2
    assert b"Traceback" in out and b"ZeroDivisionError" in out


def test_two_runs_in_one_process(repo):
    repo.add({"a": task()})
    twice = "from doit.doit_cmd import DoitMain\nfor _ in 'ab': DoitMain().run(['format=json'])"
    out = repo.fork(f"{twice}\nprint('end')").out
    first, at = json.JSONDecoder().raw_decode(out)
    second = json.loads(out[at:].removesuffix("end\n"))
    assert [run["datasets"][0]["built"] for run in (first, second)] == [["a"], []]


def test_status_counts_what_is_up_to_date(repo):
    repo.add({"a": task(), "b": task()})
    repo.ok()
    assert repo.ok("status", "format=json").dataset["up_to_date"] == 2
    repo.add({"a/instruction.md": "New."})
    assert repo.fails("status", "format=json").dataset["up_to_date"] == 1


@pytest.mark.exhaustive
@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize("redirect", ["| true", ">&-", "2>&-", "<&-", ">/dev/full", "2>/dev/full"])
def test_a_stream_that_is_closed_or_full(repo, redirect, form):
    repo.declare("after=['noise']", "task_noise = lambda: {'actions': ['true']}")
    repo.add({"a": task({"solution/notes.md": ""})})
    command = f"set -o pipefail; {repo.python} -m doit format={form} {redirect}"
    result = finish(repo.spawn("bash", "-c", command, stdin=subprocess.DEVNULL))
    assert (result.status != 0) == ("No space left" in result.err) == (redirect == ">/dev/full")
    assert "Exception" not in result.err
    assert repo.is_current()


@pytest.mark.exhaustive
def test_spawned_workers_as_on_macos(repo, cold):
    own = """import multiprocessing, doit_harbor.workers
multiprocessing.set_start_method("spawn", force=True)
doit_harbor.workers._START_METHOD = "spawn"
def task_shell():
    return {"actions": ["cp -R seed/. src"]}
"""
    repo.declare(more=own)
    write(repo.path, {"seed/a": task(), "src/b": task()})
    repo.ok("-n", "2", "shell")
    assert repo.built() == ["a", "b"]
    assert repo.is_current()


def test_paths_are_relative_to_the_dodo_file_whatever_its_name_and_doits_folder(repo):
    repo.add({"a": task(), "../elsewhere/file": ""})
    (repo.path / "dodo.py").rename(repo.path / "build.py")
    assert repo.built("-f", "build.py", "-d", "elsewhere", "publish") == ["a"]
    assert repo.is_current()
    assert "--> build.py" in repo.fails("-f", "build.py", "check", "typo=1").err
