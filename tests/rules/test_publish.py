"""The main path: what is built, what is rewritten, and what is said."""

import os
import resource
import shutil
from importlib.metadata import version

import pytest

from repo import before_commit, in_workers
from support import (
    FOLDER,
    MANIFEST,
    MARKER,
    VERIFIER,
    edit_unseen,
    gym_task,
    identities,
    let_the_clock_tick,
    names,
    rows,
    task,
    template,
    tree,
    write,
)


def rewritten(before, after):
    return {path.split("/")[0] for path in after if after[path] != before.get(path)}


def test_a_first_publish_and_an_idle_one(repo):
    repo.add({"a": task(), "b": gym_task(), "t": template()})
    source = tree(repo.src)
    assert repo.ok().out.splitlines() == [
        "src: published 4 tasks to out: 4 added",
        "  built 4 (a, b, r1, r2), 0 up to date",
        "  wrote 3 shims and 3 solve scripts",
        f"  checked by Harbor {version('harbor')}",
    ]
    assert repo.is_current()
    before = identities(repo.out)
    assert repo.ok("publish") == (0, "src: 4 tasks up to date in out\n", "")
    assert identities(repo.out) == before
    assert tree(repo.src) == source


@pytest.mark.exhaustive
def test_the_report_is_short_at_any_size(repo):
    repo.add(template({"tasks.jsonl": rows(*(f"r{n}" for n in range(150)))}))
    assert len(repo.ok().out) < 250
    repo.add({"tasks.jsonl": rows(*(f"r{n}" for n in range(2, 152)))})
    assert "2 added, 2 removed" in repo.ok().out
    assert repo.is_current()
    assert repo.built() == []


def test_an_edit_rebuilds_and_rewrites_one_task(repo):
    repo.add({"a": gym_task(), "b": gym_task(), "t": template()})
    let_the_clock_tick()
    repo.ok()
    edits = {
        "a": {"a/solution/answer.md": "43\n"},
        "r2": {"t/tasks.jsonl": '{"task_id": "r2", "answer": "new"}\n' + rows("r1")},
    }
    for id, edit in edits.items():
        before = identities(repo.out)
        repo.add(edit)
        assert repo.built() == [id]
        assert rewritten(before, identities(repo.out)) == {id, MARKER}
        assert repo.is_current()


def test_shared_files_rebuild_only_the_tasks_that_use_them(repo):
    repo.add({"own": gym_task(), "shared": task({"tests/test.sh": None}), "verifier.py": VERIFIER})
    let_the_clock_tick()
    repo.ok()
    repo.add({"verifier.py": f"{VERIFIER}# edited\n", "dataset.toml": MANIFEST})
    assert repo.built() == ["shared"]
    assert repo.is_current()


def test_touching_and_uncovered_files_rebuild_nothing(repo):
    repo.add({"a": task()})
    let_the_clock_tick()
    repo.ok()
    (repo.src / "a/instruction.md").touch()
    repo.add({"a/notes.md": "", "a/tests/__pycache__/x.pyc": "", "a/.env": ""})
    assert repo.ok().out == "src: 1 task up to date in out\n"


def test_an_idle_run_imports_nothing_heavy_and_reads_no_task_file(repo, cold):
    repo.add({"a": gym_task(name="org/a"), "dataset.toml": MANIFEST})
    repo.ok()
    spy = "import sys\nsys.addaudithook(lambda e, a: e in ('open', 'import') and print(a[0]))\n"
    repo.ok()
    repo.dodo(spy + (repo.path / "dodo.py").read_text())
    seen = repo.ok().out.splitlines()
    assert not {"harbor", "pydantic", "rich", "tomlkit"} & {*seen}
    assert [path for path in seen if "/src/a/" in path or "/out/a/" in path] == []
    assert str(repo.src / "dataset.toml") in seen


def test_a_broken_task_holds_back_the_output_until_it_is_mended(repo):
    repo.add({"good": task(), "bad": task({"task.toml": "["})})
    assert repo.fails().codes == ["bad-toml"]
    assert not repo.out.exists()
    repo.add({"bad/task.toml": ""})
    assert repo.built() == ["bad"]

    repo.add({"good/instruction.md": "New.", "bad/task.toml": "agent.timeout_sec = 'x'"})
    assert repo.fails().codes == ["harbor-refused"]
    assert repo.fails().codes == ["harbor-refused"]
    repo.add({"bad/task.toml": ""})
    assert "good" not in repo.built()
    assert repo.is_current()


def test_one_run_reports_every_fault(repo):
    repo.add({"a": task({"task.toml": "["}), "b": task({"instruction.md": None}), "ok": task()})
    repo.add({"t": template({"tasks.jsonl": "{\n" + rows("r", "ok")}), "dataset.toml": "x = 1"})
    wanted = {"bad-toml", "harbor-refused", "bad-row", "duplicate-id", "bad-manifest"}
    assert set(repo.fails().codes) == wanted


@pytest.mark.parametrize("path", ["a/tests/test.sh", "a/tests", "t/tasks.jsonl", "dataset.toml"])
def test_an_unreadable_path(repo, path):
    repo.add({"a": task(), "t": template(), "dataset.toml": MANIFEST})
    repo.ok()
    (repo.src / path).chmod(0)
    result = repo.fails()
    assert result.codes == ["unreadable"]
    assert f"src/{path}" in result.err


@pytest.mark.parametrize("hidden", ["group", "group/a"])
def test_tasks_in_an_unreadable_folder_are_not_taken_for_removed(repo, hidden):
    config = "environment.docker_image = 'x'"
    flat = task({"tests/test.sh": None, "environment/Dockerfile": None, "task.toml": config})
    repo.add({"group/a": flat, "b": task(), "verifier.py": VERIFIER})
    repo.ok()
    (repo.src / hidden).chmod(0o444)
    assert repo.fails().codes == ["unreadable"]


def test_read_only_folders_are_published_replaced_and_cleaned(repo):
    repo.add({"a": task(), "b": task()})
    for folder in repo.src.glob("*/tests"):
        folder.chmod(0o555)
    for edit in ({}, {"a/instruction.md": "New."}, {"c": task()}):
        repo.add(edit)
        repo.ok()
        assert repo.is_current()
    repo.ok("clean")
    assert not repo.out.exists()


def test_a_write_that_the_kernel_refuses(repo):
    repo.add({"a": task()})
    repo.ok()
    repo.add({"a/environment/big": b"x" * 3_000_000})
    result = repo.fails(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20,) * 2))
    assert result.codes == ["write-failed"]
    assert "environment/big" in result.err
    assert repo.built() == ["a"]


@pytest.mark.parametrize("ending", ["raise KeyError('k')", "import sys; sys.exit(0)"])
def test_a_model_that_raises_or_exits(repo, ending):
    repo.add({"a": task(), "b": task(), "task_data.py": ending})
    result = repo.fails()
    assert result.codes == ["bad-model"]
    assert "src/task_data.py:1 (task a and 1 more)" in result.err


@pytest.mark.parametrize("status", [0, 3])
@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_model_that_ends_the_process_fails_the_run(repo, workers, status):
    repo.add({"a": task(), "task_data.py": f"import os; os._exit({status})"})
    assert repo.fails("-n", workers).codes == ["bad-model"]
    assert not repo.out.exists()


def test_a_file_edited_while_it_is_read_is_not_recorded_as_built(repo):
    edit = """if "EDIT" in os.environ:
    before = os.stat(path := "src/a/instruction.md")
    pathlib.Path(path).write_text("Undo!!\\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
"""
    repo.declare(more=in_workers(edit))
    repo.add({"a": task()})
    let_the_clock_tick()
    assert repo.fails(env={"EDIT": "1"}).codes == ["changed-while-read"]
    assert repo.built() == ["a"]
    assert repo.is_current()


def test_a_staged_task_that_was_tampered_with_is_not_published(repo):
    repo.add({"a": task()})
    let_the_clock_tick()
    repo.ok("check")
    edit_unseen(repo.path / ".out.publish/stage/a/instruction.md", b"Undo!!\n")
    assert repo.built() == ["a"]
    assert repo.is_current()


@pytest.mark.parametrize("folder", [".out.publish/stage/a", "out/b"])
def test_a_folder_that_changes_between_its_check_and_the_commit(repo, folder):
    repo.add({"a": task(), "b": task()})
    repo.ok()
    repo.add({"a/instruction.md": "New.", "c": task()})
    shutil.rmtree(repo.path / ".out.publish/spare")  # So that b must be linked from the output.
    tamper = f"import pathlib; pathlib.Path('{folder}/tests/test.sh').write_text('x')"
    repo.declare(more=before_commit(tamper))
    assert repo.doit().codes == ["changed-while-read"]
    assert names(repo.out) == ["a", "b"]
    repo.declare()
    repo.ok()
    assert repo.is_current()


def test_source_and_output_variables(repo):
    write(repo.path, {"other set": template()})
    repo.ok("publish", "source=other set", "output=dist/x=1")
    assert names(repo.path / "dist/x=1") == ["r1", "r2"]
    assert not repo.out.exists()


ODD = ["a b", 'it\'s "q"', "x=1", "st*r", "é日本", "100%", "-n", "new\nline", "[a]", "{x}", "a:b"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("args", [["-n", "0"], ["-n", "3"], ["-n", "2", "-P", "thread"]])
def test_the_result_depends_on_no_setting_of_the_machine(repo, cold, args):
    odd = {id: gym_task({f"tests/{id}": id, "instruction.md": "é"}) for id in ODD}
    repo.add(odd | {"t": template({"task.toml": "# é", "tasks.jsonl": rows("ü")})})
    repo.add({os.fsdecode(b"\xff"): task(), "dataset.toml": f"{MANIFEST}# é\n"})
    repo.ok(*args, env={"LC_ALL": "C"}, umask=0o077)  # Python reads this locale as UTF-8.
    assert repo.is_current()
    assert repo.built(env={"LC_ALL": "C"}) == []
    repo.ok()
    assert repo.is_current()


def test_a_locale_that_is_not_utf8_is_refused(repo, cold):
    repo.add({"é": task(), "b": task()})
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert repo.fails(env=ascii_only).codes == ["bad-locale"]


# A file system lists by a hash of the names, whatever the order in which they were made.
ORDERED = """import contextlib, os
class Listed(list, contextlib.AbstractContextManager):
    def __exit__(self, *_): ...
listdir, scandir = os.listdir, os.scandir
os.listdir = lambda *args: sorted(listdir(*args), reverse={reverse})
os.scandir = lambda *args: Listed(sorted(scandir(*args), key=lambda e: e.name, reverse={reverse}))
"""


def test_the_order_of_a_directory_does_not_matter(repo):
    content = {id: gym_task({"tests/1": "", "tests/2": FOLDER}, f"org/{id}") for id in "abc"}
    repo.declare("sync_digests=True")
    results = []
    for reverse in (False, True):
        repo.add(content | {"dataset.toml": MANIFEST})
        results.append((repo.ok(before=ORDERED.format(reverse=reverse)), tree(repo.out)))
        shutil.rmtree(repo.src)
        shutil.rmtree(repo.out)
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "config",
    ["{}", "{'backend': 'json', 'num_process': 2}", "{'backend': 'sqlite3', 'continue': True}"],
)
def test_a_users_own_config_still_gives_the_right_output(repo, config):
    repo.declare(more=f"DOIT_CONFIG = {config}")
    repo.add({"a": task(), "b": gym_task()})
    assert "a publish would" not in repo.ok().out
    assert repo.is_current()
    assert repo.built() == []
    repo.add({"a/instruction.md": "New.", "b/task.toml": "["})
    assert repo.fails().codes == ["bad-toml"]
    repo.add({"b/task.toml": ""})
    repo.ok("publish")
    assert repo.is_current()
