"""What a release stored opens whole: each test runs that release's own code, out of git."""

import shutil
import subprocess

import pytest

from quick_trials import INSTALL, RULE, TRIALS, judged
from repo import finish
from support import (
    FOLDER,
    MANIFEST,
    PROJECT,
    gym_task,
    identities,
    needs_bwrap,
    task,
    template,
    tree,
    write,
)
from trial_rig import gate, played

RELEASES = {"f6b43dc": b"harbor-1:", "a69dfb7": b"harbor-2:"}
"""With the format of the state that each wrote."""
TESTED = "#!/bin/sh\ntest -f answer.md; echo $((! $?)) >/logs/verifier/reward.txt\n"
PLAIN = {"tests/test.sh": TESTED, "solution/answer.md": "42"}
OWN_TASK = """
import doit
def task_own():
    action = f"echo {doit.get_var('only', '')} >>own.log"
    return {"actions": [action], "file_dep": ["dodo.py"], "task_dep": ["publish:src"]}
"""

NOTE_CHECKS = """
import os, harbor.models.task.task as module
def noting(path, load=module.Task):
    with open(os.environ["JUDGED"], "a") as file:
        print("harbor", path.name, "-", file=file)
    return load(path)
module.Task = noting
"""
STEPS = {
    "task.toml": "[task]\nname = 'org/steps'\n"
    "[[steps]]\nname = 'a'\nmin_reward = 1\n[[steps]]\nname = 'b'\n",
    "steps/a/instruction.md": "A.",
    "steps/b/instruction.md": "B.",
    "solution/solve.sh": "#!/bin/sh\n",
}
COMPOSE = {"environment/docker-compose.yaml": "services:\n  main:\n    volumes: [../tests:/t]\n"}
with_a_lock = pytest.mark.parametrize("release", ["a69dfb7"], indirect=True)


@pytest.fixture(params=RELEASES)
def release(request, repo):
    """Runs doit with the code of a release."""
    folder = repo.path.parent / "release"
    archive = subprocess.run(["git", "-C", PROJECT, "archive", request.param], capture_output=True)
    if archive.returncode:
        pytest.skip("needs the project's git history")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    # doit finds the release's own backend through this, as it would in an install of it.
    entry_points = "[doit.BACKEND]\nharbor = doit_harbor.backend:Backend\n"
    installed = {"METADATA": "Name: doit-harbor\nVersion: 0\n", "entry_points.txt": entry_points}
    write(folder / "rules/doit_harbor-0.dist-info", installed)
    path = f"{folder}/rules:{folder}/publisher:{PROJECT}/tests/helpers"

    def run(*args):
        dodo = repo.path / "dodo.py"
        if request.param == "f6b43dc":
            dodo.write_text(dodo.read_text().replace("Shared, ", ""))
        result = finish(repo.start(*args, env={"PYTHONPATH": path}))
        assert result.status == 0, result
        assert RELEASES[request.param] in (repo.path / ".doit.db.harbor").read_bytes()

    return run


def test_an_output_a_state_and_a_dodo_file(repo, release):
    settings = "'src', exclude=['x/'], extra_files=['NOTES'], sync_digests=True, strict=True"
    repo.declare(
        f"{settings}, silence={{'private-file': '*/.env'}}, after=[], trials=None", OWN_TASK
    )
    plain = {"tests/x.template": "{{ y }}", "tests/.env": "", **PLAIN}
    rows = template({"tests/verifier.py": None, "tests/test.sh": TESTED})
    repo.add({"a": task(plain, "org/a"), "t": rows, "dataset.toml": MANIFEST, "NOTES": ""})
    release("own", "only=mine")
    before = tree(repo.out), identities(repo.out), identities(repo.path / ".out.publish")["stamp"]
    assert repo.ok("status").err == ""
    assert not repo.ok("own", "only=mine", "format=json").dataset["published"]
    after = tree(repo.out), identities(repo.out), identities(repo.path / ".out.publish")["stamp"]
    assert after == before
    assert (repo.path / "own.log").read_text() == "mine\n"
    write(repo.out, {"notes": "mine"})
    repo.ok("clean")
    assert list(tree(repo.out)) == [".", "notes"]


@needs_bwrap
@pytest.mark.exhaustive
def test_no_solution_whose_bytes_are_unchanged_is_played_again(repo, release):
    gate(repo)
    repo.add({"a": task(PLAIN), "b": task(PLAIN | {"instruction.md": "B."}), "shim": gym_task()})
    release()
    assert len(played(repo)) == 6
    before = tree(repo.out)
    repo.add({"b/instruction.md": "New."})
    repo.ok()
    changed = {path.split("/")[0] for path, item in tree(repo.out).items() if before[path] != item}
    # Each old pass of nop is played again, since it has no reward.
    assert played(repo) == sorted([*changed, "a", "b", "shim"])
    assert "a" not in changed
    repo.ok()
    assert played(repo) == []


@needs_bwrap
@pytest.mark.exhaustive
def test_its_passes_count_in_a_clone_with_another_umask(repo, release):
    gate(repo)
    repo.add({"a": task(PLAIN)})
    release()
    clone = repo.clone("noting.py", umask=0o002)
    assert clone.ok("format=json").dataset["trials"]["passed"] == 1
    assert played(clone) == ["a"]


@pytest.fixture
def asked(repo):
    """Declares every kind of judge. Tells which were asked about which task since the last call."""
    log = repo.path / "judged"
    repo.env["JUDGED"] = str(log)
    write(repo.path, {"rule.sh": RULE})
    settings = "lock='harbor.lock', sync_digests=True, checks=['sh rule.sh']"
    repo.declare(f"{settings}, trials={TRIALS % ''}", INSTALL + NOTE_CHECKS)
    repo.add({"dataset.toml": MANIFEST})
    return lambda: {(judge, id) for judge, id, _ in judged(log)}


@pytest.mark.exhaustive
@with_a_lock
def test_passes_and_a_lock_hold_and_then_outlast_a_readme_edit(repo, release, asked):
    wrong = gym_task({"wrong/x/answer.md": "wrong", "README.md": "Old."}, "org/a")
    repo.add({"a": wrong, "t": template(), "steps": task(STEPS), "gone": task(name="org/gone")})
    repo.add({"compose": task(PLAIN | COMPOSE, "org/compose")})
    release("release")
    shutil.rmtree(repo.src / "gone")
    repo.add({"compose/README.md": "", "steps/tests/data": ""})
    release("release")
    release("grade")
    assert {judge for judge, _ in asked()} == {"harbor", "rule", "oracle", "nop"}
    lock = repo.path / "harbor.lock"
    assert b"docker-compose.yaml reaches" in lock.read_bytes()
    before = tree(repo.out), identities(repo.out), lock.read_bytes()

    assert repo.ok("diff", "format=json").dataset["diff"] == []
    assert "harbor" not in {judge for judge, _ in asked()}
    report = repo.ok("release", "format=json").dataset
    assert report["trials"]["passed"] == 5
    grades = repo.ok("grade", "format=json").dataset["grades"]
    assert grades["passed"] == 3
    # With house rules, a release checks afresh. The old passes of nop have no reward.
    ids = ("a", "r1", "r2", "steps", "compose")
    by_rule = {(judge, id) for judge in ("harbor", "rule") for id in ids}
    assert asked() == by_rule | {("nop", id) for _, id in by_rule}
    assert (tree(repo.out), identities(repo.out), lock.read_bytes()) == before

    repo.add({"a/README.md": "New."})
    report = repo.ok("release", "format=json").dataset
    assert [(item["task"], item["to"]) for item in report["diff"]] == [("a", "1.0.1")]
    assert repo.ok("grade", "format=json").dataset["grades"]["graded"] == 0
    assert asked() == by_rule

    repo.add({"gone": task(name="org/gone")})
    [back] = repo.ok("diff", "format=json").dataset["diff"]
    assert back["to"] == "2.0.0"


@with_a_lock
def test_a_pass_that_may_rest_on_an_empty_folder_is_reached_again(repo, release, asked):
    repo.add({"a": gym_task(name="org/a"), "b": gym_task({"tests/scratch": FOLDER}, "org/b")})
    release("release", "grade")
    asked()
    before = tree(repo.out), (repo.path / "harbor.lock").read_bytes()
    repo.ok("release", "grade")
    assert {id for judge, id in asked() if judge == "oracle"} == {"b"}
    assert (tree(repo.out), (repo.path / "harbor.lock").read_bytes()) == before
    (repo.src / "b/tests/scratch").rmdir()
    repo.ok("release", "grade")
    assert asked() >= {("oracle", "b"), ("nop", "b")}
