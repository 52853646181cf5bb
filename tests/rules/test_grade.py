"""doit grade, and only=."""

import json
import signal
import subprocess
import sys

import pytest

from harbor_publisher import HELPERS_PATH
from repo import finish, wait_for
from support import VERIFIER, files, gym_task, names, rows, task, template, tree, write
from trial_rig import faults

ANY_FILE = "verify = lambda workspace: (workspace / 'answer.md').exists()"


def grades(repo, *args):
    return repo.ok("grade", "format=json", *args).dataset["grades"]


def test_only_what_changed_is_graded_and_the_rest_is_counted(repo):
    ran = {"solution/answer.md": None, "solution/solve.sh": f"touch {repo.path}/ran"}
    needy = {"tests/verifier.py": f"import not_installed\n{VERIFIER}"}
    fixed = {"tests/verifier.py": "verify = lambda: open('/tests/expected').read()"}
    repo.add(
        {
            "plain": task(),
            "script": gym_task(ran),
            "needy": gym_task(needy),
            "fixed": gym_task(fixed),
        }
    )
    repo.add({"t": template({"wrong/x/answer.md": "no"})})
    reasons = ["no Python verifier", "no answer.md", "needs the package not_installed"]
    not_graded = dict.fromkeys([*reasons, "it reads a path of the container"], 1)
    assert grades(repo) == {"graded": 5, "passed": 2, "failed": 0, "not_graded": not_graded}
    assert grades(repo) == {"graded": 1, "passed": 2, "failed": 0, "not_graded": not_graded}
    repo.add({"t/tasks.jsonl": rows("r1", "r2", "r3")})
    assert "grades: 1 passed, 2 passed earlier, 1 not graded" in repo.ok("grade").out
    assert not {"ran", "out"} & {*names(repo.path)}


def test_each_fault_is_told_once_at_its_cause(repo):
    lax = gym_task({"tests/verifier.py": ANY_FILE, "wrong/empty-list/answer.md": "[]"})
    repo.add({"low": gym_task({"solution/answer.md": "41"}), "lax": lax})
    repo.add({"always": gym_task({"tests/verifier.py": "verify = lambda: 1"})})
    repo.add(
        {
            "t": template({"tests/verifier.py": None}),
            "verifier.py": "\ndef verify():\n    return typo",
        }
    )
    assert faults(repo.fails("grade", "format=json")) == {
        "low": "oracle-failed",
        "lax": "wrong-passed",
        "always": "nop-passed",
        "r1": "no-reward",
        "r2": "no-reward",
    }
    said = repo.fails("grade").err
    assert "--> src/verifier.py:3 (task r1 and 1 more)" in said
    assert "--> src/lax/wrong/empty-list (task lax)" in said
    assert said.count("NameError") == 1
    assert "/tests/" not in said


def test_no_run_sees_anothers_state(repo):
    verifier = f"""import builtins, os, pathlib, tempfile
marks = [pathlib.Path(at, "mark") for at in (".", os.path.dirname(__file__), tempfile.gettempdir())]
assert not hasattr(builtins, "seen") and "SEEN" not in os.environ
assert not any(map(os.path.exists, marks))
assert os.environ["OWN"] == "default"
builtins.seen = os.environ["SEEN"] = "1"
[mark.touch() for mark in marks]
{VERIFIER}"""
    config = "verifier.env.OWN = '${NOT_SET_ANYWHERE:-default}'"
    repo.add(
        template(
            {"tests/verifier.py": verifier, "task.toml": config, "tasks.jsonl": rows(*"abcde")}
        )
    )
    repo.ok()
    assert grades(repo)["passed"] == 5
    assert repo.is_current()


def test_a_hang_ends_at_the_tasks_timeout(repo):
    hang = "import subprocess\nverify = lambda: subprocess.run(['sleep', '999'])"
    repo.add(
        {"a": gym_task({"tests/verifier.py": hang, "task.toml": "verifier.timeout_sec = 0.3"})}
    )
    assert "it timed out" in repo.fails("grade").err
    wait_for(lambda: not repo.processes())


@pytest.mark.exhaustive
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_verifier_running(repo, number):
    hang = f"import time\nopen('{repo.path}/busy', 'w')\nverify = lambda: time.sleep(999)"
    repo.add({"a": gym_task({"tests/verifier.py": hang})})
    process = repo.start("grade")
    wait_for((repo.path / "busy").exists)
    process.send_signal(number)
    assert finish(process).status == -number
    wait_for(lambda: not repo.processes())


def test_a_workspace_of_the_authors(repo):
    messy = "def verify(workspace):\n    (workspace / 'answer.md').unlink()\n    return 0.25"
    repo.add({"a": gym_task({"tests/verifier.py": messy}), "plain": task()})
    before = tree(write(repo.path / "mine", {"answer.md": "1"}))
    assert "  a: reward 0.25\n" in repo.ok("grade", "only=a", "workspace=mine").out
    assert tree(repo.path / "mine") == before
    assert repo.fails("grade", "only=plain", "workspace=mine").codes == ["no-reward"]
    assert repo.fails("grade", "workspace=mine").codes == ["bad-variable"]


def test_an_authors_own_test_can_import_the_helpers(src):
    code = (
        "import sys; sys.path.append(sys.argv[1]); import verifier; print(verifier.verify('.', {}))"
    )
    write(src, {"verifier.py": VERIFIER, "answer.md": "42"})
    assert subprocess.check_output([sys.executable, "-c", code, HELPERS_PATH], cwd=src) == b"True\n"


@pytest.mark.parametrize("name", ["grade", "diff", "release"])
@pytest.mark.parametrize(
    "own",
    [
        "task_{0} = lambda: dict(actions=['touch mine'])",
        "\n" * 200
        + "def task_x():\n    yield dict(basename='{0}', name='src', actions=['touch mine'])",
    ],
    ids=["creator", "basename"],
)
def test_a_users_task_of_that_name_is_kept(repo, own, name):
    repo.declare(more=own.format(name))
    repo.add({"a": gym_task({"tests/verifier.py": "verify = lambda: 1"})})
    assert "src:" not in repo.ok(name).out
    assert (repo.path / "mine").exists()


def test_wrong_answers_are_never_published_and_rebuild_nothing(repo):
    repo.add({"a": gym_task()})
    repo.ok()
    before = files(repo.out)
    repo.add({"a/wrong/x/answer.md": "1"})
    assert repo.built() == []
    assert files(repo.out) == before


def test_only_narrows_however_broken_the_others_are(repo):
    broken = {
        "bad": task({"task.toml": "["}),
        "dataset.toml": "[",
        "t": template({"tasks.jsonl": rows("b1") + "{"}),
    }
    repo.add({"a": gym_task(), "b2": gym_task(), "c": task(), **broken})
    assert repo.built("check", "only=a,b?") == ["a", "b1", "b2"]
    assert grades(repo, "only=a")["passed"] == 1
    assert repo.fails("check", "only=bad").codes == ["bad-toml"]
    assert repo.fails("check", "only=a,typo").codes == ["no-tasks"]
    result = repo.fails("publish", "only=a")
    assert result.codes == ["bad-variable"]
    assert "select" in result.err


def test_only_may_match_in_one_dataset_of_two(repo):
    repo.dodo("task_publish = harbor_rules(Dataset('src', 'out'), Dataset('other', 'out2'))")
    repo.add({"a": task(), "../other/b": task()})
    found = json.loads(repo.ok("check", "only=b", "format=json").out)["datasets"]
    assert [dataset["built"] for dataset in found] == [[], ["b"]]


def test_a_publish_with_source_says_that_it_removed_tasks(repo):
    repo.add({"a": task(), "b": task()})
    repo.ok()
    assert "source= replaces the whole dataset" in repo.ok("source=src/a").out
