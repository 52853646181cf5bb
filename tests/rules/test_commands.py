"""check and status, and doit's own commands and flags."""

import shutil

import pytest

from support import FOLDER, MANIFEST, gym_task, names, rows, task, template, tree, write


@pytest.fixture
def published(repo):
    repo.add({"a": task(), "b": gym_task()})
    repo.ok()
    return repo


def changes(repo, *args):
    result = repo.doit(*args, "status", "format=json")
    found = result.dataset["changes"]
    assert bool(result.status) == bool(found), result
    return [(c["action"], c["entry"], f"{c['path']}:{c['line']}") for c in found]


def test_check_leaves_the_output_alone_and_a_publish_repeats_no_work(repo):
    repo.add({"a": task(), "b": task()})
    assert repo.built("check") == ["a", "b"]
    assert not repo.out.exists()
    assert repo.built("check") == []
    assert repo.built() == []
    before = tree(repo.out)
    repo.add({"a/instruction.md": "New."})
    assert repo.built("check") == ["a"]
    assert tree(repo.out) == before
    assert changes(repo) == [("change", "a", "src/a/instruction.md:1")]
    assert repo.built() == []
    assert repo.is_current()


def test_an_edit_that_is_checked_and_then_undone_is_not_published(published):
    published.add({"a/instruction.md": "New."})
    published.ok("check")
    published.add({"a": task()})
    published.ok()
    assert published.is_current()


def test_status_names_each_change_and_its_cause_and_writes_nothing(repo):
    repo.add({"a": gym_task(), "gone": task(), "t": template()})
    assert len(changes(repo)) == 4
    assert not {"out", ".out.publish"} & {*names(repo.path)}
    repo.ok()
    assert changes(repo) == []
    shutil.rmtree(repo.src / "gone")
    row = '{"task_id": "r2", "answer": "new"}'
    repo.add({"a/solution/answer.md": "1", "new": task(), "t/tasks.jsonl": rows("r1") + row})
    repo.add({"dataset.toml": MANIFEST})
    assert sorted(changes(repo)) == [
        ("add", "dataset.toml", "src/dataset.toml:1"),
        ("add", "new", "src/new/task.toml:1"),
        ("change", "a", "src/a/solution/answer.md:1"),
        ("change", "r2", "src/t/tasks.jsonl:2"),
        ("remove", "gone", "out/gone:1"),
    ]
    assert "change r2: its row changed (src/t/tasks.jsonl:2)" in repo.fails("status").out


def test_status_in_a_fresh_clone_compares_what_git_keeps(repo):
    repo.declare("sync_digests=True")
    repo.add({"a": gym_task({"tests/empty": FOLDER}, "org/a"), "dataset.toml": MANIFEST})
    (repo.src / "a/instruction.md").chmod(0o600)
    repo.ok()
    repo.git("init")
    repo.git("add", "dodo.py", "src", "out")
    repo.git("commit", "-m", "Publish")
    clone = repo.path.parent / "clone"
    repo.run("git", "clone", ".", clone, umask=0o002)
    in_clone = "-f", clone / "dodo.py"
    assert changes(repo, *in_clone) == []
    (clone / "src/a/tests/verifier.py").chmod(0o755)
    assert [change[:2] for change in changes(repo, *in_clone)] == [("change", "a")]


def test_status_fails_on_a_broken_task(published):
    published.add({"a/task.toml": "["})
    assert published.fails("status").codes == ["bad-toml"]


def test_list_and_help_explain_themselves_and_write_nothing(repo):
    repo.add({"a": task(), "t": template({"tasks.jsonl": "{"})})
    listed = [line.split(maxsplit=1) for line in repo.ok("list").out.splitlines()]
    assert [name for name, _ in listed] == [
        "check",
        "diff",
        "grade",
        "images",
        "preview",
        "publish",
        "release",
        "stage",
        "status",
        "trial",
    ]
    assert {"stage:src/a", "publish:src"} <= {*repo.ok("list", "--all").out.split()}
    assert "format=text|json|github" in repo.ok("help", "publish").out
    assert names(repo.path) in (["__pycache__", "dodo.py", "src"], ["dodo.py", "src"])


def test_info_gives_the_files_the_output_and_the_reason(published):
    assert "up-to-date" in published.ok("info", "stage:src/b").out
    published.add({"b/tests/verifier.py": "verify = 1"})
    text = published.doit("info", "stage:src/b").out
    assert "tests/verifier.py differs" in text
    assert "src/b/solution/answer.md" in text
    assert "out/b" in text


def test_one_stage_builds_one_task(repo):
    repo.add({"a": task(), "x=1": task()})
    assert repo.built("stage:src/a") == ["a"]
    assert repo.built("stage:src/x%3D1") == ["x=1"]
    assert not repo.out.exists()
    assert repo.fails("stage:src/typo").status


def test_single_does_not_skip_the_checks(published):
    published.add({"a/instruction.md": "New.", "b/task.toml": "["})
    for target in ("publish", "publish:src", "check"):
        assert published.fails("-s", target).codes == ["bad-toml"]
    published.add({"b/task.toml": ""})
    published.ok("-s", "publish")
    assert published.is_current()


def test_always_builds_everything(published):
    assert published.built("-a", "publish") == ["a", "b"]
    assert published.is_current()
    assert published.built() == []


@pytest.mark.parametrize("target", ["stage:src/a", "stage"])
def test_an_ignored_stage_fails_the_publish(published, target):
    published.ok("ignore", target)
    published.add({"a/instruction.md": "New."})
    assert published.fails().codes == ["ignored"]
    published.ok("forget", target)
    published.ok()
    assert published.is_current()


def test_an_ignored_publish_is_skipped(published):
    before = tree(published.out)
    published.ok("ignore", "publish")
    published.add({"a/instruction.md": "New."})
    assert "!! publish" in published.ok().out
    assert tree(published.out) == before


@pytest.mark.parametrize(
    ("args", "built"),
    [(["stage:src/a"], ["a"]), (["--all"], ["a", "b"]), (["-s", "publish"], ["a", "b"])],
)
def test_forget(published, args, built):
    published.ok("forget", *args)
    assert published.built() == built


def test_clean_removes_what_a_publish_wrote(published):
    before = tree(published.out)
    published.ok("clean", "--dry-run")
    assert tree(published.out) == before
    published.ok("clean")
    assert not {"out", ".out.publish"} & {*names(published.path)}
    assert published.built() == ["a", "b"]


def test_clean_keeps_someones_work(published):
    write(published.out, {"jobs/result": "mine"})
    assert published.fails().codes == ["foreign-entry"]
    assert "kept jobs" in published.ok("clean").out
    assert list(tree(published.out)) == [".", "jobs", "jobs/result"]


def test_clean_leaves_a_folder_that_no_publish_wrote(repo):
    repo.add({"a": task()})
    before = tree(write(repo.out, {"a": task()}))
    assert repo.fails().codes == ["bad-output"]
    repo.ok("clean")
    assert tree(repo.out) == before


@pytest.mark.parametrize("state", ["checked", "restored"])
def test_what_git_does_not_keep_never_fails_status(repo, state):
    repo.add({"a": gym_task({"tests/empty": FOLDER})})
    repo.ok()
    clone = repo.clone("out", umask=0o002, state=state == "restored")
    if state == "checked":
        clone.ok("check")
    assert changes(clone) == []


GENERATOR = """
task_fetch = lambda: {"actions": ["cp seed got"], "file_dep": ["seed"], "targets": ["got"]}
task_gen = lambda: {"actions": ["cp got src/a/instruction.md"], "file_dep": ["got"]}
"""


def test_status_fails_if_a_generator_would_run(repo):
    repo.declare("after=['gen']", GENERATOR)
    repo.add({"a": task(), "../seed": "One."})
    repo.ok()
    assert repo.ok("status").out == "src: 1 task up to date in out\n"
    repo.add({"../seed": "Another."})
    result = repo.fails("status")
    assert result.codes == ["out-of-date"]
    assert "the task fetch, which makes the source" in result.err
    assert (repo.path / "got").read_text() == "One."
    repo.ok("publish", "status")
    repo.ok("forget", "gen")
    assert "cannot know whether the task gen" in repo.ok("status").out


@pytest.mark.parametrize("more", ["", ", 'uptodate': [False]"])
def test_status_says_where_it_cannot_know(repo, more):
    repo.declare("after=['gen']", f"task_gen = lambda: {{'actions': ['true']{more}}}")
    repo.add({"a": task()})
    repo.ok()
    [note] = repo.ok("status", "format=json").dataset["notes"]
    assert note.startswith("cannot know whether the task gen")


def test_a_pattern_for_all_of_a_dataset_publishes_it(repo):
    repo.add({"a": task()})
    assert "published 1 task" in repo.ok("*:src").out


def test_a_preview_blames_no_generator_and_no_house_rule_wrongly(repo):
    repo.declare("after=['gen'], checks=['true']", "task_gen = lambda: {'actions': ['true']}")
    repo.add({"a": task({"solution/notes.md": ""})})
    result = repo.fails("preview", "only=a", "strict=1")
    assert result.codes == ["solution-without-solve"]
    write(result.out.strip(), {"jobs/log": ""})
    repo.ok("-a", "preview", "only=a")
