"""A pass counts only while all that its judge could see is the same, and until it is forgotten."""

import sqlite3
from contextlib import closing

import pytest

from quick_trials import INSTALL, RULE, SCRATCHING, TRIALS
from support import FOLDER, MANIFEST, VERIFIER, gym_task, needs, task, write
from trial_rig import faults

ONE_LINT_RULE = "[metadata.harbor.lint]\nselect = ['shared-verifier']\n"


@pytest.fixture(autouse=True)
def log(repo):
    repo.env["JUDGED"] = str(repo.path / "judged")


@pytest.mark.parametrize(("command", "tally"), [("publish", "trials"), ("grade", "grades")])
def test_a_pass_does_not_outlive_an_empty_folder(repo, command, tally):
    repo.declare(f"trials={TRIALS % ''}", INSTALL)
    needy = gym_task({"tests/verifier.py": SCRATCHING, "tests/scratch": FOLDER})
    repo.add({"needy": needy, "other": gym_task()})
    assert repo.ok(command, "format=json").dataset[tally]["passed"] == 2
    (repo.src / "needy/tests/scratch").rmdir()
    result = repo.fails(command, "format=json")
    assert list(faults(result)) == ["needy"]
    counts = result.dataset[tally]
    assert (counts.get("played") or counts["graded"], counts["passed"]) == (1, 1)


def test_a_house_rule_is_asked_again_when_a_file_becomes_setuid(repo):
    write(repo.path, {"rule.sh": RULE})
    repo.declare("checks=['sh rule.sh']")
    repo.add({"a": task()})
    (repo.src / "a/tests/test.sh").chmod(0o755)
    repo.ok()
    (repo.src / "a/tests/test.sh").chmod(0o6777)
    assert repo.fails().codes == ["check-failed"]


@pytest.mark.parametrize("config", ["", "del DOIT_CONFIG"], ids=["our backend", "doit's"])
def test_forgetting_grades_drops_those_that_another_dataset_holds_too(repo, config):
    both = "Dataset('src', 'out', 'full'), Dataset('src', 'lite', 'lite', select=['a'])"
    repo.dodo(f"task_publish = harbor_rules({both})\n{config}")
    repo.add({"a": gym_task(), "b": gym_task({"instruction.md": "B."})})

    def graded():
        return repo.ok("grade:full", "format=json").dataset["grades"]["graded"]

    repo.ok("grade")
    assert graded() == 0
    repo.ok("forget", "grade:full")
    assert [graded(), graded()] == [2, 0]


def test_a_strict_status_is_the_same_with_a_state_and_without(repo):
    repo.declare("lint=True, sync_digests=True")
    repo.add({"a": task(name="org/a"), "dataset.toml": MANIFEST + ONE_LINT_RULE})
    assert "shared-verifier" in repo.ok().codes
    with_state = repo.doit("status", "strict=1")
    (repo.path / ".doit.db.harbor").unlink()
    assert repo.doit("status", "strict=1") == with_state
    assert with_state.status == 0


@needs("bash")
def test_a_script_that_no_bash_has_parsed_is_not_remembered_as_sound(repo, tmp_path):
    repo.add({"a": task({"solution/solve.sh": "#!/bin/bash\nif true; then\n"})})
    assert repo.ok(env={"PATH": str(tmp_path)}).codes == []
    assert "script-syntax" in repo.doit().codes


def test_a_setting_that_the_publisher_does_not_know_stops_every_command(repo):
    repo.dodo(
        """import dataclasses
@dataclasses.dataclass(frozen=True)
class Newer(Dataset):
    colour: str = "red"
task_publish = harbor_rules(Newer("src", "out"))"""
    )
    repo.add({"a": task()})
    process = repo.start()
    _, err = process.communicate()
    assert process.returncode > 0
    assert b"unexpected keyword argument 'colour'" in err
    assert not repo.out.exists()


def test_a_failure_under_always_ends_every_older_pass_of_that_content(repo):
    repo.declare("checks=['sh rule.sh']")
    repo.add({"a": task(), "../rule.sh": "test ! -e flags/banned"})
    for text in ("Do it.\n", "Edited."):
        repo.add({"a/instruction.md": text})
        repo.ok("check")
    repo.add({"a": task(), "../flags/banned": ""})
    assert repo.fails("-a", "check").codes == ["check-failed"]
    assert repo.fails().codes == ["check-failed"]


def test_each_dataset_can_forget_a_pass_that_another_reached_again(repo):
    repo.dodo("task_publish = harbor_rules(Dataset('src', 'out'), Dataset('src', 'two', 'two'))")
    repo.add({"a": gym_task()})
    never = "import doit_harbor.cache.verdicts as module\nmodule._SAVE_SECONDS = 1000"
    for command in (["grade"], ["forget", "grade:src"], ["grade"], ["forget", "grade:two"]):
        repo.ok(*command, before=never)
    assert repo.ok("grade:two", "format=json").dataset["grades"]["graded"] == 1


def test_a_damaged_failure_brings_no_older_pass_back(repo):
    repo.declare()
    fragile = f"import os\nassert not os.path.exists('{repo.path}/broken')\n{VERIFIER}"
    repo.add({"a": gym_task({"tests/verifier.py": fragile})})
    repo.ok("grade")
    write(repo.path, {"broken": ""})
    repo.fails("-a", "grade")
    with closing(sqlite3.connect(repo.path / ".doit.db.harbor")) as db, db:
        assert db.execute("update verdicts set crc = 0 where instr(data, 'failed')").rowcount
    assert repo.fails("grade").codes == ["no-reward"]


def test_a_publish_waits_for_a_grade_that_comes_before_it(repo):
    repo.add({"a": gym_task({"solution/answer.md": "41"})})
    assert repo.fails("grade", "publish").codes == ["oracle-failed"]


def test_with_a_lock_an_empty_folder_that_a_trial_sees_is_warned_of(repo):
    repo.add({"a": gym_task({"tests/scratch": FOLDER, "solution/empty": FOLDER}, "org/a")})
    assert repo.ok().codes == []
    repo.declare("lock='harbor.lock'")
    result = repo.ok()
    assert result.codes == ["empty-folder"]
    assert "src/a/tests/scratch" in result.err and "solution" not in result.err
