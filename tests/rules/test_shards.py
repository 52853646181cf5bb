"""Trials on many machines: `shard=` and `passes=`. No Harbor is started."""

import shutil
import signal

import pytest

from support import names, rows, template, write
from trial_rig import fate, played, pretend, solved


def machine(repo):
    return repo.clone(state=False)


def test_shards_are_dealt_alike_everywhere_and_a_publish_plays_only_what_is_missing(repo):
    pretend(repo, "exclude=['c'], sample=1")
    repo.add(solved("B", "a", "c", "d") | {"z": solved("b")})
    repo.add({"t": template({"tasks.jsonl": rows("r42", "s42")})})
    dealt = []
    for number in (1, 2, 3):
        one = machine(repo)
        result = one.ok("trial", f"shard={number}/3", "passes=passes", "format=json").dataset
        assert result["built"] == result["played"] == sorted(set(played(one)))
        assert f"shard {number}/3 is a part: {len(result['built'])} of 7 tasks" in result["notes"]
        dealt.append(result["played"])
        if number < 3:
            shutil.copytree(one.path / "passes", repo.path / "passes", dirs_exist_ok=True)
    assert dealt[0] == ["B", "d"]
    assert dealt[1] in (["a", "r42"], ["a", "s42"])
    assert dealt[2] == ["b"]

    assert repo.ok("trial", "shard=1/3", "passes=passes", "format=json").dataset["played"] == []
    assert len(names(repo.path / "passes")) == 2
    repo.ok("passes=passes")
    assert played(repo) == ["b", "b"]
    assert len(names(repo.path / "passes")) == 3

    gatherer = machine(repo)
    gatherer.ok(f"passes={repo.path}/passes")
    gatherer.ok()
    assert not (gatherer.path / "started").exists()


def test_a_release_gathers_the_shards(repo):
    pretend(repo, "on='release'", "lock='harbor.lock'")
    for id in "ab":
        repo.add(solved(id, more={"task.toml": f'[task]\nname = "org/{id}"\n'}))
    for number in (1, 2):
        machine(repo).ok("trial", f"shard={number}/2", f"passes={repo.path}/passes")
    assert "trials: 2 passed earlier" in repo.ok("release", "passes=passes").out
    assert not (repo.path / "started").exists()


def test_a_shard_is_not_stopped_by_the_task_of_another_nor_by_having_none(repo):
    pretend(repo)
    repo.add(solved("a") | solved("b", more={"task.toml": "["}))
    assert "shard 1/3 is a part: 1 of 2 tasks" in repo.ok("trial", "shard=1/3").out
    assert repo.fails("trial", "shard=2/3").codes == ["bad-toml"]
    assert "shard 3/3 is a part: 0 of 2 tasks" in repo.ok("trial", "shard=3/3").out


@pytest.mark.parametrize("commands", ["", "publish", "release", "trial publish", "check"])
def test_only_a_trial_takes_a_shard(repo, commands):
    pretend(repo, more="lock='harbor.lock'")
    repo.add(solved("a"))
    result = repo.fails(*commands.split(), "shard=1/2")
    assert result.codes == ["bad-variable"]
    assert "shard=" in result.err
    assert played(repo) == []


def test_a_cancelled_job_keeps_its_verdicts_and_failures_travel_too(repo):
    pretend(repo)
    repo.add(solved("a", "b", "c"))
    one = machine(repo)
    fate(one, "b", "0")
    fate(one, "c", "kill")
    assert one.doit("trial", f"passes={repo.path}/passes").status == -signal.SIGKILL
    [file] = (repo.path / "passes").iterdir()
    assert "/" not in file.read_text()
    assert repo.fails("passes=passes").codes == ["flaky"]
    assert played(repo) == ["a", "b", "b", "c", "c"]


def test_a_damaged_file_is_named_and_its_tasks_are_played(repo):
    pretend(repo)
    repo.add(solved("a"))
    fate(repo, "a", "0")
    repo.fails("trial", "passes=passes")
    [file] = (repo.path / "passes").iterdir()
    file.write_text(file.read_text().replace("failed", "passed"))
    (repo.path / "passes/closed").mkdir(mode=0)
    other = machine(repo)
    result = other.ok(f"passes={file.parent}")
    assert result.codes == ["bad-passes"] * 2
    assert f"{file.name}:2" in result.err
    assert "passes/closed" in result.err
    assert played(other) == ["a", "a"]


def test_a_folder_of_passes_that_cannot_be_used(repo):
    pretend(repo)
    repo.add(solved("a"))
    write(repo.path, {"file": ""})
    assert "passes= names a file" in repo.fails("passes=file").err
    assert repo.fails("passes=file/below").codes == ["write-failed"]
    assert played(repo) == []
