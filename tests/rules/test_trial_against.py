"""`doit trial against=`, which plays the tasks that a branch changes. No Harbor is started."""

import shutil

import pytest

import stand_in_engine
from support import rows, template, write
from trial_rig import PRETENCE, fate, played, solved

DODO = f"""{PRETENCE}
task_publish = harbor_rules(Dataset(
    "src",
    "out",
    shared=[Shared("shared", select=["a", "b"])],
    images=Images(bases=[Base("base", "base/Dockerfile")]),
    trials=Trials("noting:Noting", %s),
))
"""
ROWS = ["r42", "s42", "t42"]
EVERY = ["a", "b", "c", *ROWS]


def commit(repo):
    repo.git("add", ".")
    repo.git("commit", "-m", "Work")


@pytest.fixture
def branch(repo):
    """A branch that has just left main, where the task `old` is excluded."""
    stand_in_engine.install(repo)
    repo.dodo(DODO % "exclude=['old']")
    ignored = "out\n.out*\n.doit*\n__pycache__\nplayed\nstarted\nfate-*\npasses\n"
    write(repo.path, {".gitignore": ignored, "noting.py": "", "shared/environment/data": ""})
    write(repo.path, {"base/Dockerfile": "FROM scratch\n"})
    repo.add(solved("a", "b", "old") | solved("c", more={"environment/Dockerfile": "FROM base\n"}))
    repo.add({"t": template({"tasks.jsonl": rows(*ROWS)})})
    repo.git("init", "-b", "main")
    commit(repo)
    repo.git("switch", "-c", "work")
    return repo


def trial(repo, *more):
    return repo.ok("trial", "against=main", "format=json", *more).dataset


@pytest.mark.exhaustive
def test_a_change_plays_the_tasks_that_it_reaches(branch):
    changes = [
        ({"src/a/README.md": "New.", "README.md": ""}, []),
        ({"src/a/instruction.md": "New."}, ["a"]),
        ({"src/b/solution/answer.md": "42 "}, ["b"]),
        ({"src/b/wrong/low/answer.md": "1"}, ["b"]),
        ({"src": solved("new")}, ["new"]),
        ({"src/t/tasks.jsonl": rows("u42", *ROWS)}, ["u42"]),
        ({"shared/environment/data": "New."}, ["a", "b"]),
        ({"base/Dockerfile": "FROM scratch\nENV A=1\n"}, ["c"]),
        ({"noting.py": "NEW = 1"}, EVERY),
        ("", ["old"]),
        ("exclude=['old'], reward=0.5", EVERY),
    ]
    for change, ids in changes:
        branch.dodo(DODO % change) if isinstance(change, str) else write(branch.path, change)
        report = trial(branch)
        assert report["played"] == ids, change
        counts = report["trials"]["not_played"]
        left = report["tasks"] - len(ids) - counts.get("excluded", 0)
        assert (report["trials"]["passed"], counts.get("not changed", 0)) == (len(ids), left)
        branch.git("reset", "--hard")
        branch.git("clean", "-fdx")
    assert trial(branch, "environment=other:Class")["played"] == []


def test_mains_later_changes_and_old_failures_are_not_the_branchs(branch):
    fate(branch, "b", "0")
    branch.fails("trial", "passes=passes")
    assert branch.fails("trial", "passes=passes").codes == ["flaky"]
    branch.git("switch", "main")
    branch.add({"c/instruction.md": "New on main."})
    commit(branch)
    branch.git("switch", "work")
    branch.add({"a/instruction.md": "New."})
    played(branch)
    said = branch.ok("trial", "against=main", "passes=passes").out
    assert "1 passed, " in said and "5 not played (not changed)" in said
    assert "(the merge base with main)" in said
    assert played(branch) == ["a", "a"]
    assert "1 passed earlier" in branch.ok("trial", "against=main").out
    assert played(branch) == []


def test_every_task_is_still_checked(branch):
    branch.add({"b/task.toml": "["})
    commit(branch)
    for more in ([], ["shard=1/2"]):
        assert branch.fails("trial", "against=HEAD", *more).codes == ["bad-toml"]
    branch.add(solved("b"))
    assert branch.ok("trial", "against=HEAD", "format=json").dataset["played"] == ["b"]


@pytest.mark.exhaustive
def test_the_sample_and_the_shards_are_taken_from_the_changed_tasks(branch):
    branch.dodo(DODO % "exclude=['old'], sample=1")
    commit(branch)
    branch.add({"a/instruction.md": "New.", "c/instruction.md": "New."})
    for new in ("u42", "v42"):  # At most one of them is in the whole template's sample.
        branch.add({"t/tasks.jsonl": rows(*ROWS, new)})
        shards = [trial(branch, f"shard={n}/2")["trial_rewards"] for n in (1, 2)]
        assert list(map(list, shards)) == [["a", new], ["c"]]
    branch.add({"t/tasks.jsonl": rows("w42", "x42", "y42")})
    assert trial(branch)["trials"]["not_played"]["outside the sample"] == 2


def test_a_task_that_loses_a_variable_counts_as_changed(branch):
    branch.env["JUDGE"] = "large"
    branch.add(solved("d", more={"task.toml": '[verifier.env]\nJUDGE = "${JUDGE}"\n'}))
    branch.dodo(DODO % "env=['JUDGE']")
    commit(branch)
    branch.dodo(DODO % "env=['JUDGE', 'UNUSED']")
    assert branch.ok("trial", "against=HEAD", "format=json").dataset["played"] == []
    branch.dodo(DODO % "")
    assert branch.fails("trial", "against=HEAD").codes == ["host-variable"]


@pytest.mark.parametrize(
    "dodo, cause",
    [
        (None, "has no dodo.py"),
        ("import not_installed", "not_installed"),
        (DODO % "sample=-1", "error[bad-setting]"),
    ],
    ids=["none", "raises", "refused"],
)
def test_without_a_base_that_builds_everything_is_played(branch, dodo, cause):
    mended = (branch.path / "dodo.py").read_text()
    branch.dodo(dodo) if dodo else (branch.path / "dodo.py").unlink()
    commit(branch)
    branch.dodo(mended)
    result = branch.ok("diff", "trial", "against=HEAD")
    [note] = [line for line in result.out.splitlines() if "every task counts as changed: " in line]
    assert cause in note
    assert sorted(set(played(branch))) == EVERY


def test_a_diff_and_the_trials_read_the_revision_once(repo):
    count = f"task_count = lambda: dict(actions=['pwd >>{repo.path}-runs'])"
    repo.declare("after=['count'], trials=Trials('noting:Noting')", PRETENCE + count)
    repo.add(solved("a", "b"))
    repo.git("init", "-b", "main")
    commit(repo)
    repo.add({"a/instruction.md": "New."})
    report = repo.ok("diff", "trial", "against=main", "format=json").dataset
    assert report["played"] == [one["task"] for one in report["diff"]] == ["a"]
    assert len(repo.path.with_name("repo-runs").read_text().splitlines()) == 2


def test_info_names_only_the_changed_tasks(branch):
    branch.add({"a/instruction.md": "New."})
    branch.cold = True
    assert "1 task to play" in branch.doit("info", "trial:src", "against=main").out
    assert len(branch.git("worktree", "list").splitlines()) == 1


def test_what_would_play_too_much_or_publish_too_much_is_refused(branch):
    shutil.copytree(branch.src, branch.path / "folder")
    assert branch.fails("trial", "against=typo").codes == ["no-tasks"]
    for line in (
        "trial against=folder",
        "trial publish against=main",
        "publish trial against=main",
    ):
        assert branch.fails(*line.split()).codes == ["bad-variable"]
    assert "`doit diff` takes no shard=" in branch.fails("diff", "trial", "shard=1/2").err
    assert played(branch) == []
    branch.ok("diff", "publish", "against=main")
    assert sorted(set(played(branch))) == EVERY
