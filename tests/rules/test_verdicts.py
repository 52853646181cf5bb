"""A pass counts only while all that its judge could see is the same, and until it is forgotten."""

import pytest

from quick_trials import INSTALL, RULE, SCRATCHING, TRIALS
from support import FOLDER, MANIFEST, gym_task, needs, task, write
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
