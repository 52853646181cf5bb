import json
import os
import shutil

import pytest

from support import MANIFEST, gym_task, names, needs, task, template, write

GENERATE = """
def task_generate():
    return {"actions": ["rm -rf src && cp -R seed src"]}
"""
MAKEFILE = """
stamp := .out.publish/stamp

all: one.log two.log

%.log: $(stamp)
\techo made >>$@

$(stamp): FORCE
\t$(PYTHON) -m doit publish

FORCE:
"""


def declare(repo, *datasets):
    repo.dodo(f"task_publish = harbor_rules({', '.join(f'Dataset({d})' for d in datasets)})")


def test_a_broken_dataset_does_not_hold_back_the_others(repo):
    declare(repo, "'bad', 'dist/bad'", "'absent', 'dist/absent'", "'good', 'dist/good'")
    write(repo.path, {"bad/a": task({"task.toml": "["}), "good/a": task()})
    document = json.loads(repo.fails("format=json").out)
    assert [dataset["ok"] for dataset in document["datasets"]] == [False, False, True]
    assert [name for name in names(repo.path / "dist") if name[0] != "."] == ["good"]
    assert repo.ok("publish:good").out == "good: 1 task up to date in dist/good\n"
    assert repo.fails("output=x").codes == ["bad-variable"]


def test_two_datasets_modules_of_one_name_never_mix(repo):
    declare(repo, "'int', 'dist/int'", "'str', 'dist/str'")
    model = "from pydantic import BaseModel\nfrom kinds import T\nclass TaskData(BaseModel): n: T"
    for kind, value in (("int", "1"), ("str", '"x"')):
        tasks = {id: task({"task_data.json": f'{{"n": {value}}}'}) for id in "abc"}
        write(repo.path / kind, {**tasks, "task_data.py": model, "kinds.py": f"T = {kind}"})
    repo.ok()
    assert not list(repo.path.glob("*/__pycache__"))
    write(repo.path, {"str/kinds.py": "T = int"})
    assert repo.fails().codes == ["bad-task-data"]


@pytest.mark.parametrize("other", ["'x/src', 'other'", "'x', 'out'", "'x', 'out/inner'"])
def test_clashes_are_refused(repo, other):
    declare(repo, "'src', 'out'", other)
    write(repo.path, {"src/a": task(), "x/src/a": task()})
    assert repo.fails().codes == ["dataset-clash"]


def test_an_output_inside_the_source_and_excluded_folders(repo):
    declare(repo, "'.', 'dist/harbor', exclude=['drafts/', 'wip-*', '!wip-done']")
    broken = task({"task.toml": "["})
    write(repo.path, {"a": task(), "x/drafts/b": broken, "wip-c": broken, "wip-done": task()})
    repo.git("init")
    assert repo.built() == ["a", "wip-done"]
    assert repo.built() == []
    assert ".publish" not in repo.git("status", "--short", "--untracked-files=all")
    assert repo.fails("output=a/tests/out").codes == ["bad-output"]


def test_a_dataset_repo_that_is_one_template(repo):
    declare(repo, "'.', 'dist/harbor'")
    write(repo.path, template())
    assert repo.built() == ["r1", "r2"]
    assert repo.built() == []


def test_after_makes_the_source(repo):
    repo.declare("after=['generate']", GENERATE)
    write(repo.path / "seed", {"a": task(), "b": gym_task()})
    assert repo.fails("status").codes == ["no-tasks"]
    assert not repo.src.exists()
    assert repo.built() == ["a", "b"]
    assert repo.built() == []
    (repo.path / "seed/a").rename(repo.path / "seed/c")
    assert repo.built() == ["c"]
    assert repo.is_current()

    shutil.rmtree(repo.src)
    write(repo.path, {"seed/b/instruction.md": "New."})
    assert repo.built("stage:src/b") == ["b"]
    assert (repo.path / ".out.publish/stage/b/instruction.md").read_text() == "New."
    assert repo.fails("stage:src/typo").codes == ["no-tasks"]
    shutil.rmtree(repo.path / "seed")
    assert repo.fails().codes == ["after-failed"]


def test_beside_a_users_tasks_and_from_another_folder(repo):
    own = """DOIT_CONFIG = {**DOIT_CONFIG, "verbosity": 2}
def task_upload():
    return {"actions": [lambda: print("uploading"), "ls out"], "task_dep": ["publish"]}
def task_hello():
    return {"actions": ["echo hello"]}
"""
    repo.declare(more=own)
    assert sorted(repo.ok("hello").out.splitlines()) == [".  hello", "hello"]
    repo.add({"a": task()})
    said = repo.ok("-f", "repo/dodo.py", "upload", cwd=repo.path.parent).out
    assert "uploading\na\n" in said
    assert "to repo/out" in said
    assert repo.built() == []
    repo.add({"a/task.toml": "["})
    assert "uploading" not in repo.fails("upload").out


@pytest.mark.exhaustive
@needs("make")
@pytest.mark.parametrize("flags", [[], ["-j4"]])
def test_make_remakes_only_when_the_output_changed(repo, flags):
    write(repo.path, {"Makefile": MAKEFILE, "src/a": task()})

    def made():
        repo.run("make", *flags, f"PYTHON={repo.python}")
        return [(repo.path / log).read_text().count("made") for log in ("one.log", "two.log")]

    assert made() == [1, 1]
    os.utime(repo.src / "a/instruction.md")
    repo.ok("forget", "--all")
    assert made() == [1, 1]
    repo.add({"dataset.toml": MANIFEST})
    assert made() == [2, 2]
    repo.add({"a/instruction.md": "New."})
    repo.ok()
    assert made() == [3, 3]


def test_an_output_that_is_pushed_with_git(repo):
    def commit():
        repo.ok()
        git = "--git-dir=hub.git", "--work-tree=out"
        repo.git(*git, "add", "--all", "--force")
        repo.git(*git, "commit", "-m", "Publish")
        return repo.git(*git, "show", "--format=", "--name-only").split()

    repo.git("init", "--bare", "hub.git")
    repo.add({"a": gym_task()})
    assert "a/tests/.ng/run_verifier.py" in commit()
    repo.add({"a/instruction.md": "New."})
    assert commit() == ["a/instruction.md"]
    repo.git("init", "out")
    assert "git --git-dir=" in repo.fails().err
