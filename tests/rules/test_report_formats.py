import json
import os
import pty
from contextlib import suppress
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from doit_harbor.report import progress
from repo import in_workers
from support import gym_task, rows, task, template

WARNED = task({"solution/notes.md": ""})


def test_an_error_has_a_code_a_place_a_cause_and_a_cure(repo):
    repo.add({"a": gym_task({"tests/verifier.py": "\ndef verify(response): ..."})})
    assert repo.fails()[1:] == (
        "src: failed; out is unchanged (1 error)\n  built 0, 0 up to date, 1 failed\n",
        "error[verifier-response]: verify takes `response`,"
        " but a test script never sees the agent's reply\n"
        "  --> src/a/tests/verifier.py:2 (task a)\n"
        "  help: grade from `workspace`: have the agent write its answer to a file\n",
    )


def test_one_cause_in_a_thousand_rows_is_shown_once(repo):
    repo.add(template({"tasks.jsonl": rows(*range(1000)), "tests/x.template": "{{ other }}"}))
    result = repo.fails()
    assert result.codes == ["missing-field"]
    assert "1,000 in all" in result.err
    assert len((result.out + result.err).splitlines()) < 20


def test_warnings_are_shown_again_and_can_fail_or_be_silenced(repo):
    repo.add({"a": WARNED})
    assert repo.fails("strict=1").err.startswith("error[solution-without-solve]")
    for command in ("publish", "publish", "check", "status"):
        assert repo.ok(command).err.startswith("warning[solution-without-solve]")
    repo.declare("strict=True")
    for command in ("publish", "check", "status", "stage:src/a"):
        assert repo.fails(command).codes == ["solution-without-solve"]
    repo.ok("strict=0")
    repo.declare("strict=True, silence=['solution-without-solve']")
    assert repo.ok().err == ""


def test_the_json_document(repo):
    noisy = "task_noise = lambda: {'actions': ['echo noise', lambda: print(1)], 'verbosity': 2}"
    repo.declare("after=['noise']", noisy)
    model = "import pydantic\nprint('noise')\nclass TaskData(pydantic.BaseModel): ..."
    repo.add({"a": WARNED, "b": gym_task(), "task_data.py": model})
    added = {"action": "add", "reason": "it is not in the output", "line": 1}
    assert json.loads(repo.ok("format=json").out) == {
        "version": 1,
        "ok": True,
        "harbor": version("harbor"),
        "datasets": [
            {
                "name": "src",
                "source": "src",
                "output": "out",
                "ok": True,
                "tasks": 2,
                "built": ["a", "b"],
                "up_to_date": 0,
                "failed": [],
                "shims": 1,
                "solve_scripts": 1,
                "published": True,
                "changes": [{**added, "entry": id, "path": f"src/{id}/task.toml"} for id in "ab"],
                "trials": None,
                "notes": [],
                "diagnostics": [
                    {
                        "severity": "warning",
                        "code": "solution-without-solve",
                        "message": "solution/ has no solve.sh or answer.md,"
                        " so the oracle has nothing to run",
                        "help": "add a solve.sh or an answer.md to it, or remove the folder",
                        "places": [
                            {"path": "src/a/solution", "line": 1, "task": "a", "detail": ""}
                        ],
                    }
                ],
            }
        ],
    }
    repo.add({"b/task.toml": "["})
    document = json.loads(repo.fails("format=json").out)
    assert (document["ok"], document["datasets"][0]["failed"]) == (False, ["b"])


def test_names_stay_text_in_annotations_and_on_a_terminal(repo):
    repo.add({"a,b:c%\n::error::x\x1b[2J": task({"task.toml": "\n["})})
    result = repo.fails("format=github", env={"GITHUB_WORKSPACE": str(repo.path.parent)})
    lines = (result.out + result.err).splitlines()
    [annotation] = [line for line in lines if line.lstrip().startswith("::")]
    properties, message = annotation.removeprefix("::error ").split("::", 1)
    file = "repo/src/a%2Cb%3Ac%25%0A%3A%3Aerror%3A%3Ax\\x1b[2J/task.toml"
    assert properties == f"file={file},line=2,title=bad-toml"
    assert "%0Ahelp: fix that line" in message
    assert "\x1b" not in result.out + result.err


def test_a_log_gets_a_count_every_30_seconds_and_none_sooner(monkeypatch, capsys):
    seconds = iter([0, 1, 29, 30, 59, 60])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=seconds.__next__))
    work = progress.Progress()
    for done in range(1, 6):
        work.show("src: building", done, 5, 0)
    assert capsys.readouterr() == ("", "src: building: 3 of 5\nsrc: building: 5 of 5\n")


def on_a_terminal(repo, *args, **env):
    ours, theirs = pty.openpty()
    process = repo.start(*args, stdout=theirs, stderr=theirs, env={"TERM": "xterm", **env})
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while block := os.read(ours, 4096):
            shown += block
    return process.wait(), shown


@pytest.mark.parametrize("env", [{}, {"NO_COLOR": "1"}])
def test_a_progress_bar_on_a_terminal(repo, env):
    no_clock = "progress._DELAY, progress._LINE_INTERVAL = 0, float('inf')"
    repo.declare(more=f"from doit_harbor.report import progress\n{no_clock}")
    repo.add({id: task() for id in "abcdef"})
    status, shown = on_a_terminal(repo, **env)
    assert status == 0
    assert (b"src: building" in shown) == (b"\x1b" in shown) == (not env)
    assert b"src: published 6 tasks" in shown


@pytest.mark.parametrize("form", ["text", "github", "json"])
def test_users_text_is_no_command_to_github(repo, form):
    repo.add({"##[error]a": task({"task.toml": "##[group]\nx ##[add-mask]"})})
    result = repo.fails(f"format={form}")
    assert "##[" not in result.out + result.err
    assert result.dataset["failed"] == ["##[error]a"] if form == "json" else result.codes


def test_annotations_fit_githubs_limit_and_are_relative_to_the_repository(repo):
    repo.add({f"t{n}": task({"task_data.json": f'{{"_ng_{n}": 1}}'}) for n in range(14)})
    repo.git("init")
    out = repo.fails("format=github", env={"GITHUB_WORKSPACE": str(repo.path.parent)}).out
    *placed, rest = [line for line in out.splitlines() if line.startswith("::error")]
    assert [line.startswith("::error file=src/t") for line in placed] == [True] * 9
    assert rest.startswith("::error::and 5 more")


def test_a_terminal_gets_colour_and_the_failures_so_far(repo):
    repo.declare(more=in_workers("time.sleep(0.3)"))
    repo.add({"a": task({"task.toml": "["}), **{id: task() for id in "bcde"}})
    status, shown = on_a_terminal(repo, "-n", "0")
    assert status != 0
    assert b"\x1b[1;31merror[bad-toml]:\x1b[0m" in shown
    assert b"building (1 failed)" in shown
