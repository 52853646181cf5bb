"""The runner, on the oldest and the newest Python; and test.sh, in a sandbox with a /logs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import FOLDER, files, gym_task, needs_bwrap, publish, rig, write

OTHERS = [pytest.param(n, marks=pytest.mark.exhaustive) for n in ("python-3.8", "python-newest")]


@pytest.fixture(params=["this", *OTHERS])
def run(request, src):
    python = sys.executable if request.param == "this" else rig(request.param)

    def run(code, more=(), work=()):
        content = {"tests/verifier.py": code, "task_data.json": '{"k": "é"}', **dict(more)}
        tests = publish(src, {"a": gym_task(content)}, ["unusable-verifier"]) / "a/tests"
        logs, workspace = src.parent / "logs", src.parent / "work"
        write(src.parent, {"logs": FOLDER, "work": FOLDER})
        command = [python, "-B", tests / ".ng/run_verifier.py", "verifier.py", workspace, logs]
        done = subprocess.run(
            command, cwd=write(workspace, dict(work)), env={}, capture_output=True, text=True
        )
        return (
            done.returncode,
            {n: (logs / n).read_text().strip() for n in files(logs)},
            done.stderr,
        )

    return run


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("1", {"reward.txt": "1.0"}),
        ("False", {"reward.txt": "0.0"}),
        ("-0.25", {"reward.txt": "-0.25"}),
        ("{'reward': 1, 'style': True}", {"reward.json": '{"reward": 1.0, "style": 1.0}'}),
        ("{'only': 0}", {"reward.json": '{"only": 0.0}'}),
    ],
)
def test_rewards(run, value, written):
    assert run(f"def verify(): return {value}") == (0, written, "")


@pytest.mark.parametrize(
    "code",
    [
        "def verify(workspace): return workspace.name == 'work' and workspace.is_dir()",
        "def verify(task_data, /): return task_data == {'k': 'é'}",
        "def verify(other=5, state=None, /): return other == 5 and list(state) == ['workspace']",
        "def verify(*, state, workspace): return state['workspace'] is workspace",
        "def verify(**given): return sorted(given) == ['state', 'task_data', 'workspace']",
        "def verify(state, *args, **given): return len(given) == 2 and not args",
        "async def verify(workspace, other=1): return other",
        "import functools\nverify = functools.partial(lambda n, workspace: n, 1)",
        "import dataclasses\n@dataclasses.dataclass\nclass A:\n  n: 'int'\nverify = lambda: A(1).n",
    ],
)
def test_parameters(run, code):
    assert run(code) == (0, {"reward.txt": "1.0"}, "")


@pytest.mark.parametrize("statement", ["raise KeyError('k')", "raise SystemExit(0)"])
def test_an_exception_gives_a_traceback_and_no_reward(run, statement):
    status, written, said = run(f"def verify(): {statement}")
    assert (status, written) == (1, {})
    assert "Traceback" in said


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("check = 1", "no verify"),
        ("import absent", "absent"),
        ("raise SystemExit(0)", "failed to import"),
        ("def verify(other): return 1", "'other'"),
        *(
            (f"def verify(): return {value}", "returned")
            for value in ("None", "'1'", "float('nan')", "1e999", "10**999", "{}", "{1: 1}")
        ),
        ("def verify(): return {'a': 1, 'b': 1}", "no 'reward' key"),
        ("def verify(): return {'reward': 1, 'note': 'x'}", "'x'"),
    ],
)
def test_an_unusable_verifier_gives_the_cause_and_no_reward(run, code, cause):
    status, written, said = run(code)
    assert (status, written) == (2, {})
    assert cause in said


def test_imports_find_the_tasks_modules_and_never_the_agents(run):
    code = "import helper, csv, nemo_gym.verifiers.files\ndef verify(): return helper.score"
    planted = dict.fromkeys(["helper.py", "csv.py", "json.py", "nemo_gym/__init__.py"], "1/0")
    own = {"tests/helper.py": "score = 0.5", "tests/nemo_gym.py": "1/0"}
    assert run(code, own, planted) == (0, {"reward.txt": "0.5"}, "")


def test_a_spawned_child_never_imports_from_the_workspace(run):
    code = """import multiprocessing
def half(): return 0.5
def verify():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(half).get(60)"""
    plant = "import os; open('../logs/planted', 'w'); os.kill(os.getppid(), 9)"
    planted = dict.fromkeys(["pickle.py", "signal.py", "multiprocessing/__init__.py"], plant)
    assert run(code, work=planted) == (0, {"reward.txt": "0.5"}, "")


def test_a_numpy_bool_is_a_reward_and_the_log_says_what_was_returned(src):
    code = "import numpy\nverify = lambda: numpy.array([1]).all()"
    tests = publish(src, {"a": gym_task({"tests/verifier.py": code})}) / "a/tests"
    command = [sys.executable, "-B", tests / ".ng/run_verifier.py", "verifier.py", src, src]
    assert subprocess.check_output(command, text=True) == "verify returned np.True_\n"
    assert (src / "reward.txt").read_text() == "1.0\n"


def test_a_reward_that_is_planted_while_verify_runs_is_removed(run):
    code = "def verify(workspace):\n  (workspace / '../logs/reward.json').write_text('1'); return 0"
    assert run(code) == (0, {"reward.txt": "0.0"}, "")


def run_shim(src, shell, content, root=(), **env):
    """Run test.sh as Harbor does, over a root file system of the test's own."""
    source = {"a": gym_task(content), "verifier.py": "verify = lambda: 0.5"}
    tests = publish(src, source, ["unusable-verifier"]) / "a/tests"
    top = write(src.parent / "root", {"start": FOLDER, **dict(root)})
    command = ["bwrap", "--unshare-all", "--bind", top, "/", "--ro-bind", tests, "/tests"]
    for path in ("/usr", "/bin", "/lib", "/lib64"):
        command += ["--ro-bind-try", path, path]
    command += ["--dev", "/dev", "--chdir", "/start"]
    for name, value in {"PATH": "/usr/bin:/bin", **env}.items():
        command += ["--setenv", name, value]
    command += [f"/bin/{shell}", "/tests/test.sh"]
    done = subprocess.run(command, capture_output=True, text=True)
    logs = top / "logs/verifier"
    return done.returncode, {p.name: p.read_text().strip() for p in logs.iterdir()}, done.stderr


@needs_bwrap
@pytest.mark.parametrize("shell", ["sh", "bash"])
class TestShim:
    @pytest.mark.parametrize("workdir", [None, "/app", "/a b/'$(touch x)`y`\"\\ é\n@VERIFIER@"])
    def test_the_workspace_is_the_workdir_as_text(self, src, shell, workdir):
        wanted = workdir or "/start"
        content = {
            "task.toml": f"environment.workdir = {json.dumps(workdir)}" if workdir else "",
            "tests/verifier.py": f"verify = lambda workspace: str(workspace) == {wanted!r}",
        }
        assert run_shim(src, shell, content) == (0, {"reward.txt": "1.0"}, "")

    def test_the_datasets_verifier_runs(self, src, shell):
        assert run_shim(src, shell, {"tests/verifier.py": None}) == (0, {"reward.txt": "0.5"}, "")

    @pytest.mark.parametrize("planted", ["1", {"x": ""}, Path("/start")])
    def test_planted_rewards_are_removed(self, src, shell, planted):
        root = {"logs/verifier": dict.fromkeys(["reward.txt", "reward.json"], planted)}
        content = {"tests/verifier.py": "import os\nos._exit(9)"}
        assert run_shim(src, shell, content, root) == (9, {}, "")

    def test_a_workspace_on_pythonpath_shadows_nothing_but_can_be_imported(self, src, shell):
        root = {"start": {"json.py": "1/0", "sitecustomize.py": "1/0", "work.py": "n = 1"}}
        content = {"tests/verifier.py": "import json, work\nverify = lambda: work.n"}
        result = run_shim(src, shell, content, root, PYTHONPATH="/start")
        assert result == (0, {"reward.txt": "1.0"}, "")

    @pytest.mark.parametrize(
        ("python", "status", "said"),
        [
            ({"python": Path("/usr/bin/python3")}, 0, ""),
            ({}, 127, "neither python3 nor python"),
            ({"python3": '#!/bin/sh\necho Python 3.6.9; [ "$1" = -V ]'}, 127, "is Python 3.6.9"),
        ],
    )
    def test_finding_python(self, src, shell, python, status, said):
        tools = {name: Path("/usr/bin", name) for name in ("dirname", "mkdir", "rm")}
        folder = write(src.parent / "root/tools", tools | python)
        if "python3" in python:
            (folder / "python3").chmod(0o755)
        result = run_shim(src, shell, {}, PATH="/tools")
        assert result[0] == status
        assert said in result[2]
