"""doit grade, and only=."""

import json
import signal
import subprocess
import sys
from pathlib import Path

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


def test_words_about_the_container_excuse_no_failure(repo):
    logs = """import traceback
def verify():
    try:
        open("/app/absent")
    except OSError:
        traceback.print_exc()
    return 1"""
    joined = "verify = lambda workspace: bool(f'{workspace}/tests' and str(workspace) + '/app') - 1"
    verifiers = {
        "comment": f'# in "/app"\n{VERIFIER}',
        "docstring": f'"""/app/answer.md must hold it."""\n{VERIFIER}',
        "joined": joined,
        "logs": logs,
    }
    for id, verifier in verifiers.items():
        repo.add({id: gym_task({"tests/verifier.py": verifier, "solution/answer.md": "41"})})
    expected = dict.fromkeys(verifiers, "oracle-failed") | {"logs": "nop-passed"}
    assert faults(repo.fails("grade", "format=json")) == expected


def test_a_verifier_that_needs_what_its_image_has_is_not_graded(repo):
    dockerfile = "FROM x\nWORKDIR /work\nENV A=1 WANTED=42\nCOPY data.csv .\nRUN seq 9 >/opt/n\n"
    needs = {
        "workdir": "os.path.exists('/work/answer.md')",
        "made": "open('/opt/n').read() != ''",
        "copied": "(workspace / 'data.csv').exists()",
        "variable": "'WANTED' in os.environ",
        "nothing": "os.path.exists('/dev/null') and (workspace / 'answer.md').exists()",
    }
    image = {"environment/Dockerfile": dockerfile, "environment/data.csv": ""}
    for id, need in needs.items():
        verifier = f"import os\nverify = lambda workspace: {need}"
        repo.add({id: gym_task({"tests/verifier.py": verifier, **image})})
    found = grades(repo)
    assert found["passed"] == 1
    assert found["not_graded"] == {
        "it reads a path of the container": 2,
        "it reads a file of the image": 1,
        "it reads a variable of the image": 1,
    }


def test_a_pass_holds_only_for_the_values_of_its_variables(repo):
    verifier = "import os\nverify = lambda workspace: os.listdir(workspace) == [os.environ['F']]"
    config = "verifier.env.F = '${FILE}'"
    repo.add({"a": gym_task({"tests/verifier.py": verifier, "task.toml": config})})
    repo.declare("trials=Trials(env=['FILE'], on='request')")
    assert grades(repo)["not_graded"] == {"needs the variable FILE": 1}
    assert "grades: 1 passed" in repo.ok("grade", env={"FILE": "answer.md"}).out
    assert repo.fails("grade", env={"FILE": "other.md"}).codes == ["oracle-failed"]
    assert grades(repo)["passed"] == 0


def test_it_says_first_that_nothing_was_graded(repo):
    repo.add({"a": task(), "b": task(), "c": gym_task({"solution/solve.sh": "true"})})
    why = "no Python verifier (2 tasks), its solution is a solve.sh (1 task)"
    for _ in range(2):
        assert repo.ok("grade").out.startswith(f"src: nothing was graded: {why}")


def test_an_unruly_verifier_fails_no_other_task(repo):
    unruly = {
        "kills": "os.kill(os.getppid(), 9); time.sleep(999)",
        "kills-group": "os.killpg(0, 9)",
        "bytes": "os.write(1, b'\\xff')",
        "terabyte": "os.ftruncate(1, 1 << 40)",
    }
    for id, code in unruly.items():
        repo.add({id: gym_task({"tests/verifier.py": f"import os, time\n{code}\n{VERIFIER}"})})
    repo.add({"t": template({"tasks.jsonl": rows(*"abxyz")})})
    result = repo.fails("grade", "format=json")
    assert faults(result) == {"kills": "no-reward", "kills-group": "no-reward"}
    assert result.dataset["grades"]["passed"] == 7
    wait_for(lambda: not repo.processes())


def test_an_example_that_is_a_shell_script_is_executable(repo):
    verifier = "import os\n" + VERIFIER.replace(
        "return", "return os.access(workspace / 'run.sh', os.X_OK) or"
    )
    files = {"instruction.md": "Write ./run.sh:\n```\necho 1\n```\n", "tests/verifier.py": verifier}
    repo.add({"a": gym_task(files)})
    assert repo.fails("grade").codes == ["example-passes"]


def test_the_script_of_a_wrong_answer_is_checked(repo):
    repo.add({"a": gym_task({"wrong/x/solve.sh": "#!/bin/sh\r\necho 41 >answer.md\r\n"})})
    result = repo.doit("check", "strict=1")
    assert result.status > 0
    assert "src/a/wrong/x/solve.sh" in result.err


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
    result = repo.fails("check", "only=a,typo")
    assert result.codes == ["no-tasks"]
    assert "may hide it" in result.err
    result = repo.fails("publish", "only=a")
    assert result.codes == ["bad-variable"]
    assert "select" in result.err


def test_only_a_template_shows_its_broken_rows(repo):
    repo.add({"a": task(), "t": template({"tasks.jsonl": rows("r1") + '{\n{"answer": 1}'})})
    whole = repo.fails("check").codes
    for only in ("t/", "src/t/", "t/*"):
        assert repo.fails("check", f"only={only}").codes == whole


def test_a_link_named_like_a_table_does_not_seem_to_change(repo):
    write(repo.path, {"table.csv": "task_id\nx\n"})
    link = {"tasks.csv": Path("../../table.csv")}
    repo.add({"a": task(link), "t": template(link)})
    repo.ok()
    assert repo.built() == []


def test_only_may_match_in_one_dataset_of_two(repo):
    repo.dodo("task_publish = harbor_rules(Dataset('src', 'out'), Dataset('other', 'out2'))")
    repo.add({"a": task(), "../other/b": task()})
    found = json.loads(repo.ok("check", "only=b", "format=json").out)["datasets"]
    assert [dataset["built"] for dataset in found] == [[], ["b"]]


def test_a_publish_with_source_says_that_it_removed_tasks(repo):
    repo.add({"a": task(), "b": task()})
    repo.ok()
    assert "source= replaces the whole dataset" in repo.ok("source=src/a").out
