"""`doit preview`: one task's folder, to work on."""

import os
from pathlib import Path

from repo import before_commit, finish, next_line, wait_for
from support import identities, names, rows, task, template, tree, write

LAYER = {"shared/environment/Dockerfile": "FROM scratch\n"}
HOLD = """
import os, time
open("held", "w").close()
while os.path.exists("hold"):
    time.sleep(0.02)
"""


def test_stdout_has_just_the_folders_however_broken_the_others_are(repo):
    noisy = "def task_make():\n    return {'actions': ['echo made'], 'verbosity': 2}"
    repo.declare("shared=[Shared('shared')], after=['make'], checks=['echo judged']", noisy)
    write(repo.path, LAYER)
    repo.add({"a": task({"environment/Dockerfile": None}), "a b": task(), "dataset.toml": "["})
    repo.add({"bad": task({"task.toml": "["}), "x/twice": task(), "y/twice": task()})
    repo.add({"t": template({"tasks.jsonl": rows("r1") + "{broken\n"})})
    result = repo.ok("preview", "only=a*,r1")
    previews = repo.path / ".out.publish/preview"
    assert sorted(result.out.splitlines()) == [f"{previews}/{id}" for id in ("a", "a b", "r1")]
    assert "made" in result.err
    assert (previews / "a/environment/Dockerfile").exists()
    assert not repo.out.exists()
    assert len(repo.ok("preview", "only=a", "format=json").dataset["folders"]) == 1
    for form in ("github", "markdown"):
        assert repo.ok("preview", "only=a", f"format={form}").out == f"{previews}/a\n"


def test_a_task_that_a_judge_refuses_gets_a_folder_and_one_that_cannot_be_built_none(repo):
    repo.declare("checks=['false']")
    repo.add({"a": task(), "bad": task({"task.toml": "["})})
    result = repo.fails("preview", "only=a,bad")
    assert [Path(line).name for line in result.out.splitlines()] == ["a"]
    assert len(result.codes) == 2
    for args, code in ([], "bad-variable"), (["only=absent"], "no-tasks"):
        result = repo.fails("preview", *args)
        assert (result.out, result.codes) == ("", [code])


def test_no_publish_moves_or_changes_a_preview_nor_it_the_output(repo):
    repo.add({"a": task()})
    repo.ok()
    folder = Path(repo.ok("preview", "only=a").out.strip())
    assert tree(folder) == tree(repo.out / "a")
    (folder / "tests/test.sh").write_text("mine")
    assert repo.is_current()
    before = identities(folder)
    repo.add({"a/instruction.md": "New."})
    repo.ok()
    os.rename(repo.src / "a", repo.src / "b")
    repo.ok()
    assert identities(folder) == before


def test_only_a_change_replaces_a_preview_and_someones_jobs_are_never_lost(repo):
    repo.add({"a": task()})
    folder = Path(repo.ok("preview", "only=a").out.strip())
    write(folder, {"jobs/1/result.json": "{}"})
    before = identities(folder)
    repo.ok("preview", "only=a")
    assert identities(folder) == before
    repo.add({"a/instruction.md": "New."})
    assert "/jobs: no publish wrote it" in repo.ok("preview", "only=a").err
    assert (folder / "instruction.md").read_text() == "New."
    write(folder, {"jobs/2/result.json": "{}"})
    repo.ok("clean")
    assert not folder.exists()
    assert len(list(repo.path.glob(".out.publish/left/*/jobs/*/result.json"))) == 2


def test_a_warm_preview_asks_no_judge_and_imports_no_harbor(repo, cold):
    spy = "import atexit, sys\n"
    spy += "atexit.register(lambda: 'harbor' in sys.modules and print('HARBOR', file=sys.stderr))"
    repo.declare("checks=['sh -c \"echo >>judged\"']", spy)
    repo.add({"a": task()})
    assert "HARBOR" in repo.ok("preview", "only=a").err
    assert "HARBOR" not in repo.ok("preview", "only=a").err
    assert (repo.path / "judged").read_text() == "\n"


def test_a_preview_waits_for_no_run_and_one_that_waits_names_the_command(repo):
    repo.declare(more=before_commit(HOLD))
    repo.add({"a": task(), "../hold": ""})
    holder = repo.start("publish", "strict=0")
    try:
        wait_for((repo.path / "held").exists)
        assert "waiting" not in finish(repo.start("preview", "only=a"), 120).err
        assert names(repo.path / ".out.publish/preview") == ["a"]
        waiter = repo.start("check")
        said = next_line(waiter)
    finally:
        (repo.path / "hold").unlink()
    assert f"`doit publish strict=0` (process {holder.pid})" in said
    assert finish(holder).status == finish(waiter).status == 0
